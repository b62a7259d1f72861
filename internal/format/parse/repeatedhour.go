package parse

import (
	"time"

	"github.com/saltline/saltline/reading"
)

// repeatedHour places the local times that occur twice when clocks go back. Time does not turn
// round within a series, so a step against the direction of the file starts the other pass.
type repeatedHour struct {
	onWall   bool // the time at hand was read off a wall clock
	repeated int

	previous   time.Time // the last time outside a repeated hour
	descending bool
	series     map[[2]string]seriesPass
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
	if first.Equal(second) {
		h.previous, h.series = first, nil
		return
	}
	if h.series == nil {
		h.series, h.descending = map[[2]string]seriesPass{}, h.previous.After(second)
	}
	h.repeated++
	key := [2]string{string(r.AppendTags([]byte(r.Device))), string([]byte(r.Values[0].Name))}
	pass, seen := h.series[key]
	// An hourly series shows the same time twice; any other repeat is a copy of its row.
	turned := first.Before(pass.last) != h.descending
	if first.Equal(pass.last) {
		turned = first.Minute() == 0 && first.Second() == 0
	}
	pass = seriesPass{last: first, crossed: pass.crossed || seen && turned}
	h.series[key] = pass
	if r.Time = first; pass.crossed != h.descending {
		r.Time = second
	}
}
