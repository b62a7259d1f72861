// Package salting decides which devices are spread over several partitions,
// and how.
//
// A [Planner] turns measured rates and the operators' [Rule]s into a [Plan]. A
// [Router] applies a plan to readings. The salt travels in each record's key,
// so gateways that disagree about the plan only balance less well.
//
// The package does no I/O and reads no clock.
package salting

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
)

// Rule is an operator's decision about one device, which the planner obeys.
type Rule struct {
	// Buckets is the number of partitions to spread the device over, evenly.
	// Zero means never to salt it, which keeps its readings in order.
	Buckets int
	// Expires is when the rule ends, or zero if it does not.
	Expires time.Time
}

// InForce reports whether the rule has yet to expire.
func (r Rule) InForce(now time.Time) bool { return r.Expires.IsZero() || now.Before(r.Expires) }

// Plan says how devices are salted. It is not modified once it is made.
type Plan struct {
	Partitions int `json:"partitions"`
	// Revision counts the changes that planners have made. Of two plans, the
	// one with the higher revision is the later.
	Revision uint64 `json:"revision"`
	// Devices is sorted by id.
	Devices []Assignment `json:"devices,omitempty"`
}

// Assignment is the salts of one device.
type Assignment struct {
	Device string `json:"id"`
	// Pinned is true if a rule asks for these salts, and false if the planner chose them.
	Pinned bool `json:"-"`
	// Cooling is true while the device is salted without needing to be.
	Cooling bool    `json:"cooling,omitempty"`
	Shares  []Share `json:"shares"`
}

// Share is the fraction of a device's readings that get one salt.
type Share struct {
	Salt     int     `json:"salt"`
	Fraction float64 `json:"fraction"`
}

// Validate reports whether a plan that came from elsewhere is safe to use.
func (p Plan) Validate() error {
	for i, assignment := range p.Devices {
		if i > 0 && p.Devices[i-1].Device >= assignment.Device {
			return fmt.Errorf("device %q is repeated or out of order", assignment.Device)
		}
		var whole float64
		for _, share := range assignment.Shares {
			if share.Salt < 1 || share.Salt > p.Partitions || share.Fraction <= 0 {
				return fmt.Errorf("device %q has a share of %g on salt %d of %d", assignment.Device, share.Fraction, share.Salt, p.Partitions)
			}
			whole += share.Fraction
		}
		if math.Abs(whole-1) > 0.01 {
			return fmt.Errorf("the shares of device %q add up to %g", assignment.Device, whole)
		}
	}
	return nil
}

// Equal reports whether two plans salt the same devices in the same way.
func (p Plan) Equal(other Plan) bool {
	return p.Partitions == other.Partitions && slices.EqualFunc(p.Devices, other.Devices, func(a, b Assignment) bool {
		return a.Device == b.Device && a.Pinned == b.Pinned && slices.Equal(a.Shares, b.Shares)
	})
}

// Applied returns the part of the plan that takes effect: all of it in
// [ModeAuto], and otherwise only the pins.
func (p Plan) Applied(mode Mode) Plan {
	if mode != ModeAuto {
		p.Devices = slices.DeleteFunc(slices.Clone(p.Devices), func(a Assignment) bool { return !a.Pinned })
	}
	return p
}

// Chosen returns the part of the plan that the planner chose, without the pins.
func (p Plan) Chosen() Plan {
	p.Devices = slices.DeleteFunc(slices.Clone(p.Devices), func(a Assignment) bool { return a.Pinned })
	return p
}

// Buckets returns the number of partitions that each salted device is spread over.
func (p Plan) Buckets() map[string]int {
	buckets := make(map[string]int, len(p.Devices))
	for _, assignment := range p.Devices {
		buckets[assignment.Device] = len(assignment.Shares)
	}
	return buckets
}

// Loads predicts each partition's rate under the plan.
func (p Plan) Loads(placement *partitioner.Placement, rates hotdetect.Rates) []float64 {
	shares := make(map[string][]Share, len(p.Devices))
	for _, assignment := range p.Devices {
		shares[assignment.Device] = assignment.Shares
	}
	loads := slices.Clone(rates.Unsalted)
	for _, device := range rates.Devices {
		if shares, salted := shares[device.ID]; salted {
			spread(loads, placement, placement.Home(device.ID), device.Rate, shares)
		}
	}
	return loads
}

// spread moves a device's rate from its home to its salts' partitions.
func spread(loads []float64, placement *partitioner.Placement, home int, rate float64, shares []Share) {
	loads[home] -= rate
	for _, share := range shares {
		loads[placement.Partition(home, share.Salt)] += rate * share.Fraction
	}
}

// Shares returns a pin's equal shares of the salts from 1 up, on a topic of
// that many partitions.
func (r Rule) Shares(partitions int) []Share {
	buckets := min(r.Buckets, partitions)
	shares := make([]Share, buckets)
	for i := range shares {
		shares[i] = Share{Salt: i + 1, Fraction: 1 / float64(buckets)}
	}
	return shares
}
