package hotdetect

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// horizon is the time constant of the long averages, in seconds. Leveling
	// 64 partitions within a few percent takes about that much of a modest load.
	horizon = 10.0
	// actualTicks is how many ticks Rates.Actual spans.
	actualTicks = 6
	// A sample is out of line with its average when it is off by more than
	// stepSigmas standard errors and by more than stepShare of the mean
	// partition's rate (for a device) or of the whole rate (for the rest).
	stepSigmas = 5
	stepShare  = 0.1
)

// Tracker turns the windows of all gateways into [Rates] that are both steady
// and quick.
//
// The mix of the traffic (each partition's and each device's part in it) is a
// long average, since one tick is too noisy to plan by. A device whose rate
// takes a clear step leaves the mix and is followed on its own, so a new hot
// device is known within two ticks while all else keeps its precision.
type Tracker struct {
	home     func(device string) int
	unsalted []float64 // decaying sums of the rate samples, like all sums here
	devices  map[string]*track
	rest     follower // the rate of the devices that are still in the mix
	ticks    float64  // the sum of 1 for each tick with traffic
	readings float64
	senders  float64
	actual   [][]float64
	interval float64
}

type track struct {
	home         int
	sum, squares float64
	follower          // its level is the device's rate
	stepped      bool // whether it has left the mix
}

// NewTracker returns a tracker for a topic, whose devices have the given homes.
func NewTracker(partitions int, home func(device string) int) *Tracker {
	return &Tracker{home: home, unsalted: make([]float64, partitions), devices: make(map[string]*track)}
}

// sample is the sum of the gateways' rates in one tick.
type sample struct {
	total, readings  float64
	unsalted, actual []float64
	devices          map[string]float64
	census           Census
}

func sumWindows(windows []Window, partitions int) sample {
	s := sample{unsalted: make([]float64, partitions), actual: make([]float64, partitions), devices: make(map[string]float64)}
	for _, window := range windows {
		seconds := window.Duration.Seconds()
		if len(window.Unsalted) != partitions || len(window.Actual) != partitions || seconds <= 0 {
			continue
		}
		for partition := range partitions {
			s.unsalted[partition] += float64(window.Unsalted[partition]) / seconds
			s.actual[partition] += float64(window.Actual[partition]) / seconds
			s.total += float64(window.Unsalted[partition]) / seconds
		}
		for _, count := range window.Devices {
			if count.Weight > 0 {
				s.devices[count.Device] += float64(count.Weight) / seconds
			}
		}
		s.readings += float64(window.Readings) / seconds
		s.census = s.census.merge(window.Census)
	}
	return s
}

// Observe advances by one tick of the given length, with the latest window of
// each gateway. A window for another number of partitions is ignored.
func (t *Tracker) Observe(interval time.Duration, windows ...Window) Rates {
	s := sumWindows(windows, len(t.unsalted))
	t.interval = interval.Seconds()
	t.accumulate(s)
	t.follow(s)
	return t.rates()
}

func (t *Tracker) accumulate(s sample) {
	decay := math.Exp(-t.interval / horizon)
	for partition, rate := range s.unsalted {
		t.unsalted[partition] = t.unsalted[partition]*decay + rate
	}
	for id := range s.devices {
		if t.devices[id] == nil {
			t.devices[id] = &track{home: t.home(id)}
		}
	}
	for id, device := range t.devices {
		rate := s.devices[id]
		device.sum = device.sum*decay + rate
		device.squares = device.squares*decay*decay + rate*rate
	}
	t.readings = t.readings*decay + s.readings
	t.senders = t.senders*decay + s.census.Devices()
	t.ticks *= decay
	if s.total > 0 {
		t.ticks++
	}
	t.actual = append(t.actual[max(0, len(t.actual)+1-actualTicks):], s.actual)
}

