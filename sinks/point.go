package sinks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/reading"
)

// A point is a device, a time and a set of tags. Which of a point's values are shown follows from its
// readings and their order alone, so members that see them at different moments cannot disagree.

// version is one reading of a point.
type version struct {
	batch   uint64
	arrival schema.Arrival
	// content is a hash of the names and values, and metrics the column of that name.
	content uint64
	metrics string
	// A row that is stored has a shard and a slot, and otherwise arriving is set.
	shard    shardmap.ShardID
	slot     uint16
	arriving *entry
}

// identity is the same for a reading and its resends.
type identity struct {
	content uint64
	repeat  uint16
}

func (v *version) identity() identity { return identity{v.content, v.arrival.Repeat()} }

func (v *version) names() []string {
	return strings.Split(strings.ReplaceAll(v.metrics, replacedMark, ""), metricSeparator)
}

var replacedMark, metricSeparator = string([]byte{schema.ReplacedMark}), string([]byte{schema.MetricSeparator})

// supersedes reports whether v, which replaces, takes the place of an earlier reading's value of the same
// name. Equal readings that are numbered apart all stay. One that has no number yields to the first that has.
func (v *version) supersedes(earlier *version) bool {
	switch {
	case v.content != earlier.content:
		return true
	case earlier.arrival.Keeps():
		return v.arrival.Repeat() == 0
	}
	return v.identity() == earlier.identity()
}

// hiddenValue is a value that is to be shown no longer.
type hiddenValue struct {
	of     *version
	metric string
	// isResend is set if an equal reading is shown in its place.
	isResend bool
}

// history goes through a point's versions in order of arrival.
type history struct {
	versions []version
	// passed counts the versions so far that are stored or will be, and stored all that are.
	passed, stored map[identity]int
	// shown and replacing give, for each metric, the versions whose value is shown so far and those that replace it.
	shown, replacing map[string][]*version
	hidden           []hiddenValue
}

// expectation is what is known of a point's other readings.
type expectation int

const (
	// expectsNone folds a resend into an earlier copy only, since a correction may lie between it and a later one.
	expectsNone expectation = iota
	// expectsOwed also keeps a resend that replaces, as it may undo a correction that a catch-up will bring.
	expectsOwed
	// expectsAll is for a batch that was stored long ago, and takes any copy for the reason why a reading has no row.
	expectsAll
)

// resolve sets folded on the arriving versions that add nothing, and returns the values that the others
// leave with no place, but for those that are marked already. It reorders the versions.
func resolve(versions []version, view expectation) []hiddenValue {
	if len(versions) == 2 && isPlainResend(&versions[0], &versions[1], view) {
		versions[1].arriving.folded = true
		return nil
	}
	h := history{versions: withoutStoredArrivals(versions), passed: map[identity]int{}, stored: map[identity]int{}}
	if len(h.versions) < 2 {
		return nil
	}
	slices.SortStableFunc(h.versions, byArrival)
	for i := range h.versions {
		h.survey(&h.versions[i])
	}
	for _, v := range h.versions {
		// With no correction, a row is hidden only for an earlier copy, and so is no reason to do without that.
		if v.arriving == nil && (h.replacing != nil || !strings.HasPrefix(v.metrics, replacedMark)) {
			h.stored[v.identity()]++
		}
	}
	for i := range h.versions {
		v := &h.versions[i]
		if v.arrival.Replaces() {
			for _, name := range v.names() {
				h.replacing[name] = h.replacing[name][1:]
			}
		}
		if v.arriving != nil {
			hasCopy := v.isAmong(h.passed) || view == expectsAll && v.isAmong(h.stored)
			if v.arriving.folded = hasCopy && (!v.arrival.Replaces() || view != expectsOwed && h.changesNothing(v)); v.arriving.folded {
				continue
			}
		}
		h.pass(v)
	}
	return slices.DeleteFunc(h.hidden, func(l hiddenValue) bool {
		return strings.Contains(l.of.metrics+metricSeparator, replacedMark+l.metric+metricSeparator)
	})
}

