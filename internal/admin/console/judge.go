package console

import (
	"fmt"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/admin/status"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/salting"
)

const (
	// uneven is the imbalance that is worth an operator's time.
	uneven = 1.5
	// worthwhile is the part of the imbalance that a remedy may leave.
	worthwhile = 0.9
	// mostSuspects bounds the rules whose removal is tried, as each try runs the planner.
	mostSuspects = 3
)

func warning(format string, arguments ...any) status.Problem {
	return status.Problem{Severity: status.Warning, Text: fmt.Sprintf(format, arguments...)}
}

// judgeTraffic reports a skew only if an operator can mend it, so not while the planner is still reacting.
func judgeTraffic(view *balance.View) (problems []status.Problem) {
	for _, text := range view.Warnings {
		problems = append(problems, warning("Salting: %s.", text))
	}
	if view.Imbalance < uneven {
		return problems
	}
	remedy := func(change control.Change) (effect balance.Prediction, helps bool) {
		effect = view.Predict(change)
		return effect, effect.After < effect.Before*worthwhile
	}
	if effect, helps := remedy(control.Change{Action: control.ActionMode, Mode: salting.ModeAuto}); helps {
		problems = append(problems, warning("The busiest partition carries %.1f× the mean, as salting is only recommended. "+
			"If no other consumer needs each device's order, 'saltline salt mode auto' makes it %.2f×.", effect.Before, effect.After))
	}
	suspects := 0
	for _, device := range view.Devices {
		if device.State != balance.StateNever && device.State != balance.StatePinned {
			continue
		}
		if effect, helps := remedy(control.Change{Action: control.ActionAuto, Device: device.ID}); helps {
			problems = append(problems, warning("The rule for %q leaves the busiest partition at %.1f× the mean. Setting it to Auto makes that %.2f×.",
				device.ID, effect.Before, effect.After))
		}
		if suspects++; suspects == mostSuspects {
			break
		}
	}
	return problems
}

// judgeShards leaves a shard that is down to the status, which cannot read it either.
func judgeShards(shards reshard.Status) (problems []status.Problem) {
	if move := shards.Move; move != nil && move.Step != reshard.Done && !shards.MoveRunning {
		problems = append(problems, warning("A move of %d slots was interrupted. Finish it with 'saltline shards resume'.", move.Slots))
	}
	return problems
}
