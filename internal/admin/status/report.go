// Package status says how storing is going, and what is wrong if anything is.
// It asks only Kafka and ClickHouse, so it sees every member and talks to none.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/saltline/saltline/sinks"
)

// Report is the pipeline at one moment. Rates are in records a second, over the last minute.
type Report struct {
	At    time.Time `json:"at"`
	Topic string    `json:"topic"`
	Group string    `json:"group"`
	// Problems are the worst first. There are none if all is well.
	Problems []Problem `json:"problems"`
	// Flow is nil if Kafka could not be read, and Storage if ClickHouse could not.
	Flow    *Flow    `json:"flow"`
	Storage *Storage `json:"storage"`
}

// Flow is the way through Kafka.
type Flow struct {
	// State is the consumer group's, as Kafka names it.
	State string `json:"state"`
	Load
	ArrivalRate float64 `json:"arrival_rate"`
	// DrainSeconds is how long the lag will last at the present rates. It is nil if the lag is not shrinking.
	DrainSeconds *float64 `json:"drain_seconds"`
	// HeadroomSeconds is how long until retention may delete a record that is not stored. It is nil if time deletes none.
	HeadroomSeconds *float64    `json:"headroom_seconds"`
	Members         []Member    `json:"members"`
	Partitions      []Partition `json:"partitions"`
	Pending         []Pending   `json:"pending_batches"`
}

// Load is the work in some partitions.
type Load struct {
	StoreRate  float64 `json:"store_rate"`
	LagRecords int64   `json:"lag_records"`
	// LagSeconds is the age of the oldest record that is not known to be stored.
	LagSeconds float64 `json:"lag_seconds"`
}

func (l *Load) add(other Load) {
	l.StoreRate += other.StoreRate
	l.LagRecords += other.LagRecords
	l.LagSeconds = max(l.LagSeconds, other.LagSeconds)
}

// Member is one member of the consumer group.
type Member struct {
	ID         string  `json:"id"`
	Host       string  `json:"host"`
	Partitions []int32 `json:"partitions"`
	Load
}

// Partition is one partition of the topic.
type Partition struct {
	ID        int32 `json:"id"`
	HasLeader bool  `json:"has_leader"`
	// Expired counts the offsets past the commit that retention has deleted.
	Expired int64 `json:"expired"`
	Load
}

// Pending is a batch that was announced and is not confirmed yet.
type Pending struct {
	Batch      string  `json:"batch"`
	AgeSeconds float64 `json:"age_seconds"`
	Records    int64   `json:"records"`
}

// Storage is the state of ClickHouse.
type Storage struct {
	Shards []sinks.Parts `json:"shards"`
	// DeadLetters have not been replayed. RecentDeadLetters are those of them from the last hour.
	DeadLetters       int `json:"dead_letters"`
	RecentDeadLetters int `json:"recent_dead_letters"`
}

// Severity is how bad a problem is.
type Severity string

// The severities.
const (
	// Unreachable is a server that could not be read.
	Unreachable Severity = "unreachable"
	// Failing means that readings are not being stored, or have been or soon will be lost.
	Failing Severity = "failing"
	// Warning is worth a look.
	Warning Severity = "warning"
)

// Problem says what is wrong and what to do.
type Problem struct {
	Severity Severity `json:"severity"`
	Text     string   `json:"text"`
}

// Worst returns the severity of the worst problem, or "" if there is none.
func (r *Report) Worst() Severity {
	if len(r.Problems) == 0 {
		return ""
	}
	return r.Problems[0].Severity
}

func (r *Report) problem(severity Severity, format string, arguments ...any) {
	r.Problems = append(r.Problems, Problem{severity, fmt.Sprintf(format, arguments...)})
	order := []Severity{Unreachable, Failing, Warning}
	slices.SortStableFunc(r.Problems, func(a, b Problem) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
}

const (
	// lateSeconds is far above the few seconds that a batch and its confirmation take.
	lateSeconds = 60
	// manyParts is half the number at which ClickHouse begins to delay inserts.
	manyParts = 500
)

// judgeFlow takes the topic's retention, or 0 if it has none.
func (r *Report) judgeFlow(retention time.Duration) {
	f := r.Flow
	switch gain := f.StoreRate - f.ArrivalRate; {
	case f.LagSeconds < 10: // The batches in flight.
		f.DrainSeconds = new(0.0)
	case gain > 0:
		f.DrainSeconds = new(float64(f.LagRecords) / gain)
	}
	if retention > 0 {
		f.HeadroomSeconds = new(max(retention.Seconds()-f.LagSeconds, 0))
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
	switch lag := span(f.LagSeconds); {
	case len(f.Members) == 0:
		r.problem(Failing, "No member is running, so nothing is being stored. Start 'ingest run'.")
	case len(stuck) > 0:
		r.problem(Failing, "Nothing was stored in the last minute from partitions %s, where records have waited up to %s. Their members' logs and /readyz say why.", ranges(stuck), lag)
	case f.LagSeconds > lateSeconds && f.DrainSeconds == nil:
		r.problem(Warning, "Storing is %s behind and not catching up. Add members, or see whether ClickHouse is the limit.", lag)
	case f.LagSeconds > lateSeconds:
		r.problem(Warning, "Storing is %s behind, and should catch up in %s.", lag, span(*f.DrainSeconds))
	}
	if len(leaderless) > 0 {
		r.problem(Failing, "Partitions %s have no leader. Check the brokers.", ranges(leaderless))
	}
	if expired > 0 {
		r.problem(Failing, "Retention has deleted %s offsets that are not known to be stored.", humanize.Comma(expired))
	}
	if retention > 0 && f.LagSeconds > retention.Seconds()*3/4 {
		r.problem(Failing, "In %s, retention may delete records that are not stored. Raise the topic's retention.ms.", span(*f.HeadroomSeconds))
	}
}

func (r *Report) judgeStorage() {
	for _, shard := range r.Storage.Shards {
		if shard.Busiest > manyParts {
			r.problem(Warning, "ClickHouse at %s has %d parts in one table partition: merges are not keeping up.", shard.Shard, shard.Busiest)
		}
		if shard.DiskFree < shard.DiskTotal/20 {
			r.problem(Warning, "ClickHouse at %s has only %s of disk left.", shard.Shard, humanize.Bytes(shard.DiskFree))
		}
	}
	if count := r.Storage.RecentDeadLetters; count > 0 {
		r.problem(Warning, "%s in the last hour. See 'saltline dead list'.", english.Plural(count, "dead letter", ""))
	}
}
