// Package whatif compares key designs and hash strategies on a sample of
// traffic, by running it through the code that gateways run.
package whatif

import (
	"fmt"
	"strconv"
	"time"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

// Question is what to compare on.
type Question struct {
	Partitions int
	// Grown is the number of partitions after some are added.
	Grown int
	// Strategy is the one that the key designs are compared under.
	Strategy partitioner.Strategy
	// Settings tune the planner. MinRate is ignored, as a sample has no rate.
	Settings salting.Settings
}

// Comparison is the answer to a [Question].
type Comparison struct {
	Readings   int     `json:"readings"`
	Devices    int     `json:"devices"`
	Hottest    string  `json:"hottest_device"`
	HotShare   float64 `json:"hottest_share"`
	Partitions int     `json:"partitions"`
	Grown      int     `json:"grown_partitions"`
	// Strategy is the one that Designs were compared under.
	Strategy   string     `json:"strategy"`
	Designs    []Design   `json:"designs"`
	Strategies []Strategy `json:"strategies"`
}

// Design is how one way to key the records does.
type Design struct {
	Name string `json:"name"`
	// Imbalance is the busiest partition's load divided by the mean.
	Imbalance float64 `json:"imbalance"`
	// The fan-out is the number of partitions to read for all of one device.
	MeanFanOut float64 `json:"mean_fan_out"`
	MaxFanOut  int     `json:"max_fan_out"`
	// Spread is the number of devices that lose their order.
	Spread int `json:"spread_devices"`
}

// Strategy is how one hash strategy does.
type Strategy struct {
	Name string `json:"name"`
	// Plain is keyed by device, and Planned has planned salts.
	Plain   Design `json:"plain"`
	Planned Design `json:"planned"`
	// Moved is the share of devices whose home changes as the topic grows.
	Moved float64 `json:"moved"`
}

// Compare answers a question about a sample that is not empty.
func (s *Sample) Compare(q Question) Comparison {
	q.Settings.MinRate = 0
	c := Comparison{Readings: len(s.readings), Devices: len(s.devices), Partitions: q.Partitions, Grown: q.Grown, Strategy: q.Strategy.String()}
	total := s.weight()
	for _, d := range s.devices {
		if d.weight/total > c.HotShare {
			c.Hottest, c.HotShare = d.id, d.weight/total
		}
	}
	placement := q.Strategy.Place(q.Partitions)
	c.Designs = []Design{s.byTime(placement), s.byDevice(placement), s.withSuffixes(placement, 8), s.withSuffixes(placement, 32), s.planned(placement, q.Settings)}
	for _, strategy := range []partitioner.Strategy{
		{Kind: partitioner.Murmur2},
		{Kind: partitioner.Ring, VirtualNodes: 1},
		{Kind: partitioner.Ring, VirtualNodes: 16},
		{Kind: partitioner.Ring, VirtualNodes: 256},
		{Kind: partitioner.Jump},
	} {
		placement := strategy.Place(q.Partitions)
		c.Strategies = append(c.Strategies, Strategy{
			Name: strategy.String(), Plain: s.byDevice(placement), Planned: s.planned(placement, q.Settings),
			Moved: s.moved(placement, strategy.Place(q.Grown)),
		})
	}
	return c
}

func (s *Sample) weight() (total float64) {
	for _, d := range s.devices {
		total += d.weight
	}
	return total
}

// measure sums what place does with each device: the part of it that goes to each partition.
func (s *Sample) measure(name string, partitions int, place func(d device, put func(partition int, fraction float64))) Design {
	design := Design{Name: name}
	loads, lastVisitor := make([]float64, partitions), make([]int, partitions)
	for i, d := range s.devices {
		fanOut := 0
		place(d, func(partition int, fraction float64) {
			loads[partition] += d.weight * fraction
			if lastVisitor[partition] != i+1 {
				lastVisitor[partition] = i + 1
				fanOut++
			}
		})
		design.MeanFanOut += float64(fanOut)
		design.MaxFanOut = max(design.MaxFanOut, fanOut)
		if fanOut > 1 {
			design.Spread++
		}
	}
	design.MeanFanOut /= float64(len(s.devices))
	design.Imbalance = hotdetect.Imbalance(loads)
	return design
}

// byTime gives each range of time to a partition in turn. All of the sample is
// in the current range, and a device's history comes to lie on every partition.
func (s *Sample) byTime(placement *partitioner.Placement) Design {
	partitions := placement.Partitions()
	return s.measure("time range", partitions, func(_ device, put func(int, float64)) {
		put(0, 1)
		for past := 1; past < partitions; past++ {
			put(past, 0)
		}
	})
}

func (s *Sample) byDevice(placement *partitioner.Placement) Design {
	return s.measure("device", placement.Partitions(), func(d device, put func(int, float64)) { put(placement.Home(d.id), 1) })
}

// withSuffixes is the textbook's salting: a hot device's key gets one of a
// number of suffixes at random, and is hashed. It is told which are hot.
func (s *Sample) withSuffixes(placement *partitioner.Placement, suffixes int) Design {
	hot := s.weight() / float64(placement.Partitions()) / 8
	return s.measure(fmt.Sprintf("device + %d random suffixes", suffixes), placement.Partitions(), func(d device, put func(int, float64)) {
		if d.weight < hot {
			put(placement.Home(d.id), 1)
			return
		}
		for suffix := range suffixes {
			put(placement.Home(d.id+"#"+strconv.Itoa(suffix)), 1/float64(suffixes))
		}
	})
}

func (s *Sample) planned(placement *partitioner.Placement, settings salting.Settings) Design {
	shares := make(map[string][]salting.Share)
	for _, assignment := range s.plan(placement, settings).Devices {
		shares[assignment.Device] = assignment.Shares
	}
	return s.measure("device + planned salts", placement.Partitions(), func(d device, put func(int, float64)) {
		home := placement.Home(d.id)
		if shares[d.id] == nil {
			put(home, 1)
		}
		for _, share := range shares[d.id] {
			put(placement.Partition(home, share.Salt), share.Fraction)
		}
	})
}

// plan shows a gateway the sample as steady traffic, and returns the plan that it settles on.
func (s *Sample) plan(placement *partitioner.Placement, settings salting.Settings) salting.Plan {
	detector := hotdetect.NewDetector(1)
	hashes, homes := make([]uint64, len(s.devices)), make([]int, len(s.devices))
	for i, d := range s.devices {
		hashes[i] = partitioner.Hash(d.id)
		homes[i] = placement.HomeHashed(d.id, hashes[i])
	}
	// The second pass is exact, as the detector knows by then whom to count.
	var window hotdetect.Window
	for range 2 {
		shard := detector.Acquire(0)
		for _, r := range s.readings {
			shard.Observe([]byte(s.devices[r.device].id), hashes[r.device], r.weight, homes[r.device], homes[r.device])
		}
		shard.Release()
		window = detector.Drain(control.ReportInterval, placement.Partitions())
	}
	tracker, planner := hotdetect.NewTracker(placement.Partitions(), placement.Home), salting.NewPlanner(settings, placement)
	var rates hotdetect.Rates
	const ticks = 80 // All that a tracker remembers.
	for range ticks {
		rates = tracker.Observe(control.ReportInterval, window)
	}
	return planner.Step(time.Time{}, rates, nil)
}

func (s *Sample) moved(before, after *partitioner.Placement) float64 {
	var moved float64
	for _, d := range s.devices {
		if before.Home(d.id) != after.Home(d.id) {
			moved++
		}
	}
	return moved / float64(len(s.devices))
}
