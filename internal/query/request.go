// Package query reads what is stored about devices, a page at a time: their
// series, their latest values, and the lists of devices and metrics.
package query

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/saltline/saltline/internal/app/config"
)

// Kind is what a [Request] asks for.
type Kind string

// The kinds of request.
const (
	// Series is a device's values over time, each as it was stored or summed up in steps.
	Series Kind = "series"
	// Latest is the last value of each of a device's series, by the device's own time.
	Latest Kind = "latest"
	// Metrics is the names of a device's metrics, or of the whole fleet's.
	Metrics Kind = "metrics"
	// Devices is the devices that have readings or were imported.
	Devices Kind = "devices"
)

// MaxRows is the most rows in a page.
const MaxRows = 10_000

// ClockSkew is how far ahead of this machine's clock a reading may be dated and still count as of the present.
const ClockSkew = time.Minute

const defaultSpan = time.Hour

// ErrRequest is wrapped by every error that the request itself is to blame for.
var ErrRequest = errors.New("bad request")

// Request is a question as its user wrote it. Times stay text until it is run,
// so that everyone who asks for the last hour has an equal Request.
type Request struct {
	Kind   Kind
	Device string
	// Metric narrows Series and Latest to one metric.
	Metric string
	// Search narrows Devices to those whose id, name or site contain each of its words, whatever the case and accents.
	Search string
	// From is included and To is not. Each is a time, "now", or a span before now, such
	// as "-1h". Without To there is no end. Without From, the series starts an hour before To or now.
	From, To string
	// Step, such as "1m", sums up a series in intervals that count from 1970 in UTC.
	Step string
	// Limit is the most rows in the page, or 0 for [MaxRows].
	Limit int
	// Cursor is the Next of the page before, or "" for the first page.
	Cursor string
}

// plan is a request that was checked and had its times fixed.
type plan struct {
	Request
	step time.Duration
	cursor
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
	case r.Device == "" && (r.Kind == Series || r.Kind == Latest):
		return plan{}, badRequest("name a device")
	case r.Limit < 0 || r.Limit > MaxRows:
		return plan{}, badRequest("limit must be from 1 to %d", MaxRows)
	}
	p.Request, p.Limit = r, cmp.Or(r.Limit, MaxRows)
	if r.Step != "" {
		if p.step, err = config.ParseDuration(r.Step); err != nil || p.step < time.Millisecond {
			return plan{}, badRequest("step: %.40q is not a duration of at least 1ms, such as 10s, 1m or 1d", r.Step)
		}
	}
	if r.Cursor != "" {
		p.cursor, err = parseCursor(r.Cursor, r.subject())
		return p, err
	}
	p.Start, p.End, err = r.span(now)
	return p, err
}

// span returns the request's bounds in Unix nanoseconds.
func (r Request) span(now time.Time) (from, to int64, err error) {
	end, err := config.ParseMoment(cmp.Or(r.To, "now"), now)
	if err != nil {
		return 0, 0, badRequest("to: %v", err)
	}
	start := end.Add(-defaultSpan)
	if r.From != "" {
		if start, err = config.ParseMoment(r.From, now); err != nil {
			return 0, 0, badRequest("from: %v", err)
		}
	}
	if r.To == "" {
		// A device's clock may be ahead of ours.
		return nanoseconds(start), math.MaxInt64, nil
	}
	if !start.Before(end) {
		return 0, 0, badRequest("from (%s) must be before to (%s)", formatTime(start), formatTime(end))
	}
	return nanoseconds(start), nanoseconds(end), nil
}

// nanoseconds is UnixNano, but stops at the ends of its range rather than wrapping around.
func nanoseconds(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
