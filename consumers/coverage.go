package consumers

import (
	"cmp"
	"math"
	"slices"
)

// coverage is which offsets of each partition the ledger's batches span. It
// joins neighbours, so it stays small however long the ledger is.
type coverage map[int32][]run

// run is offsets that batches cover without a break.
type run struct {
	Range
	first, last BatchID
}

// hole is offsets that no batch covers. A partition's ids go up, so a batch that
// held them, and that the ledger has lost, had an id between after and before.
type hole struct {
	Range
	after, before BatchID
}

func (h hole) mayHold(id BatchID) bool { return h.after < id && id < h.before }

func (c coverage) add(intent Intent) {
	for _, r := range intent.Ranges {
		runs := c[r.Partition]
		if last := len(runs) - 1; last >= 0 && runs[last].End == r.Start {
			runs[last].End, runs[last].last = r.End, intent.Batch
		} else {
			c[r.Partition] = append(runs, run{r, intent.Batch, intent.Batch})
		}
	}
}

// reach is the offset after the last that a batch covers.
func (c coverage) reach(partition int32) (end int64) {
	for _, r := range c[partition] {
		end = max(end, r.End)
	}
	return end
}

// flaws returns a partition's holes below end, and the offsets that are covered twice.
func (c coverage) flaws(partition int32, end int64) (holes []hole, overlaps []Range) {
	var (
		next  int64
		after BatchID
	)
	runs := slices.SortedFunc(slices.Values(c[partition]), func(a, b run) int { return cmp.Compare(a.Start, b.Start) })
	for _, r := range runs {
		if upTo := min(r.Start, end); next < upTo {
			holes = append(holes, hole{Range{partition, next, upTo}, after, r.first})
		} else if r.Start < next {
			overlaps = append(overlaps, Range{partition, r.Start, min(r.End, next)})
		}
		if r.End > next {
			next, after = r.End, r.last
		}
	}
	if next < end {
		holes = append(holes, hole{Range{partition, next, end}, after, math.MaxUint64})
	}
	return holes, overlaps
}

// within returns the part of r that lies in span, and whether there is any.
func (r Range) within(span Range) (Range, bool) {
	r.Start, r.End = max(r.Start, span.Start), min(r.End, span.End)
	return r, r.Start < r.End
}

// touches reports whether the batch has an offset in its partition's span.
func (i Intent) touches(spans map[int32]Range) bool {
	return slices.ContainsFunc(i.Ranges, func(r Range) bool {
		_, some := r.within(spans[r.Partition])
		return some
	})
}

// cutAt returns the entry without the offsets that Kafka has lost, given where each log was cut, and whether that changed it.
func (e Entry) cutAt(cuts map[int32]int64) (_ Entry, changed bool) {
	var kept []Range
	for _, r := range e.Ranges {
		if cut, ok := cuts[r.Partition]; ok && cut < r.End {
			r.End, changed = cut, true
		}
		if r.Start < r.End {
			kept = append(kept, r)
		}
	}
	e.Ranges, e.Truncated = kept, e.Truncated || changed
	return e, changed
}
