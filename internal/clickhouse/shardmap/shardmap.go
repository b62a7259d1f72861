// Package shardmap says which shard holds which rows. It does no I/O.
//
// Each row belongs to one of 1,024 slots, and a versioned [Map] gives the slots
// to shards. Time never picks the slot, so "now" is spread over all shards.
package shardmap

import (
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Slots is fixed for good: it is stored in every row.
const Slots = 1024

// Slot is the unit that is placed and moved.
type Slot uint16

// DeadLetterSlot holds the dead letters, which have no device to hash.
const DeadLetterSlot Slot = 0

// HomeSlot holds all rows of a device that was never salted.
func HomeSlot(device string) Slot { return Slot(xxhash.Sum64String(device) % Slots) }

// SaltedSlot holds a salted device's rows for one salt of one batch. Drawing it
// anew for each batch levels the device over the shards, whatever the map.
func SaltedSlot(home Slot, salt uint16, batch uint64) Slot {
	// The finalizer of SplitMix64, in which every input bit changes every output bit.
	x := batch + (uint64(home)<<16|uint64(salt))*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return Slot((x ^ x>>31) % Slots)
}

// ShardID is stored on the shard itself, so it survives a new address or a
// reordered cluster definition. It is never 0.
type ShardID uint32

func (id ShardID) String() string { return fmt.Sprintf("%08x", uint32(id)) }

// Weights give each shard's share of the slots.
type Weights map[ShardID]int

// Map is one version of the placement.
type Map struct {
	Version uint16
	// Owners hold all rows of each slot.
	Owners [Slots]ShardID
	// Targets, where not 0, get a copy of each new row while its slot moves to them.
	Targets [Slots]ShardID
}

// First returns version 1, which divides the slots by weight. At least one weight must be above 0.
func First(weights Weights) *Map {
	// In the zero map, every slot is to be had from a shard that does not exist.
	return &Map{Version: 1, Owners: new(Map).Rebalance(weights).Targets}
}

// Shards lists, in order, the shards that the map writes to.
func (m *Map) Shards() []ShardID {
	shards := slices.Concat(m.Owners[:], m.Targets[:])
	slices.Sort(shards)
	return slices.DeleteFunc(slices.Compact(shards), func(id ShardID) bool { return id == 0 })
}
