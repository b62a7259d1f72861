package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// Shard is the way to one shard.
type Shard struct {
	// Addr is the address of the first replica, which names the shard to people.
	Addr string
	// Conn reaches any replica that is up, which may lag. Where a missing row
	// would decide something, use [Shard.Synced].
	Conn     driver.Conn
	Replicas []*Server

	database string
	// active is the place in Replicas of the one that is in use.
	active      atomic.Int32
	state       atomic.Pointer[state]
	knownEngine atomic.Pointer[knownEngine]
	foundFrozen atomic.Pointer[time.Time]
}

// state is what a shard said when it was last identified.
type state struct {
	id        shardmap.ShardID
	newest    uint16 // Version of the shard map.
	retention Retention
	server    time.Time
	local     time.Time // Taken after server, and with a monotonic part.
}

// Retention is how long an operator has agreed that readings be kept.
type Retention struct {
	// Sequence counts the agreements. The highest is in force.
	Sequence uint32
	// Keep is 0 if nothing expires.
	Keep time.Duration
}

// ID is the shard's stored id, or 0 if it has not been reached yet.
func (s *Shard) ID() shardmap.ShardID { return s.state.Load().id }

// MapVersion is that of the newest shard map that the shard held when it was last reached.
func (s *Shard) MapVersion() uint16 { return s.state.Load().newest }

// Insert sends one native block, and on a replicated shard waits until most
// replicas have it. After a failure the next call goes to the next replica.
func (s *Shard) Insert(ctx context.Context, query ch.Query) error {
	if s.IsReplicated() {
		query.Settings = append(slices.Clip(query.Settings), ch.Setting{Key: "insert_quorum", Value: "auto", Important: true})
	}
	place := s.active.Load()
	err := s.Replicas[place].bulk.Do(ctx, query)
	if err != nil {
		s.active.CompareAndSwap(place, (place+1)%int32(len(s.Replicas)))
	}
	return s.Replicas[place].WrapError(err)
}

// Compresses reports whether [Shard.Insert] may compress, for which it copies the block twice.
func (s *Shard) Compresses() bool {
	return slices.ContainsFunc(s.Replicas, func(r *Server) bool { return compressionFor(r.Addr) != ch.CompressionDisabled })
}

// Write runs a small INSERT statement that may safely be repeated, and returns once it is durable.
func (s *Shard) Write(ctx context.Context, statement string, args ...any) error {
	ctx, err := s.Durably(ctx)
	if err != nil {
		return err
	}
	return s.WrapError(s.Conn.Exec(ctx, statement, args...))
}

// Durably returns a context under which an insert through Conn is not buffered,
// not taken for a repeat, and not answered before most replicas have it.
func (s *Shard) Durably(ctx context.Context) (context.Context, error) {
	family, err := s.engine(ctx)
	if err != nil {
		return nil, err
	}
	settings := clickhouse.Settings{"async_insert": 0, "insert_deduplicate": 0}
	if family == replicatedEngine {
		settings["insert_quorum"] = "auto"
	}
	// Where deduplicate_insert exists, it overrides insert_deduplicate. Elsewhere it fails the statement.
	var exists bool
	if err := s.Conn.QueryRow(ctx, "SELECT toBool(count()) FROM system.settings WHERE name = 'deduplicate_insert'").Scan(&exists); err != nil {
		return nil, s.WrapError(err)
	}
	if exists {
		settings["deduplicate_insert"] = "disable"
	}
	return clickhouse.Context(ctx, clickhouse.WithSettings(settings)), nil
}

// WrapError adds the shard's address to an error. It returns nil for nil.
func (s *Shard) WrapError(err error) error { return wrapError(s.Addr, err) }

// ServerTime tells what the server's clock showed at a local moment, erring
// early. The shard must be part of a [Layout].
func (s *Shard) ServerTime(local time.Time) time.Time {
	last := s.state.Load()
	return last.server.Add(local.Sub(last.local))
}

// Identify reads the shard's state afresh.
func (s *Shard) Identify(ctx context.Context) error {
	server, err := s.Synced(ctx, "shard_maps", "retentions")
	if err != nil {
		return err
	}
	var now state
	query := fmt.Sprintf(`SELECT (SELECT id FROM %[1]s.shard_identity), now64(), (SELECT max(version) FROM %[1]s.shard_maps),
		max(sequence), toInt64(argMax(seconds, sequence) * 1000000000) FROM %[1]s.retentions`, s.database)
	row := server.Conn.QueryRow(ctx, query)
	if err := row.Scan((*uint32)(&now.id), &now.server, &now.newest, &now.retention.Sequence, (*int64)(&now.retention.Keep)); err != nil {
		return server.WrapError(err)
	}
	now.local = time.Now()
	s.state.Store(&now)
	return nil
}
