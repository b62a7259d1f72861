package hotdetect_test

import (
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/internal/input/fleet"
)

const tick = 500 * time.Millisecond

func observe(d *hotdetect.Detector, hint uint32, device string, weight uint32) {
	shard := d.Acquire(hint)
	shard.Observe([]byte(device), xxhash.Sum64String(device), weight, 0, 1)
	shard.Release()
}

func TestCountsAgreeWithExactOnes(t *testing.T) {
	for _, skew := range []float64{0.8, 1, 1.4} {
		devices := fleet.New(fleet.Options{Devices: 100_000, Skew: skew, Values: 1, Random: true})
		detector := hotdetect.NewDetector(2)
		var window hotdetect.Window
		var exact map[string]uint64
		for range 4 {
			exact = make(map[string]uint64)
			for i := range uint32(50_000) {
				device := devices.NextDevice()
				weight := 1 + uint32(len(device)%3)
				observe(detector, i, device, weight)
				exact[strings.Clone(device)] += uint64(weight)
			}
			window = detector.Drain(tick, 64)
		}
		counted := make(map[string]uint64)
		for _, count := range window.Devices {
			if counted[count.Device] = count.Weight; count.Weight > exact[count.Device] {
				t.Errorf("skew %g: %s is counted as %d, above its %d", skew, count.Device, count.Weight, exact[count.Device])
			}
		}
		for rank := range 100 {
			if device := fleet.Device(rank); counted[device] != exact[device] {
				t.Errorf("skew %g: %s is counted as %d, not %d", skew, device, counted[device], exact[device])
			}
		}
		if off := window.Census.Devices()/float64(len(exact)) - 1; math.Abs(off) > 0.2 {
			t.Errorf("skew %g: the census is off by %.2f", skew, off)
		}
	}
}

func TestWorkOutweighsMessages(t *testing.T) {
	detector := hotdetect.NewDetector(1)
	for i := range 1000 {
		observe(detector, 0, "chatty", hotdetect.Weight(1, 60))
		if i%10 == 0 {
			observe(detector, 0, "wide", hotdetect.Weight(50, 900))
			observe(detector, 0, "wordy", hotdetect.Weight(1, 20<<10))
		}
	}
	var order []string
	for _, count := range detector.Drain(tick, 2).Devices {
		order = append(order, count.Device)
	}
	if !slices.Equal(order, []string{"wide", "wordy", "chatty"}) {
		t.Errorf("the order is %v", order)
	}
}

func TestMemoryStaysFixedWithTenMillionDevices(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	detector, tracker := hotdetect.NewDetector(1), hotdetect.NewTracker(2, func(string) int { return 0 })
	var rates hotdetect.Rates
	var id []byte
	needle := []byte("needle")
	for i := 0; i < 10_000_000; {
		shard := detector.Acquire(0)
		for end := i + 200_000; i < end; i++ {
			id = strconv.AppendInt(id[:0], int64(i), 36)
			shard.Observe(id, xxhash.Sum64(id), 1, 0, 0)
			if i%100 == 0 { // Seen twice, it is named and reported.
				shard.Observe(id, xxhash.Sum64(id), 1, 0, 0)
			}
			if i%500 == 0 {
				shard.Observe(needle, xxhash.Sum64(needle), 1, 0, 0)
			}
		}
		shard.Release()
		rates = tracker.Observe(tick, detector.Drain(tick, 2))
	}
	if grown := heap() - before; grown > 2<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	if hottest := rates.Devices[0]; hottest.ID != "needle" || math.Abs(hottest.Rate-800) > 8 {
		t.Errorf("the hottest is %+v", hottest)
	}
	runtime.KeepAlive(detector)
	runtime.KeepAlive(tracker)
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	detector := hotdetect.NewDetector(3)
	var writers sync.WaitGroup
	for writer := range uint32(8) {
		writers.Go(func() {
			for range 5000 {
				observe(detector, writer, "pump", 2)
			}
		})
	}
	first := detector.Drain(tick, 2)
	writers.Wait()
	second := detector.Drain(tick, 2)
	if first.Readings+second.Readings != 40_000 || first.Unsalted[0]+second.Unsalted[0] != 80_000 || first.Actual[1]+second.Actual[1] != 80_000 {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestHeaviest(t *testing.T) {
	detector := hotdetect.NewDetector(1)
	fleetTick := func() {
		for i := range 5000 {
			observe(detector, 0, fleet.Device(i%500), 1)
		}
	}
	fleetTick()
	if got := detector.Drain(tick, 2).Heaviest(); got != nil {
		t.Errorf("in an even fleet: %v", got)
	}
	fleetTick()
	for range 1000 {
		observe(detector, 0, "flood", 2)
		observe(detector, 0, "torrent", 1)
	}
	detector.Drain(tick, 2)
	// A device that is refused falls silent for a while, and must stay known.
	fleetTick()
	if got := detector.Drain(tick, 2).Heaviest(); !slices.Equal(got, []string{"flood", "torrent"}) {
		t.Errorf("a tick after a flood: %v", got)
	}
}
