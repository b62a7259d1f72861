package salting_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

const (
	tick     = 500 * time.Millisecond
	gateways = 4
)

// loop runs detection, planning and routing together, in simulated time, on
// readings of 4 values that arrive by chance at 4 gateways.
type loop struct {
	*fleet.Fleet
	rate int
	// With lumpiness, each device sticks to one gateway, whose senders have
	// that chance of holding a tick's readings back for the next.
	lumpiness  float64
	uploaders  []*uploader
	everSalted map[string]bool
	placement  *partitioner.Placement
	gateways   [gateways]*hotdetect.Detector
	waiting    [gateways][]string
	random     *rand.Rand
	tracker    *hotdetect.Tracker
	planner    *salting.Planner
	plan       salting.Plan
	now        time.Time
	dice       salting.Dice
	mostSalted int
	flips      int // of a device into or out of the plan
}

func newLoop(partitions, rate int, options fleet.Options) *loop {
	options.Values, options.Random = 4, true
	l := &loop{Fleet: fleet.New(options), rate: rate, placement: partitioner.Strategy{}.Place(partitions)}
	l.everSalted = map[string]bool{}
	l.random = rand.New(rand.NewPCG(options.Seed, 1))
	l.tracker = hotdetect.NewTracker(partitions, l.placement.Home)
	l.planner = salting.NewPlanner(salting.DefaultSettings(), l.placement)
	for i := range l.gateways {
		l.gateways[i] = hotdetect.NewDetector(1)
	}
	return l
}

// run returns the imbalance of what was routed during that time.
func (l *loop) run(duration time.Duration) float64 {
	loads := make([]float64, l.placement.Partitions())
	for range duration / tick {
		router := salting.NewRouter(l.placement, l.plan, nil)
		for i := range l.rate / 2 {
			device := strings.Clone(l.NextDevice())
			if l.lumpiness > 0 {
				i = int(partitioner.Hash(device) >> 40)
			}
			l.waiting[i%gateways] = append(l.waiting[i%gateways], device)
		}
		for _, u := range l.uploaders {
			for range u.requestsBefore(l.now.Add(tick)) {
				gateway := l.random.IntN(gateways)
				l.waiting[gateway] = append(l.waiting[gateway], slices.Repeat([]string{u.device}, u.readings)...)
			}
		}
		var windows []hotdetect.Window
		for i, gateway := range l.gateways {
			if l.random.Float64() >= l.lumpiness {
				shard := gateway.Acquire(0)
				for _, device := range l.waiting[i] {
					hash := partitioner.Hash(device)
					route := router.Route(device, hash, &l.dice)
					shard.Observe([]byte(device), hash, 4, int(route.Home), int(route.Partition))
					loads[route.Partition]++
				}
				shard.Release()
				l.waiting[i] = l.waiting[i][:0]
			}
			windows = append(windows, gateway.Drain(tick, len(loads)))
		}
		l.now = l.now.Add(tick)
		before := l.plan.Buckets()
		l.plan = l.planner.Step(l.now, l.tracker.Observe(tick, windows...), nil)
		l.mostSalted = max(l.mostSalted, len(l.plan.Devices))
		for device := range l.plan.Buckets() {
			if l.everSalted[device] = true; before[device] == 0 {
				l.flips++
			}
			delete(before, device)
		}
		l.flips += len(before)
	}
	return hotdetect.Imbalance(loads)
}

func TestZipfFleetsAreLeveled(t *testing.T) {
	for _, skew := range []float64{0.8, 1, 1.4} {
		t.Run(fmt.Sprint(skew), func(t *testing.T) {
			t.Parallel()
			l := newLoop(64, 60_000, fleet.Options{Devices: 100_000, Skew: skew})
			l.run(10 * time.Second)
			// About two dozen devices are enough; more means that the planner is chasing noise.
			if imbalance := l.run(15 * time.Second); imbalance > 1.05 || l.mostSalted > 30 {
				t.Errorf("the imbalance is %.3f with %d devices salted", imbalance, l.mostSalted)
			}
		})
	}
}

func TestSendersThatBatchAreLeveledToo(t *testing.T) {
	t.Parallel()
	l := newLoop(64, 30_000, fleet.Options{Devices: 100_000, Skew: 1.4})
	l.lumpiness = 0.3
	l.run(40 * time.Second) // It takes a while to learn their habits.
	if imbalance := l.run(25 * time.Second); imbalance > 1.06 || l.mostSalted >= 200 {
		t.Errorf("the imbalance is %.3f with %d devices salted", imbalance, l.mostSalted)
	}
}

