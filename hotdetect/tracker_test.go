package hotdetect_test

import (
	"math"
	"testing"

	"github.com/saltline/saltline/hotdetect"
)

// window has a fleet's weight on each of two partitions, and a boiler's on top on the first.
func window(fleet, boiler uint64) hotdetect.Window {
	return hotdetect.Window{
		Duration: tick, Readings: 2*fleet + boiler,
		Unsalted: []uint64{fleet + boiler, fleet}, Actual: []uint64{fleet + boiler, fleet},
		Devices: []hotdetect.Count{{Device: "boiler", Weight: boiler}},
	}
}

func feed(tracker *hotdetect.Tracker, ticks int, windows ...hotdetect.Window) (rates hotdetect.Rates) {
	for range ticks {
		rates = tracker.Observe(tick, windows...)
	}
	return rates
}

func newTracker() *hotdetect.Tracker { return hotdetect.NewTracker(2, func(string) int { return 0 }) }

func checkShares(t *testing.T, when string, rates hotdetect.Rates, boiler, firstPartition float64) {
	t.Helper()
	var got float64
	if len(rates.Devices) > 0 {
		got = rates.Devices[0].Rate / rates.Total
	}
	if !(math.Abs(got-boiler) < 0.01 && math.Abs(rates.Unsalted[0]/rates.Total-firstPartition) < 0.01) {
		t.Errorf("%s: want the boiler at %g and its partition at %g of the total, got %+v", when, boiler, firstPartition, rates)
	}
}

func TestGatewaysAreSummed(t *testing.T) {
	slow := window(2000, 0)
	slow.Duration *= 2
	otherTopic := hotdetect.Window{Duration: tick, Unsalted: []uint64{9, 9, 9}, Actual: []uint64{9, 9, 9}}
	rates := feed(newTracker(), 1, window(1000, 500), window(0, 500), slow, otherTopic)
	if rates.Total != 10_000 {
		t.Errorf("the total is %g", rates.Total)
	}
	checkShares(t, "at once", rates, 0.2, 0.6)
}

func TestAStepIsFollowedInTwoTicks(t *testing.T) {
	tracker := newTracker()
	feed(tracker, 60, window(5000, 0))
	checkShares(t, "heated", feed(tracker, 2, window(5000, 10_000)), 0.5, 0.75)
	feed(tracker, 60, window(5000, 10_000))
	checkShares(t, "cooled", feed(tracker, 2, window(5000, 0)), 0, 0.5)
}

func TestAStallChangesNoShare(t *testing.T) {
	tracker := newTracker()
	feed(tracker, 20, window(4000, 2000))
	if idle := feed(tracker, 8, window(0, 0)); idle.Total != 0 || len(idle.Devices) > 0 {
		t.Errorf("while idle: %+v", idle)
	}
	checkShares(t, "catching up", feed(tracker, 1, window(16_000, 8000)), 0.2, 0.6)
	checkShares(t, "afterwards", feed(tracker, 3, window(4000, 2000)), 0.2, 0.6)
}

func TestOneUploadIsABurstButRegularOnesAreNot(t *testing.T) {
	tracker := newTracker()
	for upload, want := range []bool{true, true, false} {
		feed(tracker, 5, window(1000, 0))
		if got := feed(tracker, 1, window(1000, 50_000)).Devices[0].Burst; got != want {
			t.Errorf("after upload %d, Burst is %t", upload+1, got)
		}
	}
}
