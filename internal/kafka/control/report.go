package control

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

// ReportInterval is the time between a gateway's reports. A new hot device is
// salted after three of them.
const ReportInterval = 500 * time.Millisecond

// reportLifetime is how long a silent gateway's last report stands in for it.
const reportLifetime = 3 * time.Second

// Report is one message on the reports topic: what a gateway saw in its last
// tick, and what it is doing about it.
type Report struct {
	Gateway  string               `json:"gateway"`
	At       time.Time            `json:"at"`
	Strategy partitioner.Strategy `json:"strategy"`
	Settings salting.Settings     `json:"settings"`
	// Mode is the configured one; [State.Mode] gives the one in force.
	Mode   salting.Mode     `json:"mode"`
	Window hotdetect.Window `json:"window"`
	// Plan holds the planner's choices even if the mode leaves them unapplied.
	// It has no pins: all know those from the rules, and they may be many.
	Plan salting.Plan `json:"plan"`
}

// Validate reports whether the report is safe to use.
func (r Report) Validate() error {
	if r.Plan.Partitions < 1 || len(r.Window.Unsalted) != r.Plan.Partitions {
		return errors.New("its plan and its window disagree on the partitions")
	}
	return errors.Join(r.Strategy.Validate(), r.Settings.Validate(), r.Plan.Validate())
}

// Roster holds the latest report of each live gateway. The zero value is empty.
type Roster struct {
	latest map[string]arrival
}

type arrival struct {
	Report
	at time.Time
}

// Add notes a report that arrived at the given time.
func (r *Roster) Add(report Report, at time.Time) {
	if r.latest == nil {
		r.latest = make(map[string]arrival)
	}
	r.latest[report.Gateway] = arrival{report, at}
}

// Live forgets the gateways that have fallen silent and returns the reports of
// the others. The first has the latest plan, and every gateway agrees on which that is.
func (r *Roster) Live(now time.Time) []Report {
	maps.DeleteFunc(r.latest, func(_ string, a arrival) bool { return now.Sub(a.at) > reportLifetime })
	reports := make([]Report, 0, len(r.latest))
	for _, a := range r.latest {
		reports = append(reports, a.Report)
	}
	slices.SortFunc(reports, func(a, b Report) int {
		return cmp.Or(cmp.Compare(b.Plan.Revision, a.Plan.Revision), strings.Compare(a.Gateway, b.Gateway))
	})
	return reports
}

// Matching returns the reports of the gateways that place devices in the same
// way, in order, and their windows. No others can be summed.
func Matching(reports []Report, placement *partitioner.Placement) (matching []Report, windows []hotdetect.Window) {
	for _, report := range reports {
		if report.Plan.Partitions == placement.Partitions() && report.Strategy.Equal(placement.Strategy()) {
			matching = append(matching, report)
			windows = append(windows, report.Window)
		}
	}
	return matching, windows
}
