package salting

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
)

// Planner keeps a plan that levels a topic's partitions.
//
// It begins when a partition is well above the mean and above an absolute
// rate. It salts as few devices as reach the target, leaves a plan alone while
// it works, and releases a device only after it has gone unneeded for a while.
type Planner struct {
	settings  Settings
	placement *partitioner.Placement
	revision  uint64
	salted    map[string][]Share   // the planner's own choices
	neededAt  map[string]time.Time // for each of them
}

// NewPlanner returns a planner with nothing salted. The settings must be valid.
func NewPlanner(settings Settings, placement *partitioner.Placement) *Planner {
	return &Planner{
		settings:  settings,
		placement: placement,
		salted:    make(map[string][]Share),
		neededAt:  make(map[string]time.Time),
	}
}

// Adopt goes on from another planner's valid plan, unless that is for another
// number of partitions. Gateways adopt the latest plan among them: with plans
// of their own, they could each move a device to the same free partition.
func (p *Planner) Adopt(now time.Time, plan Plan) {
	if plan.Partitions != p.placement.Partitions() {
		return
	}
	p.revision = plan.Revision
	clear(p.salted)
	for _, assignment := range plan.Chosen().Devices {
		p.keep(now, assignment.Device, assignment.Shares)
	}
	maps.DeleteFunc(p.neededAt, func(device string, _ time.Time) bool { return p.salted[device] == nil })
}

func (p *Planner) keep(now time.Time, device string, shares []Share) {
	p.salted[device] = shares
	if _, known := p.neededAt[device]; !known {
		p.neededAt[device] = now
	}
}

// Step returns the plan for the given rates and rules, by device.
func (p *Planner) Step(now time.Time, rates hotdetect.Rates, rules map[string]Rule) Plan {
	rules = maps.Clone(rules)
	maps.DeleteFunc(rules, func(_ string, rule Rule) bool { return !rule.InForce(now) })
	changed := p.release(func(device string) bool { _, ruled := rules[device]; return ruled })

	l := newLeveler(p.settings, p.placement, rates, rules, p.salted)
	for _, device := range l.needed() {
		p.neededAt[device] = now
	}
	for device, shares := range l.improve() {
		p.keep(now, device, shares)
		changed = true
	}
	cooled := p.release(func(device string) bool { return now.Sub(p.neededAt[device]) > p.settings.Hold })
	if changed || cooled {
		p.revision++
	}
	return p.plan(now, rules)
}

func (p *Planner) release(due func(device string) bool) (released bool) {
	for device := range p.salted {
		if due(device) {
			delete(p.salted, device)
			delete(p.neededAt, device)
			released = true
		}
	}
	return released
}

func (p *Planner) plan(now time.Time, rules map[string]Rule) Plan {
	plan := Plan{Partitions: p.placement.Partitions(), Revision: p.revision}
	for device, shares := range p.salted {
		plan.Devices = append(plan.Devices, Assignment{Device: device, Cooling: p.neededAt[device].Before(now), Shares: shares})
	}
	for device, rule := range rules {
		if rule.Buckets > 0 {
			plan.Devices = append(plan.Devices, Assignment{Device: device, Pinned: true, Shares: rule.Shares(plan.Partitions)})
		}
	}
	slices.SortFunc(plan.Devices, func(a, b Assignment) int { return strings.Compare(a.Device, b.Device) })
	return plan
}
