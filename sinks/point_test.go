package sinks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// sent is a reading of one point. Readings with the same content have the same names.
type sent struct {
	content  uint64
	repeat   uint16
	replaces bool
}

func (s sent) names() []string {
	return [][]string{{"a"}, {"a"}, {"a", "b"}, {"a", "b"}, {"b", "c"}}[s.content]
}

type shownValue struct {
	name    string
	content uint64
}

// inTurn is the promise in its plainest form: each reading is taken alone, in order of arrival.
func inTurn(readings []sent) (shown []shownValue) {
	type value struct {
		name string
		of   identity
	}
	var values []value
	seen := map[identity]bool{}
	for _, r := range readings {
		own := identity{r.content, r.repeat}
		if seen[own] && !r.replaces {
			continue
		}
		seen[own] = true
		for _, name := range r.names() {
			values = slices.DeleteFunc(values, func(v value) bool { return r.replaces && v.name == name && (v.of == own || v.of.content != r.content) })
			values = append(values, value{name, own})
		}
	}
	for _, v := range values {
		shown = append(shown, shownValue{v.name, v.of.content})
	}
	return shown
}

// table is the stored rows of one point.
type table []version

// store folds a batch against the rows that it can see, adds the rest, and settles.
func (t *table) store(batch int, readings []sent, visible table, view expectation) (folded int) {
	entries, arriving := make([]entry, len(readings)), []version(nil)
	for i, r := range readings {
		arriving = append(arriving, version{
			batch: uint64(batch+1) << 26, arrival: schema.NewArrival(0, r.repeat, r.replaces).WithSequence(uint64(i)),
			content: r.content, metrics: strings.Join(r.names(), metricSeparator), arriving: &entries[i],
		})
	}
	resolve(slices.Concat(visible, arriving), view)
	for _, v := range arriving {
		if v.arriving.folded {
			folded++
			continue
		}
		v.arriving = nil
		*t = append(*t, v)
	}
	for _, lost := range resolve(slices.Clone(*t), expectsNone) {
		row := &(*t)[slices.IndexFunc(*t, func(v version) bool { return v.batch == lost.of.batch && v.arrival == lost.of.arrival })]
		row.metrics = strings.Replace(row.metrics, lost.metric, replacedMark+lost.metric, 1)
	}
	return folded
}

func (t table) shown() (shown []shownValue) {
	for _, row := range t {
		for name := range strings.SplitSeq(row.metrics, metricSeparator) {
			if !strings.HasPrefix(name, replacedMark) {
				shown = append(shown, shownValue{name, row.content})
			}
		}
	}
	return shown
}

func sorted(values []shownValue) (texts []string) {
	for _, v := range values {
		texts = append(texts, fmt.Sprint(v))
	}
	slices.Sort(texts)
	return texts
}

func TestAPointShowsTheSameHoweverItsReadingsAreBatchedOrRace(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		batches := make([][]sent, 1+random.IntN(5))
		for i := range batches {
			for range 1 + random.IntN(3) {
				batches[i] = append(batches[i], sent{random.Uint64N(5), uint16(random.IntN(4) / 3), random.IntN(2) == 0})
			}
		}
		want := sorted(inTurn(slices.Concat(batches...)))
		var inOrder, racing, late table
		for i, readings := range batches {
			inOrder.store(i, readings, inOrder, expectsNone)
		}
		// The batches land in any order. Racing writers all look before any has stored anything.
		for _, i := range random.Perm(len(batches)) {
			racing.store(i, batches[i], nil, expectsOwed)
			late.store(i, batches[i], late, expectsOwed)
		}
		for how, rows := range map[string]table{"in order": inOrder, "racing": racing, "out of order": late} {
			if got := sorted(rows.shown()); !slices.Equal(got, want) {
				t.Fatalf("seed %d, %s: %v shows %v, want %v", seed, how, batches, got, want)
			}
		}
	}
}

func TestAMessageThatIsSentAgainAddsNoRow(t *testing.T) {
	for _, message := range [][]sent{
		{{0, 0, false}, {0, 1, false}, {1, 0, false}},
		{{0, 0, true}, {0, 1, true}},
		{{2, 0, true}, {1, 0, true}, {4, 0, true}},
	} {
		var rows table
		rows.store(0, message, nil, expectsNone)
		if folded := rows.store(1, message, rows, expectsNone); folded != len(message) {
			t.Errorf("of %v, %d were folded", message, folded)
		}
	}
}
