package hotdetect

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// historyTicks is 40 s of reports. Leveling 64 partitions within a few
	// percent takes about that much of a modest load, or of senders that batch.
	historyTicks = 80
	// recentTicks is how many ticks the total and the actual rates span.
	recentTicks = 6
	// stepSize is the part of a partition's mean load by which a device must change to be followed on its own.
	stepSize = 0.1
	// negligibleRate is where a device is taken to have fallen silent.
	negligibleRate = 0.1
	// A device is sudden if fewer than likeDevices others have had bursts like
	// its own, in a fleet of at least knownFleet. In a smaller one, its like may be yet to come.
	likeDevices, knownFleet = 4, 15
)

// Tracker turns the windows of all gateways into [Rates] that are both steady
// and quick.
//
// It follows shares of the total, which a stall or a late report leaves as they
// are. The mix of the traffic (each partition's and each device's share) is an
// average over the whole history, since one tick is too noisy to plan by. A device
// that sends in batches, or whose share takes a clear step, leaves the mix and is
// averaged since it began to. So a new hot device is known within two ticks
// while all else keeps its precision.
type Tracker struct {
	home       func(device string) int
	partitions int
	history    []sample // oldest first
	devices    map[string]*track
}

// sample is the sum of the gateways' rates in one tick.
type sample struct {
	total, readings  float64
	unsalted, actual series // by partition
	census           Census
}

// track is what a [Tracker] knows of one device.
type track struct {
	id    string
	home  int
	rates series

	// These are worked out afresh at each tick.
	share, noise float64 // of the total
	apart        bool    // from the mix
	burst        bool
}

// NewTracker returns a tracker for a topic, whose devices have the given homes.
func NewTracker(partitions int, home func(device string) int) *Tracker {
	return &Tracker{home: home, partitions: partitions, devices: make(map[string]*track)}
}

// Observe advances by one tick of the given length, with the latest window of
// each gateway. A window for another number of partitions is ignored.
func (t *Tracker) Observe(interval time.Duration, windows ...Window) Rates {
	t.advance(windows)
	rates := Rates{Actual: make([]float64, t.partitions)}
	recent := t.history[max(0, len(t.history)-recentTicks):]
	for _, s := range recent {
		for partition, rate := range s.actual {
			rates.Actual[partition] += rate / float64(len(recent))
		}
	}
	rates.Total = series(rates.Actual).sum()

	var totals series
	var census Census
	var readings, fleetBefore float64
	for i, s := range t.history {
		if i == len(t.history)-1 {
			fleetBefore = census.Devices()
		}
		totals, readings, census = append(totals, s.total), readings+s.readings, census.merge(s.census)
	}
	fleet := max(1, census.Devices())
	rates.Typical = rates.Total / fleet

	// A fixed order makes the sums, and so the plans of all gateways, the same.
	devices := slices.SortedFunc(maps.Values(t.devices), func(a, b *track) int { return strings.Compare(a.id, b.id) })
	c := chance{quantum: ratio(totals.sum(), readings*interval.Seconds()), smallest: stepSize / float64(t.partitions)}
	shares, noise := t.estimate(devices, totals, c)
	// Devices that came only in this tick may have shown just the start of a burst.
	markBursts(devices, totals.sum()*min(StandOut/fleet, DominantShare), fleetBefore >= knownFleet)

	whole := ratio(rates.Total, shares.sum()) // the rate of a share of 1
	rates.Noise = whole * noise
	for _, share := range shares {
		rates.Unsalted = append(rates.Unsalted, whole*share)
	}
	slices.SortStableFunc(devices, func(a, b *track) int { return cmp.Compare(b.share, a.share) })
	for _, d := range devices {
		if whole*d.share >= negligibleRate {
			rates.Devices = append(rates.Devices, Device{ID: d.id, Rate: whole * d.share, Noise: whole * d.noise, Burst: d.burst})
		}
	}
	t.forget(devices)
	return rates
}

