package consumers

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// takeover is what a member must do before it reads on in its partitions.
type takeover struct {
	// repairs are the batches that may be stored in part.
	repairs []Intent
	// marks are where each partition stands after the repairs. One that was never read is absent.
	marks map[int32]Mark
}

// planTakeover decides from the commits of all partitions, and from the sink's
// ledger, which must have been read after them.
func planTakeover(topic Topic, owned []int32, marks map[int32]Mark, ledger map[int32]Progress) (takeover, error) {
	plan := takeover{marks: map[int32]Mark{}}
	for _, partition := range owned {
		mark, committed := marks[partition]
		if mark.Resume.Active {
			return plan, errors.New("a resume was begun and has not ended")
		}
		noted, started := ledger[partition]
		if mark.IsPending() {
			mark = plan.resolve(topic, mark, marks, noted)
		}
		switch {
		case started && !mark.isOurs():
			return plan, fmt.Errorf("partition %d is stored up to offset %d, but its commit is missing or was made by another program", partition, noted.End)
		case started && noted.End > mark.Offset:
			return plan, fmt.Errorf("partition %d is stored up to offset %d, but its commit went back to %d", partition, noted.End, mark.Offset)
		case committed:
			plan.marks[partition] = mark
		}
	}
	return plan, nil
}

// resolve settles a mark that is part of an intent.
func (t *takeover) resolve(topic Topic, mark Mark, marks map[int32]Mark, noted Progress) Mark {
	intent, whole := gatherIntent(topic, mark.Pending, marks)
	switch {
	case whole:
		if !slices.ContainsFunc(t.repairs, func(other Intent) bool { return other.Batch == intent.Batch }) {
			t.repairs = append(t.repairs, intent)
		}
		return mark.confirmed()
	case noted.Batch == intent.Batch:
		// Only a whole intent gets into the ledger, and nobody commits over a
		// whole intent before it is stored. So it is the confirmation that tore,
		// and the partitions that it reached say which shards may lack the batch.
		return mark.owing(mark, shardsOwed(marks, intent.Batch)).confirmed()
	default:
		// The intent itself tore, so nobody has written any of it.
		mark.Pending = Pending{}
		return mark
	}
}

// gatherIntent puts an intent together from its shares, and reports whether all are there.
func gatherIntent(topic Topic, share Pending, marks map[int32]Mark) (intent Intent, whole bool) {
	intent = Intent{Topic: topic, Batch: share.Batch, Terms: share.Terms}
	for partition, mark := range marks {
		if mark.Pending.Batch == share.Batch {
			intent.Ranges = append(intent.Ranges, Range{partition, mark.Offset, mark.Pending.End})
		}
	}
	slices.SortFunc(intent.Ranges, byPartition)
	return intent, len(intent.Ranges) == share.Partitions
}

func byPartition(a, b Range) int { return cmp.Compare(a.Partition, b.Partition) }

// ledgerSince says from which batch on the ledger can matter to the owned partitions.
func ledgerSince(owned []int32, marks map[int32]Mark) BatchID {
	since := BatchID(math.MaxUint64)
	for _, partition := range owned {
		since = min(since, max(marks[partition].Stored, marks[partition].Floor))
	}
	return since
}

// canTellTears reports whether the ledgers of the online shards settle every torn commit of the owned partitions.
// A confirmed batch is in the ledger of each shard that is not owed it, so one such shard is enough.
// That holds only for a batch of the present epoch, as the shard may have joined since an earlier one.
func canTellTears(topic Topic, owned []int32, marks map[int32]Mark, online []Shard, epoch Epoch) bool {
	return !slices.ContainsFunc(owned, func(partition int32) bool {
		share := marks[partition].Pending
		if _, whole := gatherIntent(topic, share, marks); share.Batch == 0 || whole {
			return false
		}
		owed := shardsOwed(marks, share.Batch)
		return share.Batch.Epoch() != epoch || !slices.ContainsFunc(online, func(shard Shard) bool { return !slices.Contains(owed, shard) })
	})
}

// newestBatch is an id that a new owner's batches must follow. It looks at all
// partitions: a share of a torn intent may be left on another's, and a new batch
// with the same id would count it among its own.
func newestBatch(marks map[int32]Mark) (newest BatchID) {
	for _, mark := range marks {
		newest = max(newest, mark.Stored, mark.Floor, mark.Pending.Batch)
	}
	return newest
}

// intend returns the marks that confirm all earlier batches and announce the
// given one, if it has any ranges.
func intend(marks map[int32]Mark, intent Intent, epoch Epoch, floor BatchID) map[int32]Mark {
	next := make(map[int32]Mark, len(marks))
	for partition, mark := range marks {
		if mark.IsPending() {
			mark = mark.confirmed()
		}
		mark.Format, mark.TopicID, mark.Epoch = markFormat, intent.Topic.ID, epoch
		mark.Floor = max(mark.Floor, floor)
		next[partition] = mark
	}
	for _, r := range intent.Ranges {
		mark := next[r.Partition]
		mark.Offset = r.Start
		mark.Pending = Pending{Batch: intent.Batch, End: r.End, Partitions: len(intent.Ranges), Terms: intent.Terms}
		next[r.Partition] = mark
	}
	return next
}
