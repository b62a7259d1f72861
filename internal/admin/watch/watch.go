// Package watch finds the devices that have fallen silent or passed a limit.
//
// It keeps nothing between checks, so any console or command gives the same answer. The latest
// value of each series picks the candidates, and only their readings are looked at more closely.
// A reading dated in the future is left out until its time comes.
package watch

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/query"
)

// Result is who one watch lists.
type Result struct {
	Name string `json:"name"`
	// Condition is the watch in words.
	Condition string `json:"condition"`
	// Silence tells a watch for silence from one for a limit.
	Silence bool `json:"silence"`
	// Devices counts the devices in Affected, where one may have several series.
	Devices  int        `json:"devices"`
	Affected []Affected `json:"affected"`
	// Error says why the watch could not be checked.
	Error string `json:"error,omitempty"`
}

// Affected is a silent device, or a series that is past its limit.
type Affected struct {
	Device string `json:"device"`
	// Tags are the series' tags, as in phase=a.
	Tags []string `json:"tags,omitempty"`
	// Last is the time of the last reading, or zero if there is none. Value is that reading's, in a watch for a limit.
	Last  time.Time `json:"last,omitzero"`
	Value *float64  `json:"value,omitempty"`
}

// Checker checks watches. It needs only the right to SELECT.
type Checker struct {
	Conn     driver.Conn
	Database string // A plain identifier.
	Budget   config.Query
}

// Check returns a result for each watch, with the affected in order of id.
func (c Checker) Check(ctx context.Context, watches []config.Watch, now time.Time) []Result {
	results := make([]Result, len(watches))
	for i, w := range watches {
		results[i] = check{c, w, now, now.Add(query.ClockSkew)}.run(ctx)
	}
	return results
}

// check is one watch at one moment. present is the last time that is not the future.
type check struct {
	Checker
	config.Watch
	now, present time.Time
}

func (c check) run(ctx context.Context) Result {
	ctx, cancel := context.WithTimeout(ctx, c.Budget.Timeout)
	defer cancel()
	r := Result{Name: c.Name, Condition: describe(c.Watch), Silence: c.Silent > 0, Affected: []Affected{}}
	find := c.pastLimit
	if r.Silence {
		find = c.silent
	}
	found, err := find(ctx)
	if err != nil {
		r.Error = schema.Explain(c.Database, err).Error()
		return r
	}
	slices.SortFunc(found, func(a, b Affected) int {
		return cmp.Or(cmp.Compare(a.Device, b.Device), slices.Compare(a.Tags, b.Tags))
	})
	for _, a := range found {
		if c.Forget > 0 && !a.Last.IsZero() && c.now.Sub(a.Last) > c.Forget {
			continue
		}
		if len(r.Affected) == 0 || r.Affected[len(r.Affected)-1].Device != a.Device {
			r.Devices++
		}
		r.Affected = append(r.Affected, a)
	}
	return r
}

func describe(w config.Watch) string {
	subject := "any device"
	if w.Device != "" || w.Prefix != "" {
		subject = cmp.Or(w.Device, w.Prefix+"*")
	}
	if w.Metric != "" {
		subject = w.Metric + " of " + subject
	}
	if w.Silent > 0 {
		return fmt.Sprintf("%s silent for %s", subject, brief(w.Silent))
	}
	var limits []string
	if w.Below != "" {
		limits = append(limits, "below "+w.Below)
	}
	if w.Above != "" {
		limits = append(limits, "above "+w.Above)
	}
	text := subject + " " + strings.Join(limits, " or ")
	if w.For > 0 {
		text += " for " + brief(w.For)
	}
	return text
}

var zeroUnits = regexp.MustCompile(`([hm])(0m)?0s$`)

// brief writes 10m for 10m0s.
func brief(d time.Duration) string { return zeroUnits.ReplaceAllString(config.FormatDuration(d), "$1") }
