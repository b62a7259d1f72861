package salting

import (
	"cmp"
	"math"
	"slices"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
)

const (
	// sigmas is how many standard errors a rate must clear a threshold by.
	sigmas = 2
	// fillMargin is the part of the room between the mean and the target that a
	// new plan uses. Some saves salts; the rest lets rates drift under the plan.
	fillMargin = 0.25
	// keepMargin scales the thresholds for keeping a device salted, relative to
	// those for salting it. The gap between them is what prevents flapping.
	keepMargin = 0.5
)

// leveler works out one step of a [Planner].
type leveler struct {
	Settings
	placement *partitioner.Placement
	noise     float64
	fair      []float64    // each partition's part of the total
	base      []float64    // loads with only the pins applied
	current   []float64    // loads with the planner's choices applied too
	salted    []*candidate // heaviest first
	unsalted  []*candidate // that may be salted, heaviest first
	vacancies int
}

type candidate struct {
	id     string
	home   int
	rate   float64
	shares []Share
	needed bool
}

func newLeveler(settings Settings, placement *partitioner.Placement, rates hotdetect.Rates, rules map[string]Rule, salted map[string][]Share) *leveler {
	l := &leveler{
		Settings:  settings,
		placement: placement,
		noise:     sigmas * rates.Noise,
		base:      slices.Clone(rates.Unsalted),
		vacancies: settings.MaxDevices - len(salted),
	}
	for partition := range l.base {
		l.fair = append(l.fair, rates.Total*placement.FairShare(partition))
	}
	for _, device := range rates.Devices {
		c := &candidate{id: device.ID, home: placement.Home(device.ID), rate: device.Rate, shares: salted[device.ID]}
		// A hot device stands out from the fleet or, in a small one, overloads a partition by itself.
		hot := func(rate, margin float64) bool {
			return !device.Burst && (rate > margin*hotdetect.StandOut*rates.Typical ||
				rate > max(margin*l.Trigger*l.fair[c.home], hotdetect.DominantShare*rates.Total))
		}
		switch rule, ruled := rules[device.ID]; {
		case ruled && rule.Buckets > 0:
			spread(l.base, placement, c.home, c.rate, rule.Shares(len(l.base)))
		case ruled:
		case c.shares != nil:
			c.needed = hot(c.rate, keepMargin)
			l.salted = append(l.salted, c)
		case hot(c.rate-sigmas*device.Noise, 1):
			l.unsalted = append(l.unsalted, c)
		}
	}
	l.current = slices.Clone(l.base)
	for _, c := range l.salted {
		spread(l.current, placement, c.home, c.rate, c.shares)
	}
	l.markNeeded()
	return l
}

// limit returns the load above which a partition is clearly more than factor
// times its fair load, and busy enough to matter.
func (l *leveler) limit(partition int, factor float64) float64 {
	return max(factor*l.fair[partition]+l.noise, l.MinRate)
}

// keepLimit is the lower limit that applies to devices that are already salted.
func (l *leveler) keepLimit(partition int, factor float64) float64 {
	return max((1+keepMargin*(factor-1))*l.fair[partition], keepMargin*l.MinRate)
}

// markNeeded leaves the mark on the heaviest salted devices of each partition,
// as many as it takes to relieve it.
func (l *leveler) markNeeded() {
	skewed := slices.ContainsFunc(l.salted, func(c *candidate) bool {
		return c.needed && l.base[c.home] > l.keepLimit(c.home, l.Trigger)
	})
	left := slices.Clone(l.base)
	for _, c := range l.salted {
		c.needed = c.needed && skewed && left[c.home] > l.keepLimit(c.home, l.Target)
		if c.needed {
			left[c.home] -= c.rate
		}
	}
}

func (l *leveler) needed() (devices []string) {
	for _, c := range l.salted {
		if c.needed {
			devices = append(devices, c.id)
		}
	}
	return devices
}