// advance adds the sum of the windows to the history, and drops the oldest tick of a full one.
func (t *Tracker) advance(windows []Window) {
	drop := max(0, len(t.history)+1-historyTicks)
	for _, d := range t.devices {
		d.rates = append(slices.Delete(d.rates, 0, drop), 0)
	}
	t.history = append(slices.Delete(t.history, 0, drop), sample{unsalted: make(series, t.partitions), actual: make(series, t.partitions)})
	now := len(t.history) - 1
	s := &t.history[now]
	for _, window := range windows {
		seconds := window.Duration.Seconds()
		if len(window.Unsalted) != t.partitions || len(window.Actual) != t.partitions || seconds <= 0 {
			continue
		}
		for partition := range t.partitions {
			s.unsalted[partition] += float64(window.Unsalted[partition]) / seconds
			s.actual[partition] += float64(window.Actual[partition]) / seconds
		}
		for _, count := range window.Devices {
			if count.Weight == 0 {
				continue
			}
			if t.devices[count.Device] == nil {
				t.devices[count.Device] = &track{id: count.Device, home: t.home(count.Device), rates: make(series, now+1, historyTicks)}
			}
			t.devices[count.Device].rates[now] += float64(count.Weight) / seconds
		}
		s.readings += float64(window.Readings) / seconds
		s.census = s.census.merge(window.Census)
	}
	s.total = s.unsalted.sum()
}

// estimate sets each device's share. It returns each partition's, and their standard error.
func (t *Tracker) estimate(devices []*track, totals series, c chance) (shares series, noise float64) {
	shares, mix := make(series, t.partitions), make(series, t.partitions)
	for _, s := range t.history {
		for partition, rate := range s.unsalted {
			mix[partition] += rate
		}
	}
	// setApart gives a device its share of a part of the traffic, since a tick.
	setApart := func(d *track, since int, whole series, part float64) {
		share := ratio(d.rates[since:].sum(), whole[since:].sum())
		d.share, d.noise = part*share, part*c.noise(share, whole[since:].sum())
		shares[d.home] += d.share
		mix[d.home] = max(0, mix[d.home]-d.rates.sum())
	}
	// Batches are taken out first, or each would look like a step of every other device.
	steady := slices.Clone(totals)
	for _, d := range devices {
		if d.apart = c.batched(d.rates, totals); d.apart {
			setApart(d, d.rates.sinceBatches(), totals, 1)
			for i, rate := range d.rates {
				steady[i] = max(0, steady[i]-rate)
			}
		}
	}
	steadyPart := max(0, 1-shares.sum())
	for _, d := range devices {
		if d.apart {
			continue
		}
		if since := c.sinceStep(d.rates, steady); since > 0 {
			d.apart = true
			setApart(d, since, steady, steadyPart)
		}
	}
	mixPart, mixSum := max(0, 1-shares.sum()), mix.sum()
	if mixSum < negligibleRate { // It is only what rounding left.
		mixPart = 0
	}
	for _, d := range devices {
		if share := ratio(d.rates.sum(), mixSum); !d.apart {
			d.share, d.noise = mixPart*share, mixPart*c.noise(share, mixSum)
		}
	}
	for partition, sum := range mix {
		shares[partition] += mixPart * ratio(sum, mixSum)
	}
	return shares, mixPart * c.noise(1/float64(t.partitions), mixSum)
}

// markBursts marks the devices whose rate may be only a burst such as the fleet's
// others have. Two kinds are cleared: a lasting one has sent more than least beside
// its largest burst, and a sudden one has outdone the others' bursts for three ticks.
func markBursts(devices []*track, least float64, fleetKnown bool) {
	peaks := slices.Repeat(series{0}, likeDevices+1) // Zeros stand in for devices too light to be tracked.
	for _, d := range devices {
		if d.burst = d.rates.beyondBurst() <= least || d.rates.brief(); d.burst {
			peaks = append(peaks, slices.Max(d.rates))
		}
	}
	slices.Sort(peaks)
	usual := peaks[len(peaks)-1-likeDevices]
	for _, d := range devices {
		if d.burst && fleetKnown && d.rates.third() > StandOut*usual && !d.rates.brief() {
			d.burst = false
		}
	}
}

// forget bounds the tracker's memory by dropping the devices that have sent least.
func (t *Tracker) forget(devices []*track) {
	sums := make(map[*track]float64, len(devices))
	for _, d := range devices {
		sums[d] = d.rates.sum()
	}
	slices.SortStableFunc(devices, func(a, b *track) int { return cmp.Compare(sums[b], sums[a]) })
	for rank, d := range devices {
		// Twice a report's length, as gateways may each see other devices.
		if rank >= 2*reportedDevices(t.partitions) || sums[d] == 0 {
			delete(t.devices, d.id)
		}
	}
}
