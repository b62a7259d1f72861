package reshard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/support/pause"
)

// Status is the state of the shards and of the last move.
type Status struct {
	MapVersion uint16 `json:"map_version"`
	// Shards are in the order of the cluster's definition.
	Shards []ShardStatus `json:"shards"`
	// UnreachableSlots belong to shards that are down, or not in the definition.
	UnreachableSlots int `json:"unreachable_slots"`
	// Move is nil if there has never been one.
	Move *Move `json:"move"`
	// MoveRunning is false for a move that is done, or that waits for 'saltline shards resume'.
	MoveRunning bool `json:"move_running"`
}

// ShardStatus is the state of one shard.
type ShardStatus struct {
	Addr string `json:"addr"`
	// ID is empty for a server that has no tables yet, or has never been reached.
	ID       string `json:"id"`
	Replicas int    `json:"replicas"`
	Weight   int    `json:"weight"`
	// Slots are those that it owns, Outgoing included.
	Slots    int `json:"slots"`
	Incoming int `json:"incoming"`
	Outgoing int `json:"outgoing"`
	Usage
	// RowsPerSecond is how fast Rows grew over the monitor's recent calls, and 0 in its first.
	RowsPerSecond float64 `json:"rows_per_second"`
	// Error says why the shard did not answer.
	Error string `json:"error,omitempty"`
}

// Usage is what a shard's readings and their hourly figures take, with the copies of a move. Rows counts readings.
type Usage struct {
	Rows                  uint64 `json:"rows"`
	Bytes                 uint64 `json:"bytes"`
	LargestPartitionBytes uint64 `json:"largest_partition_bytes"`
	FreeBytes             uint64 `json:"free_bytes"`
}

// measure works on a server that has no tables yet too.
func measure(ctx context.Context, database string, shard *cluster.Shard) (u Usage, err error) {
	const query = `WITH (SELECT anyOrNull(storage_policy) FROM system.tables WHERE database = $1 AND name = $2) AS policy
		SELECT sum(all_rows), sum(all_bytes), max(all_bytes), (SELECT sum(unreserved_space) FROM system.disks
			WHERE name IN (SELECT arrayJoin(disks) FROM system.storage_policies WHERE policy_name = ifNull(policy, 'default')))
		FROM (SELECT sumIf(rows, table = $2) AS all_rows, sum(bytes_on_disk) AS all_bytes FROM system.parts
			WHERE database = $1 AND table IN ($2, $3, $4) AND active GROUP BY partition_id)`
	err = shard.Conn.QueryRow(ctx, query, database, schema.ReadingsTable, schema.ValuesTable, schema.ArchiveTable).Scan(&u.Rows, &u.Bytes, &u.LargestPartitionBytes, &u.FreeBytes)
	return u, shard.WrapError(err)
}

// isBlank reports whether a server failed to identify itself because it has no tables yet.
func isBlank(err error) bool {
	return cluster.HasCode(err, proto.ErrUnknownDatabase, proto.ErrUnknownTable)
}

const (
	// rateWindow spans many batches, so that rates do not flicker.
	rateWindow = 15 * time.Second
	// sampleLifetime keeps writes from before a pause in the calls out of the rate after it.
	sampleLifetime = 20 * time.Second
)

// Monitor reports on a cluster. It is safe for concurrent use.
type Monitor struct {
	cluster *cluster.Cluster

	mu       sync.Mutex
	samples  map[string][]sample // By address, oldest first.
	lifetime time.Duration
}

type sample struct {
	at   time.Time
	rows uint64
}

// NewMonitor returns a monitor for a cluster.
func NewMonitor(c *cluster.Cluster) *Monitor {
	return &Monitor{cluster: c, samples: map[string][]sample{}, lifetime: sampleLifetime}
}

// Status asks every shard. It fails only if none answers.
func (m *Monitor) Status(ctx context.Context) (Status, error) {
	survey, err := m.cluster.Survey(ctx)
	if err != nil {
		return Status{}, err
	}
	if survey.Map == nil {
		return Status{}, errNoMap(survey)
	}
	status := Status{MapVersion: survey.Map.Version, UnreachableSlots: shardmap.Slots}
	for i, member := range survey.Members {
		shard := m.describe(ctx, survey.Map, member, survey.Errors[i])
		if shard.Error == "" {
			status.UnreachableSlots -= shard.Slots
		}
		status.Shards = append(status.Shards, shard)
	}
	last, err := lastEntry(ctx, m.cluster.Database, survey.Reached)
	if last != nil {
		status.Move = &last.Move
	}
	if last.isUnfinished() {
		status.MoveRunning, err = survey.Reached[0].IsLocked(ctx, moveLock)
	}
	return status, err
}

// Sample is Status with write rates that are measured over a span of time.
func (m *Monitor) Sample(ctx context.Context, span time.Duration) (Status, error) {
	m.mu.Lock()
	m.lifetime = span + sampleLifetime
	m.mu.Unlock()
	status, err := m.Status(ctx)
	if err != nil || span <= 0 {
		return status, err
	}
	if err := pause.For(ctx, span); err != nil {
		return Status{}, err
	}
	return m.Status(ctx)
}

// errNoMap says why a survey found no shard map.
func errNoMap(survey cluster.Survey) error {
	if err := errors.Join(slices.DeleteFunc(slices.Clone(survey.Errors), isBlank)...); err != nil {
		return err
	}
	return errors.New("the tables do not exist yet: run 'ingest migrate', or check clickhouse.database")
}

func (m *Monitor) describe(ctx context.Context, current *shardmap.Map, member cluster.Member, failure error) ShardStatus {
	shard := ShardStatus{Addr: member.Addr, Replicas: len(member.Replicas), Weight: member.Weight}
	if id := member.ID(); id != 0 && !isBlank(failure) {
		shard.ID, shard.Slots = id.String(), len(current.SlotsOf(id))
		shard.Incoming, shard.Outgoing = current.Moving(id)
	}
	if failure == nil || isBlank(failure) {
		shard.Usage, failure = measure(ctx, m.cluster.Database, member.Shard)
	}
	if failure != nil {
		shard.Error = failure.Error()
		return shard
	}
	shard.RowsPerSecond = m.rate(member.Addr, sample{time.Now(), shard.Rows})
	return shard
}

func (m *Monitor) rate(addr string, now sample) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	samples := slices.DeleteFunc(m.samples[addr], func(s sample) bool { return now.at.Sub(s.at) > m.lifetime })
	if len(samples) > 0 && samples[len(samples)-1].rows > now.rows {
		samples = nil // Rows were deleted, which says nothing of writes.
	}
	for len(samples) > 1 && now.at.Sub(samples[1].at) >= rateWindow {
		samples = samples[1:]
	}
	m.samples[addr] = append(samples, now)
	if len(samples) == 0 || !now.at.After(samples[0].at) {
		return 0
	}
	return float64(now.rows-samples[0].rows) / now.at.Sub(samples[0].at).Seconds()
}