// improve returns new shares for the devices that should move, or nothing if
// the current plan works or cannot be bettered.
func (l *leveler) improve() map[string][]Share {
	loads, movers := l.chooseMovers()
	shares := l.pour(loads, movers)
	for partition, load := range l.current {
		worthwhile := keepMargin * (l.Target - 1) * l.fair[partition]
		if load > l.limit(partition, l.Target) && loads[partition] < load-worthwhile {
			return shares
		}
	}
	return nil
}

// chooseMovers returns the devices to place afresh, heaviest first within each
// home, and the loads with those devices at home.
func (l *leveler) chooseMovers() (loads []float64, movers []*candidate) {
	loads = slices.Clone(l.base)
	left := slices.Clone(l.base)
	for _, c := range l.salted {
		if c.needed {
			movers = append(movers, c)
			left[c.home] -= c.rate
		} else { // It keeps its salts until it is released, in case it heats again.
			spread(loads, l.placement, c.home, c.rate, c.shares)
			spread(left, l.placement, c.home, c.rate, c.shares)
		}
	}
	begun := len(movers) > 0 || slices.ContainsFunc(l.unsalted, func(c *candidate) bool {
		return l.current[c.home] > l.limit(c.home, l.Trigger)
	})
	vacancies := l.vacancies
	for _, c := range l.unsalted {
		if begun && vacancies > 0 && left[c.home] > l.limit(c.home, l.Target) {
			movers = append(movers, c)
			left[c.home] -= c.rate
			vacancies--
		}
	}
	return loads, movers
}

// pour takes each partition's excess from its movers and fills the
// least-loaded partitions with it. It updates loads.
func (l *leveler) pour(loads []float64, movers []*candidate) map[string][]Share {
	excess := make(map[*candidate]float64, len(movers))
	for _, c := range movers {
		excess[c] = max(0, min(c.rate, loads[c.home]-l.fair[c.home]))
		loads[c.home] -= excess[c]
	}
	// Small moves go first, while one partition has room for the whole of each.
	slices.SortStableFunc(movers, func(a, b *candidate) int { return cmp.Compare(excess[a], excess[b]) })
	shares := make(map[string][]Share, len(movers))
	for _, c := range movers {
		placed := make([]float64, len(loads))
		placed[c.home] = c.rate - excess[c]
		for left := excess[c]; left > 0; {
			partition, room := l.receiver(loads, c, left)
			if room <= negligibleFraction*c.rate {
				partition, room = c.home, left
			}
			amount := min(room, left)
			placed[partition] += amount
			loads[partition] += amount
			left -= amount
		}
		shares[c.id] = l.toShares(c, placed)
	}
	return shares
}

// receiver returns the partition to move some of a device to: one that it is
// on already if that has a useful amount of room, or else the emptiest.
func (l *leveler) receiver(loads []float64, c *candidate, amount float64) (partition int, room float64) {
	roomOn := func(partition int) float64 {
		return (1+fillMargin*(l.Target-1))*l.fair[partition] - loads[partition]
	}
	for _, share := range c.shares {
		known := l.placement.Partition(c.home, share.Salt)
		if known != c.home && roomOn(known) >= min(amount, share.Fraction*c.rate)/2 && roomOn(known) > room {
			partition, room = known, roomOn(known)
		}
	}
	if room > negligibleFraction*c.rate {
		return partition, room
	}
	for other := range loads {
		if roomOn(other) > room {
			partition, room = other, roomOn(other)
		}
	}
	return partition, room
}

// negligibleFraction of a device is not worth a salt. Fractions are rounded to
// it, which keeps a plan short when it is written out.
const negligibleFraction = 1e-6

func (l *leveler) toShares(c *candidate, placed []float64) (shares []Share) {
	for partition, amount := range placed {
		if fraction := math.Round(amount/c.rate/negligibleFraction) / (1 / negligibleFraction); fraction > 0 {
			shares = append(shares, Share{Salt: l.placement.Salt(c.home, partition), Fraction: fraction})
		}
	}
	slices.SortFunc(shares, func(a, b Share) int { return a.Salt - b.Salt })
	return shares
}
