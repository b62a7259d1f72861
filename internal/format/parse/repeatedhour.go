package parse

import (
	"bytes"
	"time"

	"github.com/saltline/saltline/reading"
)

// repeatedHour places the local times that occur twice when clocks go back. Time does not turn
// round within a series, so a step against the direction of the file starts the other pass.
// In a file that is sorted by local time, the two passes of each time follow one another.
type repeatedHour struct {
	onWall   bool // the time at hand was read off a wall clock
	repeated int

	previous   time.Time // the last time outside a repeated hour
	descending bool
	series     map[string]seriesPass

	key, previousKey []byte // name the series of the row at hand, and of the one before
	hasCopies        bool   // a series had one time twice outside a repeated hour, so that is no sign of two passes
}

type seriesPass struct {
	last    time.Time // as of the first pass
	crossed bool
}

// passes returns both instants at which clocks showed what they did at t. Mostly they are one.
func passes(t time.Time) (first, second time.Time) {
	_, offset := t.Zone()
	start, end := t.ZoneBounds()
	if !start.IsZero() {
		_, before := start.Add(-time.Second).Zone()
		if earlier := t.Add(time.Duration(offset-before) * time.Second); earlier.Before(start) {
			return earlier, t
		}
	}
	if !end.IsZero() {
		_, after := end.Zone()
		if later := t.Add(time.Duration(offset-after) * time.Second); !later.Before(end) {
			return t, later
		}
	}
	return t, t
}

// place moves the time of a finished reading to the right pass.
func (h *repeatedHour) place(r *reading.Reading) {
	if !h.onWall || r.Time.Location() == time.UTC || len(r.Values) == 0 {
		return
	}
	first, second := passes(r.Time)
	h.key, h.previousKey = append(r.AppendTags(append(h.previousKey[:0], r.Device...)), r.Values[0].Name...), h.key
	if first.Equal(second) {
		h.hasCopies = h.hasCopies || first.Equal(h.previous) && bytes.Equal(h.key, h.previousKey)
		h.previous, h.series = first, nil
		return
	}
	if h.series == nil {
		h.series, h.descending = map[string]seriesPass{}, h.previous.After(second)
	}
	h.repeated++
	pass, seen := h.series[string(h.key)]
	again := first.Equal(pass.last)
	pass = seriesPass{last: first, crossed: pass.crossed || seen && !again && first.Before(pass.last) != h.descending}
	h.series[string(h.key)] = pass
	if r.Time = first; (pass.crossed || again && !h.hasCopies) != h.descending {
		r.Time = second
	}
}