func TestASlightExcessIsReleasedWithinAMinute(t *testing.T) {
	t.Parallel()
	l := newLoop(16, 6000, fleet.Options{Devices: 50_000})
	l.SetHot("boiler", 0.02) // too little for its end to be seen as a step
	l.run(30 * time.Second)
	l.SetHot("", 0)
	if l.run(time.Minute); l.flips != 2 {
		t.Errorf("devices came or went %d times, want twice", l.flips)
	}
}

func TestEachNewHotDeviceIsLeveledAndLaterReleased(t *testing.T) {
	t.Parallel()
	l := newLoop(16, 20_000, fleet.Options{Devices: 10_000})
	l.run(5 * time.Second)
	for turn := range 3 {
		l.SetHot(fleet.Device(turn), 0.2)
		l.run(2 * time.Second)
		if imbalance := l.run(8 * time.Second); imbalance > 1.05 || len(l.plan.Devices) != turn+1 {
			t.Errorf("turn %d: the imbalance is %.3f with %v salted", turn, imbalance, l.plan.Buckets())
		}
	}
	l.SetHot("", 0)
	if l.run(35 * time.Second); len(l.plan.Devices) > 0 || l.flips != 6 {
		t.Errorf("after cooling, %v is salted, and devices came or went %d times", l.plan.Buckets(), l.flips)
	}
}

func TestARateThatHoversAtTheTriggerDoesNotFlap(t *testing.T) {
	t.Parallel()
	l := newLoop(16, 10_000, fleet.Options{Devices: 50_000})
	for range 3 {
		// On 16 partitions these put its home near 1.35 and 1.12 times the mean.
		for _, share := range []float64{0.023, 0.008} {
			l.SetHot("boiler", share)
			l.run(20 * time.Second)
		}
	}
	if l.flips != 1 {
		t.Errorf("devices came or went %d times, want once", l.flips)
	}
}

func TestEvenAndQuietFleetsAreLeftAlone(t *testing.T) {
	for name, l := range map[string]*loop{
		"even, 20 devices":      newLoop(16, 10_000, fleet.Options{Devices: 20}),
		"even, 300 devices":     newLoop(16, 10_000, fleet.Options{Devices: 300}),
		"even, 2000 devices":    newLoop(64, 20_000, fleet.Options{Devices: 2000}),
		"even, 100,000 devices": newLoop(16, 10_000, fleet.Options{Devices: 100_000}),
		"skewed but quiet":      newLoop(16, 200, fleet.Options{Devices: 50, Skew: 2}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if l.run(20 * time.Second); l.mostSalted > 0 {
				t.Errorf("%d devices were salted", l.mostSalted)
			}
		})
	}
}

// BenchmarkDetectSaltPartition is all the work that balancing adds to a
// reading, with the plan that the planner makes for each fleet.
func BenchmarkDetectSaltPartition(b *testing.B) {
	for _, c := range []struct {
		name       string
		partitions int
		skew, hot  float64
	}{{"even/16", 16, 0, 0}, {"hot/16", 16, 0, 0.2}, {"zipf0.8/64", 64, 0.8, 0}, {"zipf1.4/64", 64, 1.4, 0}} {
		b.Run(c.name, func(b *testing.B) {
			l := newLoop(c.partitions, 100_000, fleet.Options{Devices: 100_000, Skew: c.skew})
			l.SetHot("boiler", c.hot)
			l.run(5 * time.Second)
			var text []byte
			ends := make([]int, 1, 1<<17+1)
			for len(ends) < cap(ends) {
				text = append(text, l.NextDevice()...)
				ends = append(ends, len(text))
			}
			ids := string(text)
			router, shard := salting.NewRouter(l.placement, l.plan, nil), l.gateways[0].Acquire(0)
			defer shard.Release()
			b.ReportAllocs()
			for i := 0; b.Loop(); i = (i + 1) % (1 << 17) {
				device := ids[ends[i]:ends[i+1]]
				hash := partitioner.Hash(device)
				route := router.Route(device, hash, &l.dice)
				shard.Observe(text[ends[i]:ends[i+1]], hash, 4, int(route.Home), int(route.Partition))
			}
		})
	}
}
