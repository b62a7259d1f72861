package balance

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

// hottestDevices is how many devices a view lists for their rate alone.
const hottestDevices = 50

// View is the load of a topic at one moment. Rates are in values a second,
// and an imbalance is the busiest partition's rate divided by the mean.
type View struct {
	Topic      string       `json:"topic"`
	At         time.Time    `json:"at"`
	Strategy   string       `json:"strategy"`
	Mode       salting.Mode `json:"mode"`
	ModeReason string       `json:"mode_reason"`
	Gateways   []string     `json:"gateways"`

	Rate              float64 `json:"rate"`
	Imbalance         float64 `json:"imbalance"`
	UnsaltedImbalance float64 `json:"unsalted_imbalance"`
	// Devices holds the hottest devices and all that have salts or a rule, hottest first.
	Devices    []Device    `json:"devices"`
	Partitions []Partition `json:"partitions"`
	Warnings   []string    `json:"warnings,omitempty"`

	topicID    [16]byte
	configured salting.Mode
	placement  *partitioner.Placement
	settings   salting.Settings
	rates      hotdetect.Rates
	plan       salting.Plan
	state      control.State
}

// State says what is done with a device.
type State string

// The states.
const (
	StateUnsalted    State = "unsalted"
	StateAuto        State = "auto"
	StateRecommended State = "recommended"
	StatePinned      State = "pinned"
	StateNever       State = "never"
)

// Device is one row of a [View].
type Device struct {
	ID    string  `json:"device"`
	Rate  float64 `json:"rate"`
	Share float64 `json:"share"`
	Home  int     `json:"home"`
	State State   `json:"state"`
	// Buckets is the number of partitions that its readings go to.
	Buckets int `json:"buckets"`
	// Salts are the ones in use or, in StateRecommended, the ones proposed.
	Salts  []salting.Share `json:"salts"`
	Reason string          `json:"reason"`
	// Partitions are those that its readings go to, in ascending order.
	Partitions []int `json:"partitions"`
	// Rule is the pin or never in force, if any.
	Rule *control.Change `json:"rule,omitempty"`
}

// Partition is one row of a [View].
type Partition struct {
	ID           int     `json:"partition"`
	Rate         float64 `json:"rate"`
	UnsaltedRate float64 `json:"unsalted_rate"`
	// Lag is the records that ingest has yet to store, or nil if that is unknown.
	Lag *int64 `json:"lag"`
}

func newView(cfg config.Config, info topic.Info, state control.State, reports []control.Report, now time.Time) View {
	v := View{
		Topic: cfg.Kafka.Topic, At: now.UTC(), Gateways: []string{}, Devices: []Device{},
		topicID: info.ID, configured: salting.Mode(cfg.Salting.Mode), state: state,
		settings: cfg.Salting.Planner(), plan: salting.Plan{Partitions: info.Partitions},
	}
	// The gateways' own word on their settings is better than this command's file.
	strategy := cfg.Salting.Placement()
	if len(reports) > 0 {
		strategy = reports[len(reports)-1].Strategy
	}
	v.placement, v.Strategy = strategy.Place(info.Partitions), strategy.String()
	v.replay(reports, now)
	v.Mode, v.ModeReason = state.Mode(v.configured, info.ID)

	v.Rate = math.Round(v.rates.Total)
	v.Imbalance, v.UnsaltedImbalance = imbalance(v.rates.Actual), imbalance(v.rates.Unsalted)
	for id := range info.Partitions {
		v.Partitions = append(v.Partitions, Partition{ID: id, Rate: math.Round(v.rates.Actual[id]), UnsaltedRate: math.Round(v.rates.Unsalted[id])})
	}
	v.listDevices()
	return v
}

// replay runs the reports through a tracker, tick by tick, as a gateway does.
func (v *View) replay(reports []control.Report, now time.Time) {
	// A gateway that has stopped is left out altogether, or its last report would linger.
	const patience = 6 * control.ReportInterval
	last := make(map[string]time.Time)
	for _, report := range reports {
		last[report.Gateway] = report.At
	}
	reports = slices.DeleteFunc(slices.Clone(reports), func(r control.Report) bool { return now.Sub(last[r.Gateway]) > patience })
	slices.SortStableFunc(reports, func(a, b control.Report) int { return a.At.Compare(b.At) })

	tracker := hotdetect.NewTracker(v.placement.Partitions(), v.placement.Home)
	var roster control.Roster
	var live, matching []control.Report
	var windows []hotdetect.Window
	v.rates = hotdetect.Rates{Unsalted: make([]float64, v.plan.Partitions), Actual: make([]float64, v.plan.Partitions)}
	for i, report := range reports {
		tick := report.At.Truncate(control.ReportInterval)
		roster.Add(report, tick)
		if i+1 == len(reports) || !reports[i+1].At.Truncate(control.ReportInterval).Equal(tick) {
			live = roster.Live(tick)
			matching, windows = control.Matching(live, v.placement)
			v.rates = tracker.Observe(control.ReportInterval, windows...)
		}
	}
	for _, report := range live {
		v.Gateways = append(v.Gateways, report.Gateway)
		if !report.Strategy.Equal(v.placement.Strategy()) {
			v.Warnings = append(v.Warnings, fmt.Sprintf("gateway %s is left out, as its strategy (%s) differs: give all gateways the same salting.strategy", report.Gateway, report.Strategy))
		}
	}
	slices.Sort(v.Gateways)
	if len(matching) > 0 {
		v.plan, v.settings, v.configured = matching[0].Plan, matching[0].Settings, matching[0].Mode
	}
}

