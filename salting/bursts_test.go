package salting_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/input/fleet"
)

// habit is how a device sends: in each period, some requests that are a gap apart.
type habit struct {
	readings, requests int
	gap, period        time.Duration
}

type uploader struct {
	habit
	device string
	start  time.Time
	sent   int
}

// requestsBefore returns how many more requests are due before a time.
func (u *uploader) requestsBefore(end time.Time) (due int) {
	for u.start.Add(time.Duration(u.sent/u.requests)*u.period + time.Duration(u.sent%u.requests)*u.gap).Before(end) {
		u.sent++
		due++
	}
	return due
}

// addUploaders adds devices that start at random times within spread.
func (l *loop) addUploaders(prefix string, devices int, h habit, spread time.Duration) {
	for i := range devices {
		start := l.now.Add(time.Duration(l.random.Int64N(int64(spread))))
		l.uploaders = append(l.uploaders, &uploader{habit: h, device: fmt.Sprint(prefix, i), start: start})
	}
}

func (l *loop) expectSalted(t *testing.T, want ...string) {
	t.Helper()
	if got := slices.Sorted(maps.Keys(l.everSalted)); !slices.Equal(got, want) {
		t.Errorf("%d devices were salted, such as %v; want %v", len(got), got[:min(5, len(got))], want)
	}
}

func TestEvenFleetsAreNeverSalted(t *testing.T) {
	for _, devices := range []int{20, 50, 5000} {
		readings := min(200, 10_000/devices)
		for name, h := range map[string]habit{
			"steady":              {readings, 1, 0, tick},
			"2 s in 20":           {readings, 4, tick, 20 * time.Second},
			"5 s in 8":            {readings, 11, tick, 8 * time.Second},
			"5 s in 35, streamed": {readings, 26, 200 * time.Millisecond, 35 * time.Second},
			"5 s in 120":          {4 * readings, 6, time.Second, 2 * time.Minute},
			"one request in 10 s": {10 * readings, 1, 0, 10 * time.Second},
		} {
			t.Run(fmt.Sprint(devices, " devices, ", name), func(t *testing.T) {
				t.Parallel()
				// Two devices are alone for a while. The others start at any time, or nearly together.
				for seed, spread := range []time.Duration{h.period, 3 * time.Second} {
					l := newLoop(16<<(2*seed), 0, fleet.Options{Devices: 1, Seed: uint64(devices + seed)})
					l.addUploaders("early-", 2, h, tick)
					l.run(2 * time.Second)
					l.addUploaders("device-", devices-2, h, spread)
					l.run(45 * time.Second)
					l.expectSalted(t)
				}
			})
		}
	}
}

func TestOnlyTheHotDeviceIsSalted(t *testing.T) {
	for _, devices := range []int{20, 100, 100_000} {
		t.Run(fmt.Sprint(devices), func(t *testing.T) {
			t.Parallel()
			l := newLoop(16, 10_000, fleet.Options{Devices: devices})
			l.run(3 * time.Second)
			l.SetHot("boiler", 0.2)
			l.run(2 * time.Second)
			l.expectSalted(t, "boiler")
			l.run(45 * time.Second)
			l.SetHot("boiler", 1/float64(devices)) // It becomes one of the fleet.
			if l.run(35 * time.Second); l.flips != 2 {
				t.Errorf("devices came or went %d times, want twice", l.flips)
			}
			l.expectSalted(t, "boiler")
		})
	}
}

func TestOnlyTheHotDeviceOfABurstyFleetIsSalted(t *testing.T) {
	t.Parallel()
	l := newLoop(16, 1000, fleet.Options{Devices: 1})
	l.SetHot("boiler", 1)
	l.addUploaders("device-", 100, habit{200, 4, tick, 20 * time.Second}, 20*time.Second)
	l.run(80 * time.Second)
	if l.expectSalted(t, "boiler"); l.flips != 1 {
		t.Errorf("devices came or went %d times, want once", l.flips)
	}
}

func TestUploadsAmongATrickleAreLeftAlone(t *testing.T) {
	t.Parallel()
	l := newLoop(16, 2000, fleet.Options{Devices: 100_000})
	l.addUploaders("camera-", 200, habit{200, 6, tick, time.Minute}, time.Minute)
	// Until it has seen a few, nothing tells an upload from a device that has turned hot.
	if l.run(70 * time.Second); len(l.everSalted) > 4 {
		t.Errorf("%d devices were salted", len(l.everSalted))
	}
}

func TestASenderOfLargeRequestsIsLeveledAndReleased(t *testing.T) {
	for _, milliseconds := range []int{400, 1100, 2500, 10_000} {
		every := time.Duration(milliseconds) * time.Millisecond
		t.Run(every.String(), func(t *testing.T) {
			t.Parallel()
			h := habit{readings: 5000, requests: 1, period: every}
			l := newLoop(16, int(4*float64(h.readings)/every.Seconds()), fleet.Options{Devices: 100_000}) // It makes 20%.
			l.run(5 * time.Second)
			l.addUploaders("boiler-", 1, h, tick)
			l.run(max(5*time.Second, 2*every+2*tick))
			if imbalance := l.run(max(10*time.Second, 4*every)); imbalance > 1.05 {
				t.Errorf("the imbalance is %.3f after 5 s or 3 requests", imbalance)
			}
			l.uploaders, l.rate = nil, min(l.rate, 5000)
			if l.run(55 * time.Second); l.flips != 2 {
				t.Errorf("devices came or went %d times, want twice", l.flips)
			}
			l.expectSalted(t, "boiler-0")
		})
	}
}
