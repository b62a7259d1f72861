// Package query reads what is stored about devices, a page at a time: their
// series, their latest values, and the lists of devices and metrics.
package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Static binaries run where no zone database is installed.

	"github.com/saltline/saltline/internal/app/config"
)

// Kind is what a [Request] asks for.
type Kind string

// The kinds of request.
const (
	// Series is devices' values over time, each as it was stored or summed up in steps.
	Series Kind = "series"
	// Latest is the last value of each series, by the device's own time.
	Latest Kind = "latest"
	// Metrics is the names of some devices' metrics, or of the whole fleet's.
	Metrics Kind = "metrics"
	// Devices is the devices that have readings or were imported.
	Devices Kind = "devices"
)

const (
	// MaxRows is the most rows that a request may ask for in a page.
	MaxRows = 10_000
	// bulkSteps is the size of a page of steps if the request sets none. It is
	// large because each page aggregates the rest of the range again.
	bulkSteps = 100_000
	// maxSteps bounds the steps that are held in memory for one device. A year by the minute fits.
	maxSteps = 1_000_000
	// maxDevices bounds the devices of one request, whose ids travel with each statement.
	maxDevices = 10_000
	// maxWideMetrics bounds the metrics of a wide result, whose names travel in its cursor.
	maxWideMetrics = 500
)

// ClockSkew is how far ahead of this machine's clock a reading may be dated and still count as of the present.
const ClockSkew = time.Minute

const defaultSpan = time.Hour

// Bounds are cut to these whole hours, which ClickHouse's Date and DateTime can hold. Past them, some versions skip the wrong partitions.
var (
	earliest = time.Date(1970, 1, 1, 0, 0, 0, 0, time.UTC)
	farthest = time.Date(2106, 1, 1, 0, 0, 0, 0, time.UTC)
)

// ErrRequest is wrapped by every error that only another request can mend.
var ErrRequest = errors.New("bad request")

// Request is a question as its user wrote it. Times stay text until it is run,
// so that everyone who asks for the last hour has an equal Request.
type Request struct {
	Kind Kind
	// Device, MoreDevices and the devices of Site are asked about together.
	Device      string
	MoreDevices []string
	Site        string
	// Within hides every other device, whatever else the request says.
	Within Scope
	// Metric narrows Series and Latest to one metric.
	Metric string
	// Search narrows Devices to those whose id, name or site contain each of its words, whatever the case and accents.
	Search string
	// From is included and To is not. Each is a time, "now", or a span before now, such
	// as "-1h". Without To there is no end. Without From, the series starts an hour before To or now.
	From, To string
	// Timezone, such as "Europe/Berlin", is that of the steps, of dates in From and To, and of the rows' times. The default is UTC.
	Timezone string
	// Step, such as "1m", "1d" or "1mo", sums up a series in intervals.
	Step string
	// Aggregates is a list such as "min,max" of what to work out for each step.
	Aggregates string
	// Fill gives rows to the steps that have no readings.
	Fill Fill
	// Wide gives each metric of a Series a column, rather than rows.
	Wide bool
	// Limit is the most rows in the page, or 0 for as many as is efficient.
	Limit int
	// Cursor is the Next of the page before, or "" for the first page.
	Cursor string
}

// Scope is the devices that a reader may see: one, those with a prefix, or with neither all.
type Scope struct{ Device, Prefix string }

func (s Scope) hides(device string) bool {
	return s.Device != "" && device != s.Device || !strings.HasPrefix(device, s.Prefix)
}

// Named returns the devices that the request names by their ids.
func (r Request) Named() []string {
	return slices.DeleteFunc(append([]string{r.Device}, r.MoreDevices...), func(id string) bool { return id == "" })
}

// namesDevices is false for a list of the whole fleet's devices or metrics.
func (r Request) namesDevices() bool { return r.Site != "" || len(r.Named()) > 0 }

// plan is a request that was checked and had its times fixed.
type plan struct {
	Request
	cursor
	zone       *time.Location
	grid       grid
	aggregates []aggregate
}

func badRequest(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRequest, fmt.Sprintf(format, args...))
}

// Validate returns an error that wraps [ErrRequest] if the request cannot be run.
func (r Request) Validate() error {
	_, err := r.plan(time.Now())
	return err
}

func (r Request) plan(now time.Time) (p plan, err error) {
	switch {
	case !r.namesDevices() && (r.Kind == Series || r.Kind == Latest):
		return plan{}, badRequest("name a device or a site")
	case len(r.Named()) > maxDevices:
		return plan{}, badRequest("name at most %d devices", maxDevices)
	case r.Limit < 0 || r.Limit > MaxRows:
		return plan{}, badRequest("limit must be from 1 to %d", MaxRows)
	case r.Step == "" && (r.Aggregates != "" || r.Fill != ""):
		return plan{}, badRequest("agg and fill need a step, such as 1h or 1d")
	case !slices.Contains([]Fill{"", FillNull, FillPrevious, FillLinear}, r.Fill):
		return plan{}, badRequest("fill: %.40q is not previous, linear or null", r.Fill)
	}
	p.Request = r
	if p.zone, err = time.LoadLocation(r.Timezone); err != nil || r.Timezone == "Local" {
		return plan{}, badRequest("timezone: %.40q is not a name such as Europe/Berlin or Asia/Kolkata", r.Timezone)
	}
	if r.Cursor != "" {
		p.cursor, err = parseCursor(r.Cursor, r)
	} else {
		p.cursor, err = r.firstCursor(now, p.zone)
	}
	if err != nil || r.Step == "" {
		p.Limit = cmp.Or(r.Limit, MaxRows)
		return p, err
	}
	p.Limit = cmp.Or(r.Limit, bulkSteps)
	return p, p.planSteps()
}

func (p *plan) planSteps() (err error) {
	if p.grid, err = parseGrid(p.Step, p.zone, p.Start); err != nil {
		return err
	}
	if p.Fill != "" && p.grid.index(min(p.End, p.Now))-p.grid.index(p.Start) > maxSteps {
		return badRequest("fill would make over %d steps for each series: give a later from, or a longer step", maxSteps)
	}
	usual := "count,min,max,avg"
	if p.Wide {
		usual = "avg"
	}
	p.aggregates, err = parseAggregates(cmp.Or(p.Aggregates, usual))
	return err
}

// firstCursor fixes the request's bounds.
func (r Request) firstCursor(now time.Time, zone *time.Location) (cursor, error) {
	end, err := config.ParseMomentIn(cmp.Or(r.To, "now"), now, zone)
	if err != nil {
		return cursor{}, badRequest("to: %v", err)
	}
	start := end.Add(-defaultSpan)
	if r.From != "" {
		if start, err = config.ParseMomentIn(r.From, now, zone); err != nil {
			return cursor{}, badRequest("from: %v", err)
		}
	}
	if r.To == "" {
		end = farthest // A device's clock may be ahead of ours.
	} else if !start.Before(end) {
		return cursor{}, badRequest("from (%s) must be before to (%s)", formatTime(start.In(zone)), formatTime(end.In(zone)))
	}
	return cursor{Subject: r.subject(), Start: nanoseconds(start), End: nanoseconds(end), Now: now.UnixNano()}, nil
}

func nanoseconds(t time.Time) int64 {
	switch {
	case t.Before(earliest):
		t = earliest
	case t.After(farthest):
		t = farthest
	}
	return t.UnixNano()
}

func formatTime(t time.Time) string { return t.Format(time.RFC3339Nano) }
