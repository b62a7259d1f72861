// Package hotdetect finds the devices that cause the most work, in fixed memory.
//
// A [Detector] counts one gateway's readings and is drained into a [Window] at
// each tick. A [Tracker] sums the windows of all gateways and smooths them into
// [Rates]. Work is counted as [Weight].
//
// The package does no I/O and reads no clock, so any run can be replayed.
package hotdetect

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Window is what one gateway saw between two ticks.
type Window struct {
	Duration time.Duration `json:"nanoseconds"`
	Readings uint64        `json:"readings"`
	// Unsalted is the weight by partition had no reading been salted, and
	// Actual is the weight by the partition that it was given.
	Unsalted []uint64 `json:"unsalted"`
	Actual   []uint64 `json:"actual"`
	// Devices holds the heaviest devices of the last few ticks, heaviest first.
	Devices []Count `json:"devices,omitempty"`
	Census  Census  `json:"census,omitempty"`
}

// Heaviest returns the devices that a gateway should refuse first when it must
// refuse some: those with at least a quarter of the weight of its heaviest, lately.
// If that is most of a large fleet, none stands out and none is returned.
func (w Window) Heaviest() (devices []string) {
	const quarter, few = 4, 8 // Up to few devices stand out in a fleet of any size.
	for _, count := range w.Devices {
		if count.Recent*quarter >= w.Devices[0].Recent {
			devices = append(devices, count.Device)
		}
	}
	if len(devices) > max(few, len(w.Devices)/2) {
		return nil
	}
	return devices
}

// Count is the weight of one device in a [Window]. It is never too high, and
// it is exact unless the device has only just become heavy.
type Count struct {
	Device string `json:"id"`
	Weight uint64 `json:"weight"`
	// Recent is a decaying sum over the last few ticks, by which counts are
	// ranked. It compares only with the other counts of its window.
	Recent uint64 `json:"-"`
}

// Detector counts readings by device and by partition. It is split into
// shards, so that concurrent writers need not share a lock.
type Detector struct {
	shards []*Shard
}

// NewDetector returns a detector with the given number of shards, each of
// which takes about 600 KB.
func NewDetector(shards int) *Detector {
	d := new(Detector)
	for range shards {
		d.shards = append(d.shards, &Shard{sketch: newSketch(), census: make(Census, censusRegisters)})
	}
	return d
}

// Shard is the part of a [Detector] that one writer holds at a time.
type Shard struct {
	mu               sync.Mutex
	sketch           sketch
	census           Census
	readings         uint64
	unsalted, actual []uint64
}

// Acquire returns the shard that hint names or, if it is busy, a free one.
// Call [Shard.Release] after observing.
func (d *Detector) Acquire(hint uint32) *Shard {
	first := int(hint % uint32(len(d.shards)))
	for i := range d.shards {
		if shard := d.shards[(first+i)%len(d.shards)]; shard.mu.TryLock() {
			return shard
		}
	}
	d.shards[first].mu.Lock()
	return d.shards[first]
}

// Release hands the shard back.
func (s *Shard) Release() { s.mu.Unlock() }

// Observe counts one reading of a device, whose id has the given well-mixed
// hash. The reading went to partition, and would have gone to home if it were
// not salted. The id is copied if it is kept.
func (s *Shard) Observe(device []byte, hash uint64, weight uint32, home, partition int) {
	if missing := max(home, partition) + 1 - len(s.actual); missing > 0 {
		s.unsalted = append(s.unsalted, make([]uint64, missing)...)
		s.actual = append(s.actual, make([]uint64, missing)...)
	}
	s.readings++
	s.unsalted[home] += uint64(weight)
	s.actual[partition] += uint64(weight)
	s.census.add(hash)
	s.sketch.add(device, hash, weight)
}

// Drain returns what was observed since the last call, elapsed ago, on a topic
// of that many partitions.
func (d *Detector) Drain(elapsed time.Duration, partitions int) Window {
	window := Window{
		Duration: elapsed,
		Unsalted: make([]uint64, partitions),
		Actual:   make([]uint64, partitions),
	}
	limit := reportedDevices(partitions)
	counts := make(map[string]*Count)
	for _, shard := range d.shards {
		shard.mu.Lock()
		shard.drain(&window, counts, limit)
		shard.mu.Unlock()
	}
	for _, count := range counts {
		window.Devices = append(window.Devices, *count)
	}
	slices.SortFunc(window.Devices, func(a, b Count) int {
		return cmp.Or(cmp.Compare(b.Recent, a.Recent), strings.Compare(a.Device, b.Device))
	})
	window.Devices = window.Devices[:min(limit, len(window.Devices))]
	return window
}

// reportedDevices leaves a planner several devices to choose from on each
// partition, and keeps a window small enough to share twice a second.
func reportedDevices(partitions int) int { return min(128+4*partitions, 1024) }

func (s *Shard) drain(window *Window, counts map[string]*Count, limit int) {
	// A shard gives more than its caller keeps, since its ranking is of a sample.
	s.sketch.drain(2*limit, func(device []byte, weight, recent uint32) {
		count := counts[string(device)]
		if count == nil {
			count = &Count{Device: string(device)}
			counts[count.Device] = count
		}
		count.Weight += uint64(weight)
		count.Recent += uint64(recent)
	})
	if s.readings == 0 {
		return
	}
	for partition := range min(len(s.actual), len(window.Actual)) {
		window.Unsalted[partition] += s.unsalted[partition]
		window.Actual[partition] += s.actual[partition]
	}
	window.Readings += s.readings
	window.Census = window.Census.merge(s.census)
	s.readings = 0
	clear(s.unsalted)
	clear(s.actual)
	clear(s.census)
}
