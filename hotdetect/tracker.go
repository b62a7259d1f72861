package hotdetect

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// horizon is the time constant of the long averages, in seconds. Leveling
	// 64 partitions within a few percent takes about that much of a modest load,
	// or of senders that batch.
	horizon = 20.0
	// recentTicks is how many ticks the total and the actual rates span.
	recentTicks = 6
	// A device's share in one tick is out of line when it is off by more than
	// stepSigmas standard errors and by more than stepSize of a partition's.
	stepSigmas = 5
	stepSize   = 0.1
	// unevenSwing is the standard deviation, relative to its share, of an uneven device.
	unevenSwing = 0.2
	// negligibleRate is where a rate that only decays is taken to have ended.
	negligibleRate = 0.1
)

// Tracker turns the windows of all gateways into [Rates] that are both steady
// and quick.
//
// It follows shares of the total, which a stall or a late report leaves as they
// are. The mix of the traffic (each partition's and each device's share) is a
// long average, since one tick is too noisy to plan by. A device whose share
// takes a clear step leaves the mix and is followed on its own, so a new hot
// device is known within two ticks while all else keeps its precision.
type Tracker struct {
	home       func(device string) int
	interval   float64
	meanWeight float64     // of a reading
	recent     [][]float64 // the actual rates of the last few ticks

	// These are decaying sums of one sample from each tick.
	unsalted []float64
	senders  float64 // from the census
	ticks    float64 // 1 for each with traffic
	devices  map[string]*track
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
	if s.total > 0 {
		for id, device := range t.devices {
			share := s.devices[id] / s.total
			tolerance := max(stepSigmas*t.noise(max(share, device.share), s.total), stepSize/float64(len(t.unsalted)))
			device.follow(share, s.total, tolerance)
		}
	}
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
		device.accumulate(s.devices[id], decay)
	}
	t.senders = t.senders*decay + s.census.Devices()
	t.ticks *= decay
	if s.total > 0 {
		t.ticks++
		t.meanWeight = ratio(s.total, s.readings)
	}
	t.recent = append(t.recent[max(0, len(t.recent)+1-recentTicks):], s.actual)
}

// noise returns the standard error that chance gives to a share of a sum of rates.
func (t *Tracker) noise(share, sum float64) float64 {
	return math.Sqrt(ratio(share*t.meanWeight, sum*t.interval))
}

func (t *Tracker) rates() Rates {
	rates := Rates{Actual: make([]float64, len(t.unsalted))}
	for _, actual := range t.recent {
		for partition, rate := range actual {
			rates.Actual[partition] += rate / float64(len(t.recent))
		}
	}
	rates.Total = total(rates.Actual)
	rates.Typical = ratio(rates.Total*t.ticks, t.senders)

	// The mix has whatever share the devices that left it do not.
	mix, apart := slices.Clone(t.unsalted), 0.0
	for _, device := range t.devices {
		if device.own > 0 {
			mix[device.home] = max(0, mix[device.home]-device.sum)
			apart += device.share
		}
	}
	allSum := total(t.unsalted)
	mixSum, mixShare := total(mix), max(0, 1-apart)
	whole := ratio(rates.Total, apart+mixShare*min(1, mixSum)) // the rate of a share of 1
	rates.Noise = whole * mixShare * t.noise(1/float64(len(mix)), mixSum)
	for _, sum := range mix {
		rates.Unsalted = append(rates.Unsalted, whole*mixShare*ratio(sum, mixSum))
	}
	for id, device := range t.devices {
		// sum²/squares is the number of equal ticks that the sum amounts to.
		d := Device{ID: id, Burst: device.sum*device.sum <= 2.05*device.squares}
		if device.own > 0 {
			d.Noise = whole * t.noise(device.share, device.own)
			rates.Unsalted[device.home] += whole * device.share
		} else {
			device.share = mixShare * ratio(device.sum, mixSum)
			d.Noise = whole * mixShare * t.noise(ratio(device.sum, mixSum), mixSum)
		}
		d.Rate = whole * device.share
		d.Uneven = device.swing() > max(unevenSwing*device.share, habitSigmas*t.noise(device.share, ratio(allSum, t.ticks)))
		rates.Devices = append(rates.Devices, d)
	}
	slices.SortFunc(rates.Devices, func(a, b Device) int {
		return cmp.Or(cmp.Compare(t.devices[b.ID].share, t.devices[a.ID].share), strings.Compare(a.ID, b.ID))
	})
	t.forget(rates.Devices)
	rates.Devices = slices.DeleteFunc(rates.Devices, func(d Device) bool { return d.Rate < negligibleRate || t.devices[d.ID] == nil })
	return rates
}

// forget bounds the tracker's memory by dropping the lightest devices.
func (t *Tracker) forget(heaviestFirst []Device) {
	limit := 2 * reportedDevices(len(t.unsalted))
	for rank, d := range heaviestFirst {
		device := t.devices[d.ID]
		if rank < limit && device.sum >= negligibleRate {
			continue
		}
		if device.own > 0 { // What it once sent must not fall back into the mix.
			t.unsalted[device.home] = max(0, t.unsalted[device.home]-device.sum)
		}
		delete(t.devices, d.ID)
	}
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
