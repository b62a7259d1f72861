package salting

import (
	"math"
	"math/bits"

	"github.com/saltline/saltline/partitioner"
)

// Route is where one reading goes.
type Route struct {
	// Salt is 0 if the device is not salted.
	Salt      int32
	Home      int32
	Partition int32
	// Heavy is true for a device that is refused first under overload.
	Heavy bool
}

// Dice picks among a device's salts. It steps by the golden ratio, which keeps
// even a short run of readings close to the planned shares. Each goroutine
// needs its own, and any starting value will do.
type Dice uint64

func (d *Dice) roll() uint32 {
	*d += 0x9e3779b97f4a7c15
	return uint32(*d >> 32)
}

// Router applies a plan to readings. It never changes, takes no lock and does
// not allocate.
type Router struct {
	placement *partitioner.Placement
	// slots is an open-addressed index of devices, from 1. It is sparse, so the
	// usual device, which is not in it, costs one predictable branch.
	slots   []int32
	devices []routed
}

type routed struct {
	id      string
	hash    uint64
	home    int32
	heavy   bool
	columns []column
}

// column is one of the equally likely columns of Walker's alias method: it
// holds two salts, the first up to a threshold.
type column struct {
	threshold uint32
	targets   [2]target
}

type target struct{ salt, partition int32 }

// NewRouter returns a router for a valid plan that was made for the placement.
// It marks the routes of the heavy devices.
func NewRouter(placement *partitioner.Placement, plan Plan, heavy []string) *Router {
	const slotsPerDevice = 32 // So only 1 in 32 of the other devices meets a slot that is taken.
	r := &Router{placement: placement, slots: make([]int32, 1<<bits.Len(uint(slotsPerDevice*(len(plan.Devices)+len(heavy)))))}
	for _, assignment := range plan.Devices {
		device := r.insert(assignment.Device)
		device.columns = aliasColumns(placement, int(device.home), assignment.Shares)
	}
	for _, id := range heavy {
		r.insert(id).heavy = true
	}
	return r
}

// Placement returns the placement that the router was made for.
func (r *Router) Placement() *partitioner.Placement { return r.placement }

// Route returns the salt and the partition for a reading of a device, whose id
// has the given [partitioner.Hash].
func (r *Router) Route(id string, hash uint64, dice *Dice) Route {
	index := *r.slot(id, hash)
	if index == 0 {
		home := int32(r.placement.HomeHashed(id, hash))
		return Route{Home: home, Partition: home}
	}
	device := &r.devices[index-1]
	draw := uint64(dice.roll()) * uint64(len(device.columns))
	c := &device.columns[draw>>32]
	// The borrow picks the target without a branch, which would be a coin toss.
	_, second := bits.Sub32(c.threshold, uint32(draw), 0)
	to := c.targets[second&1]
	return Route{Salt: to.salt, Home: device.home, Partition: to.partition, Heavy: device.heavy}
}

// slot returns the device's slot, or the empty one where it would go.
func (r *Router) slot(id string, hash uint64) *int32 {
	for probe := hash; ; probe++ {
		slot := &r.slots[probe&uint64(len(r.slots)-1)]
		if *slot == 0 || r.devices[*slot-1].hash == hash && r.devices[*slot-1].id == id {
			return slot
		}
	}
}

// insert returns the device's entry, which starts out unsalted.
func (r *Router) insert(id string) *routed {
	hash := partitioner.Hash(id)
	slot := r.slot(id, hash)
	if *slot == 0 {
		home := r.placement.HomeHashed(id, hash)
		r.devices = append(r.devices, routed{
			id: id, hash: hash, home: int32(home),
			columns: aliasColumns(r.placement, home, []Share{{Salt: 0, Fraction: 1}}),
		})
		*slot = int32(len(r.devices))
	}
	return &r.devices[*slot-1]
}

// aliasColumns tops up each column that its own share leaves short from a
// share that overflows its column.
func aliasColumns(placement *partitioner.Placement, home int, shares []Share) []column {
	columns := make([]column, len(shares))
	heights := make([]float64, len(shares))
	var short, tall []int
	file := func(i int) {
		if heights[i] < 1 {
			short = append(short, i)
		} else {
			tall = append(tall, i)
		}
	}
	for i, share := range shares {
		own := target{int32(share.Salt), int32(placement.Partition(home, share.Salt))}
		columns[i] = column{math.MaxUint32, [2]target{own, own}}
		heights[i] = share.Fraction * float64(len(shares))
		file(i)
	}
	for len(short) > 0 && len(tall) > 0 {
		taker, giver := short[0], tall[0]
		short, tall = short[1:], tall[1:]
		columns[taker].threshold = uint32(heights[taker] * math.MaxUint32)
		columns[taker].targets[1] = columns[giver].targets[0]
		heights[giver] -= 1 - heights[taker]
		file(giver)
	}
	return columns
}
