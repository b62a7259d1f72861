package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/salting"
)

const (
	// lateSeconds is far above the few seconds that a batch and its confirmation take.
	lateSeconds = 60
	// manyParts is half the number at which ClickHouse begins to delay inserts.
	manyParts = 500
	// uneven is the imbalance that is worth an operator's time. The alert SaltlineSkew uses the same.
	uneven = 1.5
	// worthwhile is the part of the imbalance that a remedy may leave.
	worthwhile = 0.9
	// noticeable is the part of a partition's mean load above which a device's rule may be to blame for a skew.
	noticeable = 0.1
	// mostNamed is how many devices a problem names.
	mostNamed = 3
)

func (r *Report) problem(severity Severity, format string, arguments ...any) {
	r.Problems = append(r.Problems, Problem{severity, fmt.Sprintf(format, arguments...)})
	order := []Severity{Unreachable, Failing, Warning}
	slices.SortStableFunc(r.Problems, func(a, b Problem) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
}

func verdict(worst Severity) string {
	switch worst {
	case Unreachable:
		return "A server cannot be read"
	case Failing:
		return "Storing needs attention"
	case Warning:
		return "Running, but worth a look"
	default:
		return "All is well"
	}
}

// judgeFlow takes the topic's retention, or 0 if it has none.
func (r *Report) judgeFlow(retention time.Duration) {
	f := r.Flow
	switch gain := f.StoreRate - f.ArrivalRate; {
	case f.LagSeconds < 10: // The batches in flight.
		f.DrainSeconds = new(0.0)
	case gain > 0:
		f.DrainSeconds = new(float64(f.LagRecords) / gain)
	}
	var (
		leaderless, stuck []int32
		expired           int64
	)
	for _, p := range f.Partitions {
		if expired += p.Expired; !p.HasLeader {
			leaderless = append(leaderless, p.ID)
		} else if p.LagSeconds > lateSeconds && p.StoreRate == 0 {
			stuck = append(stuck, p.ID)
		}
	}
	switch lag := Span(f.LagSeconds); {
	case len(f.Members) == 0:
		r.problem(Failing, "No member is running, so nothing is being stored. Start 'ingest run'.")
	case len(stuck) > 0:
		r.problem(Failing, "Nothing was stored in the last minute from partitions %s, where records have waited up to %s. Their members' logs and /readyz say why.", Ranges(stuck), lag)
	case f.LagSeconds > lateSeconds && f.DrainSeconds == nil:
		r.problem(Warning, "Storing is %s behind and not catching up. Add members, or see whether ClickHouse is the limit.", lag)
	case f.LagSeconds > lateSeconds:
		r.problem(Warning, "Storing is %s behind, and should catch up in %s.", lag, Span(*f.DrainSeconds))
	}
	headroom := func(lag float64) *float64 {
		if retention == 0 {
			return nil
		}
		return new(max(retention.Seconds()-lag, 0))
	}
	for i, shard := range f.Shards {
		f.Shards[i].HeadroomSeconds, f.LagSeconds = headroom(shard.LagSeconds), max(f.LagSeconds, shard.LagSeconds)
		if shard.OwedRecords > 0 && shard.LagSeconds > lateSeconds {
			r.problem(Warning, "Shard %s is %s behind, as it was down or is storing a backfill. It catches up from Kafka while it is up.",
				cmp.Or(shard.Addr, shard.ID), Span(shard.LagSeconds))
		}
	}
	f.HeadroomSeconds = headroom(f.LagSeconds)
	if len(leaderless) > 0 {
		r.problem(Failing, "Partitions %s have no leader. Check the brokers.", Ranges(leaderless))
	}
	if expired > 0 {
		r.problem(Failing, "Retention has deleted %s offsets that are not known to be stored.", humanize.Comma(expired))
	}
	const lateShare = 0.75 // It leaves the operator a quarter of the retention to act in.
	if retention > 0 && f.LagSeconds > retention.Seconds()*lateShare {
		r.problem(Failing, "In %s, retention may delete records that are not stored. Raise the topic's retention.ms.", Span(*f.HeadroomSeconds))
	}
}

func (r *Report) judgeStorage() {
	const lowDiskPercent = 5
	for _, shard := range r.Storage.Shards {
		if shard.Busiest > manyParts {
			r.problem(Warning, "ClickHouse at %s has %d parts in one table partition: merges are not keeping up.", shard.Shard, shard.Busiest)
		}
		if shard.DiskFree < shard.DiskTotal/100*lowDiskPercent {
			r.problem(Warning, "ClickHouse at %s has only %s of disk left.", shard.Shard, humanize.Bytes(shard.DiskFree))
		}
	}
	for _, parts := range r.Storage.Detached {
		if parts.Broken {
			r.problem(Failing, "%s", parts)
		} else {
			r.problem(Warning, "%s", parts)
		}
	}
	if count := r.Storage.RecentDeadLetters; count > 0 {
		r.problem(Warning, "%s in the last hour. See 'saltline dead list'.", english.Plural(count, "dead letter", ""))
	}
}

// judgeShards leaves a shard that is down to the reading of the storage, which fails on it.
func (r *Report) judgeShards(shards reshard.Status) {
	if move := shards.Move; move != nil && move.Step != reshard.Done && !shards.MoveRunning {
		r.problem(Warning, "A move of %d slots was interrupted. Finish it with 'saltline shards resume'.", move.Slots)
	}
}

func (r *Report) judgeTraffic(view *balance.View) {
	if len(view.Gateways) == 0 {
		r.problem(Warning, "No gateway is running, so devices cannot send over HTTP or MQTT. Start 'producer serve'.")
	}
	for _, text := range view.Warnings {
		r.problem(Warning, "Salting: %s.", text)
	}
	// A skew that the planner's next step removes is not reported.
	if view.Imbalance >= uneven && view.Busy() && view.Predict().Before >= uneven {
		r.problem(Warning, "The busiest partition carries %.1f× the mean. %s", view.Imbalance, skewRemedy(view))
	}
}

// skewRemedy tries the rules of all heavy devices at once: with two on Never, ending either rule alone changes nothing.
func skewRemedy(view *balance.View) string {
	var (
		endRules []control.Change
		names    []string
	)
	for _, d := range view.Devices {
		perPartition := d.Rate / float64(d.Buckets)
		if d.Rule != nil && d.Buckets < len(view.Partitions) && perPartition > noticeable*view.Rate/float64(len(view.Partitions)) {
			endRules, names = append(endRules, control.Change{Action: control.ActionAuto, Device: d.ID}), append(names, strconv.Quote(d.ID))
		}
	}
	if len(names) > mostNamed {
		names = append(names[:mostNamed], fmt.Sprintf("%d more", len(endRules)-mostNamed))
	}
	var (
		auto     = control.Change{Action: control.ActionMode, Mode: salting.ModeAuto}
		modeText = "Salting is only recommended. If no other consumer needs each device's order, 'saltline salt mode auto'"
		ruled    = english.WordSeries(names, "and")
	)
	for _, remedy := range []struct {
		changes []control.Change
		text    string
	}{
		{[]control.Change{auto}, modeText},
		{endRules, fmt.Sprintf("A rule holds back %s. Setting %s to Auto", ruled, english.PluralWord(len(endRules), "it", "them"))},
		{append(slices.Clip(endRules), auto), fmt.Sprintf("%s with %s set to Auto", modeText, ruled)},
	} {
		if effect := view.Predict(remedy.changes...); effect.After < effect.Before*worthwhile {
			return fmt.Sprintf("%s makes it %.2f×.", remedy.text, effect.After)
		}
	}
	return "'saltline top' says why each hot device is not spread further."
}
