package query

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// aggregate is a figure that can be worked out for a step. Its name is that of its column.
type aggregate string

const (
	aggCount    aggregate = "count"
	aggMin      aggregate = "min"
	aggMax      aggregate = "max"
	aggAvg      aggregate = "avg"
	aggSum      aggregate = "sum"
	aggFirst    aggregate = "first"
	aggLast     aggregate = "last"
	aggIncrease aggregate = "increase"
	aggRate     aggregate = "rate"
	aggTWA      aggregate = "twa"
	aggIntegral aggregate = "integral"
)

// Aggregates lists every figure that a step can have.
const Aggregates = "count,min,max,avg,sum,first,last,increase,rate,twa,integral"

func parseAggregates(list string) (chosen []aggregate, err error) {
	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)
		if !slices.Contains(strings.Split(Aggregates, ","), name) || slices.Contains(chosen, aggregate(name)) {
			return nil, badRequest("agg: %.40q is unknown or repeated: choose from %s", name, Aggregates)
		}
		chosen = append(chosen, aggregate(name))
	}
	return chosen, nil
}

// spansSteps reports whether the figure is about the time between readings, which may cross the edges of steps.
func (a aggregate) spansSteps() bool {
	return a == aggIncrease || a == aggRate || a == aggTWA || a == aggIntegral
}

func (a aggregate) needsRaw() bool { return a.spansSteps() || a == aggFirst || a == aggLast }

// Fill says what a step with no numbers has for min, max, avg, first and last.
type Fill string

// The ways to fill.
const (
	FillNull Fill = "null"
	// FillPrevious repeats the figure of the last step that had one.
	FillPrevious Fill = "previous"
	// FillLinear draws a line between the figures of the steps on either side.
	FillLinear Fill = "linear"
)

// The readings outside a request's range are summed up as these two steps.
const (
	stepBefore = math.MinInt64
	stepAfter  = math.MaxInt64
)

// point is a number and its time.
type point struct {
	at    int64
	value float64
}

// summary is what ClickHouse works out from the readings of one series in one step.
type summary struct {
	step           int64
	count, numbers uint64
	min, max, sum  float64
	first, last    point
	// increase and integral cover the time from first to last.
	increase, integral float64
}

// level returns one of the figures that [Fill] applies to. Outside the range, that is the nearest reading's value.
func (s summary) level(a aggregate) float64 {
	switch {
	case s.step == stepBefore:
		return s.last.value
	case s.step == stepAfter || a == aggFirst:
		return s.first.value
	case a == aggMin:
		return s.min
	case a == aggMax:
		return s.max
	case a == aggAvg:
		return s.sum / float64(s.numbers)
	}
	return s.last.value
}

// series is the summaries of one series, in order of step. From them it works out
// what needs the neighbouring steps. A figure that does not exist is NaN.
type series struct {
	*plan
	metric string
	hash   uint64
	tags   map[string]string
	// numeric are the summaries that have numbers, and textual the others.
	numeric, textual []summary
}

func (s *series) add(step summary) {
	if step.numbers > 0 {
		s.numeric = append(s.numeric, step)
	} else {
		s.textual = append(s.textual, step)
	}
}

func search(summaries []summary, step int64) (place int, found bool) {
	return slices.BinarySearchFunc(summaries, step, func(s summary, step int64) int { return cmp.Compare(s.step, step) })
}

// nextRow returns the first step from this one on that has a row, or stepAfter.
func (s *series) nextRow(step int64) int64 {
	next := int64(stepAfter)
	for _, summaries := range [][]summary{s.numeric, s.textual} {
		if place, _ := search(summaries, step); place < len(summaries) {
			next = min(next, summaries[place].step)
		}
	}
	if first, last := s.unbroken(); max(first, step) <= last {
		next = min(next, max(first, step))
	}
	return next
}

// unbroken returns the run of steps that have a row even with no readings. It may be empty.
func (s *series) unbroken() (first, last int64) {
	first, last = s.grid.index(s.Start), s.grid.index(s.End-1)
	// A series whose readings are all on one side of the range is not in it, unless an earlier one is to be repeated.
	oldest, newest := int64(stepAfter), int64(stepBefore)
	if n := len(s.numeric); n > 0 {
		oldest, newest = s.numeric[0].step, s.numeric[n-1].step
	}
	present := len(s.textual) > 0 || oldest != stepAfter && (newest != stepBefore || s.Fill == FillPrevious)
	switch {
	case s.Fill != "" && present:
		return first, min(last, max(newest, s.grid.index(s.Now)))
	case slices.ContainsFunc(s.aggregates, aggregate.spansSteps):
		// Time passes between two readings, so the steps between them have figures. Totals would be short without them.
		return max(first, oldest), min(last, newest)
	}
	return stepAfter, stepBefore
}

