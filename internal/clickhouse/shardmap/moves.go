package shardmap

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Transfer is the slots that move from one shard to another.
type Transfer struct {
	From, To ShardID
	Slots    []Slot
}

// Rebalance returns the next version of a map that has no targets. Its targets
// are the fewest moves that give each shard its weight's share, to within a slot.
// A shard with no weight gives up all its slots. At least one weight must be above 0.
func (m *Map) Rebalance(weights Weights) *Map {
	lacking := m.shares(weights)
	for _, owner := range m.Owners {
		lacking[owner]--
	}
	next := &Map{Version: m.Version + 1, Owners: m.Owners}
	receivers := slices.Sorted(maps.Keys(weights))
	for slot, owner := range m.Owners {
		if lacking[owner] >= 0 {
			continue
		}
		for lacking[receivers[0]] <= 0 {
			receivers = receivers[1:]
		}
		next.Targets[slot] = receivers[0]
		lacking[owner]++
		lacking[receivers[0]]--
	}
	return next
}

// shares divides the slots by weight. Those left over by rounding down go first
// to shards that hold more than that already, as each saves a move.
func (m *Map) shares(weights Weights) map[ShardID]int {
	total := 0
	for _, weight := range weights {
		total += weight
	}
	shares, left := map[ShardID]int{}, Slots
	var rounded []ShardID
	for shard, weight := range weights {
		shares[shard] = weight * Slots / total
		left -= shares[shard]
		if weight*Slots%total != 0 {
			rounded = append(rounded, shard)
		}
	}
	excess := func(shard ShardID) int { return len(m.SlotsOf(shard)) - shares[shard] }
	slices.SortFunc(rounded, func(a, b ShardID) int { return cmp.Or(excess(b)-excess(a), cmp.Compare(a, b)) })
	for _, shard := range rounded[:left] {
		shares[shard]++
	}
	return shares
}

// Switched returns the next version, in which the targets have become owners.
func (m *Map) Switched() *Map {
	next := m.Abandoned()
	for slot, target := range m.Targets {
		next.Owners[slot] = cmp.Or(target, m.Owners[slot])
	}
	return next
}

// Abandoned returns the next version, with the same owners and no targets.
func (m *Map) Abandoned() *Map { return &Map{Version: m.Version + 1, Owners: m.Owners} }

// Transfers groups the moving slots by owner and target, in order of their first slot.
func (m *Map) Transfers() []Transfer {
	var transfers []Transfer
	for slot, to := range m.Targets {
		if to == 0 {
			continue
		}
		from := m.Owners[slot]
		i := slices.IndexFunc(transfers, func(t Transfer) bool { return t.From == from && t.To == to })
		if i < 0 {
			i, transfers = len(transfers), append(transfers, Transfer{From: from, To: to})
		}
		transfers[i].Slots = append(transfers[i].Slots, Slot(slot))
	}
	return transfers
}

// SlotsOf lists the slots that a shard owns.
func (m *Map) SlotsOf(shard ShardID) []Slot {
	var slots []Slot
	for slot, owner := range m.Owners {
		if owner == shard {
			slots = append(slots, Slot(slot))
		}
	}
	return slots
}

// Fingerprint is the same for maps with the same owners, whatever their versions and targets.
func (m *Map) Fingerprint() string {
	var owners []byte
	for _, owner := range m.Owners {
		owners = binary.BigEndian.AppendUint32(owners, uint32(owner))
	}
	return fmt.Sprintf("%012x", xxhash.Sum64(owners)>>16)
}

// Moving counts the slots that are moving to a shard, and those that are moving from it.
func (m *Map) Moving(shard ShardID) (incoming, outgoing int) {
	for slot, target := range m.Targets {
		if target == shard {
			incoming++
		} else if target != 0 && m.Owners[slot] == shard {
			outgoing++
		}
	}
	return incoming, outgoing
}