func byArrival(a, b version) int {
	return cmp.Or(cmp.Compare(a.arrival.Order(a.batch), b.arrival.Order(b.batch)), cmp.Compare(a.batch, b.batch))
}

// isPlainResend spares nearly all readings of a repeated import the rest of [resolve].
func isPlainResend(first, second *version, view expectation) bool {
	return first.arriving == nil && second.arriving != nil && first.batch != second.batch && byArrival(*first, *second) < 0 && first.identity() == second.identity() &&
		!second.arrival.Keeps() && (view != expectsOwed && first.arrival.Replaces() || !second.arrival.Replaces())
}

// withoutStoredArrivals leaves out the arriving versions that their own batch has stored, on an earlier
// try or another shard. They are no resends. One may have been stored with another arrival.
func withoutStoredArrivals(versions []version) []version {
	i := slices.IndexFunc(versions, func(v version) bool { return v.arriving != nil })
	isOwn := func(v version) bool { return v.arriving == nil && v.batch == versions[i].batch }
	if i < 0 || !slices.ContainsFunc(versions, isOwn) {
		return versions
	}
	type row struct {
		content uint64
		arrival schema.Arrival
	}
	rows, contents := map[row]bool{}, map[uint64]int{}
	for _, v := range versions {
		if isOwn(v) {
			rows[row{v.content, v.arrival}] = true
			contents[v.content]++
		}
	}
	for _, isExact := range []bool{true, false} {
		versions = slices.DeleteFunc(versions, func(v version) bool {
			isStored := v.arriving != nil && contents[v.content] > 0 && (!isExact || rows[row{v.content, v.arrival}])
			if isStored {
				contents[v.content]--
			}
			return isStored
		})
	}
	return versions
}

func (h *history) survey(v *version) {
	if !v.arrival.Replaces() {
		return
	}
	if h.replacing == nil {
		h.shown, h.replacing = map[string][]*version{}, map[string][]*version{}
	}
	for _, name := range v.names() {
		h.replacing[name] = append(h.replacing[name], v)
	}
}

// isAmong takes equal readings that have no number for the first of their kind.
func (v *version) isAmong(copies map[identity]int) bool {
	return !v.arrival.Keeps() && (copies[v.identity()] > 0 || copies[identity{v.content, reading.KeepRepeat}] > int(v.arrival.Repeat()))
}

// changesNothing reports whether each of v's values is either shown already, with no other beside it, or undone by a later one.
func (h *history) changesNothing(v *version) bool {
	for _, name := range v.names() {
		isShown, unnumbered, others := false, 0, 0
		for _, earlier := range h.shown[name] {
			switch {
			case earlier.content != v.content:
				others++
			case earlier.arrival.Keeps():
				unnumbered++
			case earlier.identity() == v.identity():
				isShown = true
			}
		}
		isShown = isShown || unnumbered > int(v.arrival.Repeat())
		undoes := func(later *version) bool {
			return later.supersedes(v) && !slices.ContainsFunc(h.shown[name], func(earlier *version) bool { return v.supersedes(earlier) && !later.supersedes(earlier) })
		}
		if (!isShown || others > 0) && !slices.ContainsFunc(h.replacing[name], undoes) {
			return false
		}
	}
	return true
}

func (h *history) pass(v *version) {
	// Two members have stored the same reading at once.
	isResend := h.passed[v.identity()] > 0 && !v.arrival.Keeps() && !v.arrival.Replaces()
	if h.passed[v.identity()]++; !isResend && h.shown == nil {
		return
	}
	for _, name := range v.names() {
		if isResend {
			h.hidden = append(h.hidden, hiddenValue{v, name, true})
			continue
		}
		if v.arrival.Replaces() {
			h.shown[name] = slices.DeleteFunc(h.shown[name], func(earlier *version) bool {
				if v.supersedes(earlier) {
					h.hidden = append(h.hidden, hiddenValue{earlier, name, earlier.content == v.content})
				}
				return v.supersedes(earlier)
			})
		}
		h.shown[name] = append(h.shown[name], v)
	}
}
