package consumers

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// survey is all that a resume learns from the ledger before it changes anything.
type survey struct {
	// cuts are where the logs that lost records were cut, or else where they end.
	cuts     map[int32]int64
	horizons map[int32]BatchID

	covered coverage
	// trimmed are the entries that the cuts changed.
	trimmed []Entry
	// last is each partition's entry that reaches furthest.
	last map[int32]Entry
	// trusted is the start of each partition's last batch up to its horizon, and doubted the lowest start of those beyond it.
	trusted, doubted map[int32]int64
	newest           BatchID
}

func newSurvey(cuts map[int32]int64, horizons map[int32]BatchID) *survey {
	return &survey{cuts: cuts, horizons: horizons, covered: coverage{}, last: map[int32]Entry{}, trusted: map[int32]int64{}, doubted: map[int32]int64{}}
}

// add takes the ledger's entries in order.
func (s *survey) add(entry Entry) {
	entry = s.cover(entry)
	for _, r := range entry.Ranges {
		if entry.Batch <= s.horizons[r.Partition] {
			s.trusted[r.Partition] = max(s.trusted[r.Partition], r.Start)
		} else if lowest, ok := s.doubted[r.Partition]; !ok || r.Start < lowest {
			s.doubted[r.Partition] = r.Start
		}
	}
}

// cover takes a batch that is to count as stored. That of a pending intent says nothing about how far the ledger reaches.
func (s *survey) cover(entry Entry) Entry {
	entry, changed := entry.cutAt(s.cuts)
	if changed {
		s.trimmed = append(s.trimmed, entry)
	}
	for _, r := range entry.Ranges {
		if r.End >= s.covered.reach(r.Partition) {
			s.last[r.Partition] = entry
		}
	}
	s.covered.add(entry.Intent)
	s.newest = max(s.newest, entry.Batch)
	return entry
}

// storedUpTo is the offset from which a partition's rows are in doubt.
func (s *survey) storedUpTo(p Position) int64 {
	from := int64(math.MaxInt64)
	for _, starts := range []map[int32]int64{s.trusted, s.doubted} {
		if start, ok := starts[p.Partition]; ok {
			from = min(from, start)
		}
	}
	if from == math.MaxInt64 {
		from = p.Start
	}
	if p.Mark.Resume.Active {
		// The ledger now shows what that run restored, and not where the damage began.
		from = min(from, p.Mark.Resume.From)
	}
	return max(from, p.Start)
}

// holes returns the offsets of all partitions that no batch covers, split into those from the spans' starts on, and those before.
func (s *survey) holes(spans map[int32]Range) (wanted, passed []hole) {
	for partition := range int32(len(spans)) {
		span := spans[partition]
		holes, _ := s.covered.flaws(partition, span.End)
		for _, h := range holes {
			if r, some := h.within(Range{partition, 0, span.Start}); some {
				passed = append(passed, hole{r, h.after, h.before})
			}
			if r, some := h.within(span); some {
				wanted = append(wanted, hole{r, h.after, h.before})
			}
		}
	}
	return wanted, passed
}

// clockSkew is how far the clock that stamped a record may be ahead of the one that named its batch.
const clockSkew = time.Minute

// conflicts returns those unlisted batches that may hold records which are about
// to be stored. It fails unless they may be deleted, and that provably loses nothing.
func conflicts(unlisted []BatchID, wanted, passed []hole, options ResumeOptions) ([]BatchID, error) {
	inAny := func(holes []hole, id BatchID) bool {
		return slices.ContainsFunc(holes, func(h hole) bool { return h.mayHold(id) })
	}
	unlisted = slices.DeleteFunc(slices.Clone(unlisted), func(id BatchID) bool {
		return !inAny(wanted, id) || options.From == FromTime && id < BatchAt(options.Time.Add(-clockSkew))
	})
	if len(unlisted) == 0 {
		return nil, nil
	}
	later := unlisted[len(unlisted)-1].Time().Add(clockSkew + time.Second).Format(time.RFC3339)
	switch problem := describeUnlisted(unlisted); {
	case !options.DeleteUnlisted:
		return nil, fmt.Errorf("%s. Their records could be stored twice. Restore the table batches from the same moment as the rows, "+
			"or replace the rows with --from earliest --delete-unlisted, or keep them with --from %s", problem, later)
	case slices.ContainsFunc(unlisted, func(id BatchID) bool { return inAny(passed, id) }):
		return nil, fmt.Errorf("%s. Deleting them could lose records that Kafka no longer has, or that are before the chosen point. "+
			"Use --from earliest if Kafka has them all, or keep the rows with --from %s", problem, later)
	}
	return unlisted, nil
}

// wholeIntents returns the intents that all their partitions still carry.
func wholeIntents(topic Topic, marks map[int32]Mark) map[BatchID]Intent {
	intents := map[BatchID]Intent{}
	for _, mark := range marks {
		if _, known := intents[mark.Pending.Batch]; mark.IsPending() && !known {
			if intent, whole := gatherIntent(topic, mark.Pending, marks); whole {
				intents[intent.Batch] = intent
			}
		}
	}
	return intents
}