func imbalance(loads []float64) float64 { return math.Round(hotdetect.Imbalance(loads)*1000) / 1000 }

func (v *View) listDevices() {
	planned := make(map[string]salting.Assignment)
	for _, assignment := range v.plan.Devices {
		planned[assignment.Device] = assignment
	}
	rules, hottest := v.state.Rules(v.At), len(v.rates.Hottest(hottestDevices))
	listed := make(map[string]bool)
	list := func(id string, rate float64) {
		if !listed[id] {
			listed[id] = true
			v.Devices = append(v.Devices, v.describe(id, rate, planned[id]))
		}
	}
	for rank, device := range v.rates.Devices {
		if _, ruled := rules[device.ID]; ruled || rank < hottest || planned[device.ID].Shares != nil {
			list(device.ID, device.Rate)
		}
	}
	for _, assignment := range v.plan.Devices {
		list(assignment.Device, 0)
	}
	for _, rule := range inForce(v.state, v.At) {
		list(rule.Device, 0)
	}
}

func (v *View) describe(id string, rate float64, planned salting.Assignment) Device {
	d := Device{ID: id, Rate: math.Round(rate), Home: v.placement.Home(id), State: StateUnsalted, Buckets: 1, Salts: []salting.Share{}}
	var homeLoad float64 // relative to the mean
	if v.rates.Total > 0 {
		d.Share = math.Round(rate/v.rates.Total*1e5) / 1e5
		homeLoad = v.rates.Unsalted[d.Home] / v.rates.Total / v.placement.FairShare(d.Home)
	}
	rule, ruled := v.state.Devices[id]
	switch {
	case ruled && rule.Rule().InForce(v.At):
		d.State, d.Reason, d.Rule = StateNever, "rule by "+rule.By, &rule
		if rule.Why != "" {
			d.Reason += ": " + rule.Why
		}
		if rule.Action == control.ActionPin {
			d.State, d.Salts = StatePinned, rule.Rule().Shares(v.placement.Partitions())
			d.Buckets = len(d.Salts)
		}
	case planned.Shares != nil:
		d.State, d.Salts = StateRecommended, planned.Shares
		if v.Mode == salting.ModeAuto {
			d.State, d.Buckets = StateAuto, len(d.Salts)
		}
		d.Reason = fmt.Sprintf("without salt, partition %d would carry %.2fx the mean", d.Home, homeLoad)
		if planned.Cooling {
			d.Reason = fmt.Sprintf("no longer needed; released within %s", v.settings.Hold)
		}
	default:
		d.Reason = v.whyUnsalted(d.Home)
	}
	d.Partitions = []int{d.Home}
	if d.State == StatePinned || d.State == StateAuto {
		d.Partitions = nil
		for _, share := range d.Salts {
			d.Partitions = append(d.Partitions, v.placement.Partition(d.Home, share.Salt))
		}
		slices.Sort(d.Partitions)
	}
	return d
}

func (v *View) whyUnsalted(home int) string {
	load := v.rates.Actual[home]
	switch {
	case v.Mode != salting.ModeAuto && len(v.plan.Devices) > 0:
		return "not needed for the recommended plan"
	case load <= v.settings.Trigger*v.rates.Total*v.placement.FairShare(home):
		return fmt.Sprintf("partition %d is near enough the mean", home)
	case load <= v.settings.MinRate:
		return fmt.Sprintf("partition %d is below salting.min_rate", home)
	default:
		return "has not stood out from the fleet for long enough"
	}
}

// Busy reports whether any partition carries enough for the planner to relieve it.
func (v *View) Busy() bool { return slices.Max(v.rates.Actual) > v.settings.MinRate }

// Prediction is how load would lie once gateways have followed some changes.
type Prediction struct {
	// Before and After are imbalances. Both are worked out from the same
	// rates, so they differ only by the effect of the changes.
	Before float64 `json:"imbalance_before"`
	After  float64 `json:"imbalance_after"`
	// Rates holds each partition's rate after.
	Rates []float64 `json:"rates"`
	// Buckets holds the devices that are salted after.
	Buckets map[string]int `json:"buckets"`
}

// Predict runs the gateways' planner on the view's rates, with valid changes
// added to the rules. It changes nothing.
func (v *View) Predict(changes ...control.Change) Prediction {
	plan := func(state control.State) salting.Plan {
		planner := salting.NewPlanner(v.settings, v.placement)
		planner.Adopt(v.At, v.plan)
		mode, _ := state.Mode(v.configured, v.topicID)
		return planner.Step(v.At, v.rates, state.Rules(v.At)).Applied(mode)
	}
	after := plan(v.state.With(changes...))
	loads := after.Loads(v.placement, v.rates)
	return Prediction{
		Before: imbalance(plan(v.state).Loads(v.placement, v.rates)), After: imbalance(loads),
		Rates: loads, Buckets: after.Buckets(),
	}
}