// follow updates the rates that can change at once.
func (t *Tracker) follow(s sample) {
	// Chance alone gives a sample of rate r a variance of r × perSample.
	perSample := t.meanWeight() / t.interval
	tolerance := func(a, b, whole float64) float64 {
		return max(stepSigmas*math.Sqrt(max(a, b)*perSample), stepShare*whole)
	}
	rest := s.total
	for id, device := range t.devices {
		rate, before := s.devices[id], device.level
		stepped := device.observe(rate, tolerance(rate, before, s.total/float64(len(t.unsalted))), t.interval)
		if stepped && !device.stepped {
			device.stepped = true
			t.rest.level = max(0, t.rest.level-before)
		}
		if device.stepped {
			rest -= rate
		}
	}
	rest = max(0, rest)
	t.rest.observe(rest, tolerance(rest, t.rest.level, t.rest.level), t.interval)
}

func (t *Tracker) meanWeight() float64 { return ratio(total(t.unsalted), t.readings) }

func (t *Tracker) rates() Rates {
	mix := slices.Clone(t.unsalted)
	for _, device := range t.devices {
		if device.stepped {
			mix[device.home] = max(0, mix[device.home]-device.sum)
		}
	}
	scale := ratio(t.rest.level, total(mix))
	// noise is the standard error of a rate that was worked out from a sum.
	perSample := t.meanWeight() / t.interval
	noise := func(sum float64) float64 { return scale * math.Sqrt(sum*perSample) }

	rates := Rates{Unsalted: mix, Actual: make([]float64, len(mix)), Noise: noise(total(mix) / float64(len(mix)))}
	for partition := range mix {
		rates.Unsalted[partition] *= scale
		for _, actual := range t.actual {
			rates.Actual[partition] += actual[partition] / float64(len(t.actual))
		}
	}
	for id, device := range t.devices {
		// sum²/squares is the number of equal ticks that the sum amounts to.
		d := Device{ID: id, Burst: device.sum*device.sum <= 2.05*device.squares}
		if device.stepped {
			d.Noise = math.Sqrt(device.level * t.meanWeight() / device.age)
			rates.Unsalted[device.home] += device.level
		} else {
			device.level, d.Noise = device.sum*scale, noise(device.sum)
		}
		if d.Rate = device.level; d.Rate >= negligibleRate {
			rates.Devices = append(rates.Devices, d)
		}
	}
	slices.SortFunc(rates.Devices, func(a, b Device) int {
		return cmp.Or(cmp.Compare(b.Rate, a.Rate), strings.Compare(a.ID, b.ID))
	})
	rates.Devices = rates.Devices[:min(len(rates.Devices), 2*reportedDevices(len(mix)))]
	rates.Total = total(rates.Unsalted)
	rates.Typical = ratio(rates.Total*t.ticks, t.senders)
	t.forget(rates)
	return rates
}

// negligibleRate is where a rate that only decays is taken to have ended.
const negligibleRate = 0.1

// forget bounds the tracker's memory by dropping the devices that rates leaves
// out. One that had left the mix must not fall back into it.
func (t *Tracker) forget(rates Rates) {
	listed := make(map[string]bool, len(rates.Devices))
	for _, device := range rates.Devices {
		listed[device.ID] = true
	}
	maps.DeleteFunc(t.devices, func(id string, device *track) bool {
		if device.stepped && !listed[id] {
			t.unsalted[device.home] = max(0, t.unsalted[device.home]-device.sum)
		}
		return !listed[id]
	})
}

// follower is a running mean that starts over when two samples in a row are
// out of line with it on the same side.
type follower struct {
	level float64
	age   float64 // seconds of samples in level, up to the horizon
	side  int     // of the last sample: above, below or (0) in line
}

func (f *follower) observe(rate, tolerance, interval float64) (stepped bool) {
	side := 0
	if math.Abs(rate-f.level) > tolerance {
		side = cmp.Compare(rate, f.level)
	}
	if stepped = side != 0 && side == f.side; stepped {
		f.age, side = 0, 0
	}
	f.side = side
	f.age = min(f.age+interval, max(horizon, interval))
	f.level += (rate - f.level) * interval / f.age
	return stepped
}

func total(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}
