// Package status says how the pipeline is doing, and what is wrong if anything is.
// It asks only Kafka and ClickHouse, so it sees every member and talks to none.
package status

import (
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/sinks"
)

// Report is the pipeline at one moment. Rates are in records a second, over the last minute.
type Report struct {
	At    time.Time `json:"at"`
	Topic string    `json:"topic"`
	Group string    `json:"group"`
	// Verdict sums up the problems in a few words.
	Verdict string `json:"verdict"`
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
	Shards          []ShardLag  `json:"shards"`
}

// ShardLag is how far one shard is behind: the lag of all, or else what it missed while it was down or busy.
type ShardLag struct {
	ID string `json:"id"`
	// Addr is empty for a shard that this process has never reached.
	Addr string `json:"addr"`
	// OwedRecords are confirmed, and have to be read from Kafka again for this shard.
	OwedRecords     int64    `json:"owed_records"`
	LagSeconds      float64  `json:"lag_seconds"`
	HeadroomSeconds *float64 `json:"headroom_seconds"`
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
	Shards   []sinks.Parts           `json:"shards"`
	Detached []cluster.DetachedParts `json:"detached_parts,omitempty"`
	// DeadLetters have not been replayed. RecentDeadLetters are those of them from the last hour.
	DeadLetters       int `json:"dead_letters"`
	RecentDeadLetters int `json:"recent_dead_letters"`
	// FoldedReadings were resends, and ReplacedValues were corrected, in the last 24 hours.
	FoldedReadings uint64 `json:"folded_readings"`
	ReplacedValues uint64 `json:"replaced_values"`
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