// neighbourhood is a step's summary and the nearest ones with numbers on either side. Each may be nil.
type neighbourhood struct{ previous, own, next *summary }

func (s *series) around(step int64) (n neighbourhood) {
	place, found := search(s.numeric, step)
	if place > 0 {
		n.previous = &s.numeric[place-1]
	}
	if found {
		n.own = &s.numeric[place]
		place++
	}
	if place < len(s.numeric) {
		n.next = &s.numeric[place]
	}
	return n
}

// figures returns the plan's aggregates for one step.
func (s *series) figures(step int64) []float64 {
	n := s.around(step)
	var spans totals
	if slices.ContainsFunc(s.aggregates, aggregate.spansSteps) {
		spans = n.totals(max(s.grid.start(step), s.Start), min(s.grid.start(step+1), s.End), s.Now, s.Fill == FillPrevious)
	}
	figures := make([]float64, len(s.aggregates))
	for i, a := range s.aggregates {
		switch {
		case a == aggCount && n.own != nil:
			figures[i] = float64(n.own.count)
		case a == aggCount:
			if place, found := search(s.textual, step); found {
				figures[i] = float64(s.textual[place].count)
			}
		case a.spansSteps():
			figures[i] = spans.figure(a)
		case a == aggSum && n.own != nil:
			figures[i] = n.own.sum
		case a == aggSum:
			figures[i] = math.NaN() // Filling it would make up an amount.
		case n.own != nil:
			figures[i] = n.own.level(a)
		default:
			figures[i] = s.filled(a, step, n)
		}
	}
	return figures
}

func (s *series) filled(a aggregate, step int64, n neighbourhood) float64 {
	switch {
	case s.Fill == FillPrevious && n.previous != nil:
		return n.previous.level(a)
	case s.Fill != FillLinear || n.previous == nil || n.next == nil:
		return math.NaN()
	}
	from, to := n.previous.step, n.next.step
	if from == stepBefore {
		from = min(s.grid.index(n.previous.last.at), s.grid.index(s.Start)-1)
	}
	if to == stepAfter {
		to = max(s.grid.index(n.next.first.at), s.grid.index(s.End-1)+1)
	}
	return n.previous.level(a) + (n.next.level(a)-n.previous.level(a))*float64(step-from)/float64(to-from)
}

// totals are a step's increase and integral, each with the nanoseconds of the step that it is known for.
type totals struct {
	increase, integral float64
	counted, held      int64
}

// totals adds to a step's own figures its share of the gaps that cross its edges, from and to.
// The series' newest value holds to the end of its step, or until now. With carry, it holds in later steps too.
func (n neighbourhood) totals(from, to, now int64, carry bool) (t totals) {
	gap := func(a, b point) {
		overlap := min(b.at, to) - max(a.at, from)
		if overlap <= 0 {
			return
		}
		increase := b.value - a.value
		if increase < 0 { // The counter was reset.
			increase = b.value
		}
		t.increase += increase * (float64(overlap) / float64(b.at-a.at))
		t.integral += a.value * seconds(overlap)
		t.counted, t.held = t.counted+overlap, t.held+overlap
	}
	newest := n.previous
	if n.own != nil {
		inside := n.own.last.at - n.own.first.at
		t = totals{n.own.increase, n.own.integral, inside, inside}
		if n.previous != nil {
			gap(n.previous.last, n.own.first)
		}
		newest = n.own
	}
	switch {
	case newest == nil:
	case n.next != nil:
		gap(newest.last, n.next.first)
	case n.own != nil || carry:
		rest := max(0, min(to, now)-max(newest.last.at, from))
		t.integral, t.held = t.integral+newest.last.value*seconds(rest), t.held+rest
	}
	return t
}

func (t totals) figure(a aggregate) float64 {
	total, span := t.integral, t.held
	if a == aggIncrease || a == aggRate {
		total, span = t.increase, t.counted
	}
	switch {
	case span == 0 && total == 0:
		return math.NaN()
	case a == aggRate || a == aggTWA:
		return total / seconds(span)
	}
	return total
}

func seconds(nanoseconds int64) float64 { return float64(nanoseconds) / float64(second) }
