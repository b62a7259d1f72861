package consumers

import (
	"cmp"
	"maps"
	"slices"
)

// maxDebts keeps a mark within the 4 KiB that brokers allow. With more shards behind, a member waits for them.
const maxDebts = 20

// Debt is the part of a partition that is confirmed, but that one shard may lack.
type Debt struct {
	Shard Shard `json:"shard"`
	// The offsets from Start up to End are in batches with ids from First to Last.
	Start int64   `json:"start"`
	End   int64   `json:"end"`
	First BatchID `json:"first"`
	Last  BatchID `json:"last"`
	// Held is a batch of the partition that the shard has stored, as a rule the one before them.
	Held BatchID `json:"held,omitzero"`
}

// mayCover goes by the id alone, and so also holds for batches of other partitions.
func (d Debt) mayCover(id BatchID) bool { return d.First <= id && id <= d.Last }

func (d Debt) overlaps(r Range) bool { return r.Start < d.End && d.Start < r.End }

// Needed is the first offset that some shard may still need from Kafka.
func (m Mark) Needed() int64 {
	offset := m.Offset
	for _, debt := range m.Owed {
		offset = min(offset, debt.Start)
	}
	return offset
}

func (m Mark) debtTo(shard Shard) int {
	return slices.IndexFunc(m.Owed, func(d Debt) bool { return d.Shard == shard })
}

// owing adds debts for the batch that is pending in before, which is this mark or the one that it confirmed.
func (m Mark) owing(before Mark, shards []Shard) Mark {
	m.Owed = slices.Clone(m.Owed)
	for _, shard := range shards {
		if m.debtTo(shard) < 0 {
			m.Owed = append(m.Owed, Debt{Shard: shard, Start: before.Offset, First: before.Pending.Batch, Held: before.Stored})
		}
		debt := &m.Owed[m.debtTo(shard)]
		debt.End, debt.Last = before.Pending.End, before.Pending.Batch
	}
	return m
}

// owingAgain makes sure that some shards are owed a confirmed batch, whose range in this partition is r, if any of the others still is.
func (m Mark) owingAgain(shards, others []Shard, id BatchID, r Range) Mark {
	if !slices.ContainsFunc(m.Owed, func(d Debt) bool { return slices.Contains(others, d.Shard) && d.overlaps(r) }) {
		return m
	}
	m.Owed = slices.Clone(m.Owed)
	for _, shard := range shards {
		if m.debtTo(shard) < 0 {
			m.Owed = append(m.Owed, Debt{Shard: shard, Start: r.Start, First: id, Held: m.Stored})
		}
		d := &m.Owed[m.debtTo(shard)]
		d.Start, d.End, d.First, d.Last = min(d.Start, r.Start), max(d.End, r.End), min(d.First, id), max(d.Last, id)
	}
	return m
}

// paid is the mark once a shard has stored a batch, whose range in this partition is r, and all before it.
func (m Mark) paid(shard Shard, id BatchID, r Range) Mark {
	i := m.debtTo(shard)
	if i < 0 || !m.Owed[i].overlaps(r) {
		return m
	}
	m.Owed = slices.Clone(m.Owed)
	if debt := &m.Owed[i]; r.End < debt.End {
		debt.Start, debt.First, debt.Held = r.End, id, id
	} else {
		m.Owed = slices.Delete(m.Owed, i, i+1)
	}
	return m
}

// Unfinished is the oldest batch that is pending or owed, or 0.
func (m Mark) Unfinished() BatchID { return cmp.Or(m.oldestDebt(0), m.Pending.Batch) }

// oldestDebt returns the first batch that the mark owes, or another one that is older. 0 stands for none.
func (m Mark) oldestDebt(other BatchID) BatchID {
	for _, debt := range m.Owed {
		other = min(cmp.Or(other, debt.First), debt.First)
	}
	return other
}

// oldestDebt returns the first batch that any of the marks owes, or 0.
func oldestDebt(marks map[int32]Mark) (oldest BatchID) {
	for _, mark := range marks {
		oldest = mark.oldestDebt(oldest)
	}
	return oldest
}

// shardsOwed lists the shards that may lack a batch, by the debts of any partition.
func shardsOwed(marks map[int32]Mark, id BatchID) (shards []Shard) {
	for _, mark := range marks {
		for _, debt := range mark.Owed {
			if debt.mayCover(id) {
				shards = append(shards, debt.Shard)
			}
		}
	}
	slices.Sort(shards)
	return slices.Compact(shards)
}

// isOwed reports whether some shard may lack the batch.
func (i Intent) isOwed(marks map[int32]Mark) bool {
	return slices.ContainsFunc(i.Ranges, func(r Range) bool {
		return slices.ContainsFunc(marks[r.Partition].Owed, func(d Debt) bool { return d.overlaps(r) })
	})
}

// heldBatches lists, for each of the partitions, the last batch that a shard is known to have stored.
func heldBatches(partitions []int32, marks map[int32]Mark, shard Shard) []BatchID {
	set := map[BatchID]struct{}{}
	for _, partition := range partitions {
		mark := marks[partition]
		if i := mark.debtTo(shard); i >= 0 {
			mark.Stored = mark.Owed[i].Held
		}
		if mark.Stored != 0 {
			set[mark.Stored] = struct{}{}
		}
	}
	return slices.Sorted(maps.Keys(set))
}
