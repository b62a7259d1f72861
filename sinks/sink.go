// Package sinks stores batches of readings in ClickHouse for a [consumers.Member].
//
// A batch is cut into pieces, one for each shard and table partition. Each is
// sorted here and sent as one native block, which ClickHouse stores as one part:
// whole or not at all. That is what lets recovery tell, from any one row,
// whether a piece is there.
package sinks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/reading"
)

// Options configure a [ClickHouse] sink.
type Options struct {
	// Client reaches one server over the native protocol.
	Client *clickhouse.Options
	// Database must be a plain identifier.
	Database string
	// Cluster names the shards in that server's remote_servers. Empty means that server alone.
	Cluster string
	// Monthly partitions new tables by month, not by day.
	Monthly bool
	// Rules decide which records become dead letters. The zero value means [reading.DefaultRules].
	Rules reading.Rules
	// Strategy is the publishers'. With another, every device seems to use several partitions, which costs lookups.
	Strategy partitioner.Strategy
	// Memory is the budget of the whole process. Zero means [consumers.DefaultMemory].
	Memory int64
	// Log and Metrics may be nil.
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// batchShare is the part of the memory budget that a batch may take, from its decoding to its
// blocks. The next one reuses it. The rest is for fetches and the collector's headroom.
const batchShare = 4

// ClickHouse is a [consumers.Sink].
type ClickHouse struct {
	*shared
	// availability is nil in a sink that needs every shard, and set in one that [ClickHouse.Open] made.
	availability *availability
	latest       atomic.Pointer[cluster.Layout]
	salted       saltedNotes
	notices      notices

	// These are set in a member's session.
	session   consumers.Session
	foldCache *foldCache
	placing   sync.Once
	placed    *partitioner.Placement
}

// shared is what a sink has in common with those that it opens.
type shared struct {
	options Options
	cluster *cluster.Cluster
	log     *slog.Logger
	metrics *metrics
	// cores is how many goroutines decode.
	cores int

	partitioning schema.Partitioning
	// foldFrom is as in [terms].
	foldFrom int64
	// values is a table expression for the values on a shard, whether or not they are converted yet.
	values string

	// listed counts the replaced values that the sink has listed.
	listed   atomic.Int64
	listGrew chan struct{}

	workspaces spares[workspace]
	columns    spares[columns]
	// sending is read-locked while a batch's blocks are on their way out, and the next batch waits for their memory.
	sending sync.RWMutex
}

var _ consumers.Sink = (*ClickHouse)(nil)

// New returns a sink that has not connected yet. Call [ClickHouse.Migrate] before using it.
func New(options Options) (*ClickHouse, error) {
	options.Rules = cmp.Or(options.Rules, reading.DefaultRules())
	options.Memory = cmp.Or(options.Memory, consumers.DefaultMemory)
	shards, err := cluster.New(cluster.Options{Client: options.Client, Database: options.Database, Name: options.Cluster})
	if err != nil {
		return nil, err
	}
	values, err := schema.ValuesOn(options.Database)
	if err != nil {
		return nil, errors.Join(err, shards.Close())
	}
	return &ClickHouse{shared: &shared{
		values:  values,
		options: options,
		cluster: shards,
		log:     cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		metrics: newMetrics(options.Metrics),
		cores:   min(runtime.GOMAXPROCS(0), maxSegments),

		listGrew:   make(chan struct{}, 1),
		workspaces: make(spares[workspace], 1),
		columns:    make(spares[columns], 1),
	}}, nil
}

// Migrate creates or upgrades the tables if they need it.
func (s *ClickHouse) Migrate(ctx context.Context) (err error) {
	wanted := schema.ByDay
	if s.options.Monthly {
		wanted = schema.ByMonth
	}
	s.partitioning, err = schema.Migrate(ctx, s.cluster, wanted)
	if errors.Is(err, schema.ErrNewer) || errors.Is(err, cluster.ErrTooOld) {
		return &consumers.StopError{Err: err}
	}
	if err == nil {
		s.foldFrom, err = schema.UpgradedAt(ctx, s.cluster)
	}
	return err
}

// SkipMigration takes the place of [ClickHouse.Migrate] while a shard is down. It fails unless the others show that none is needed.
func (s *ClickHouse) SkipMigration(ctx context.Context) (err error) {
	if s.partitioning, err = schema.Migrated(ctx, s.cluster); err == nil {
		s.foldFrom, err = schema.UpgradedAt(ctx, s.cluster)
	}
	return err
}

// Close closes the connections.
func (s *ClickHouse) Close() error { return s.cluster.Close() }

// Epoch returns the version of the newest shard map.
func (s *ClickHouse) Epoch(ctx context.Context) (consumers.Epoch, error) {
	layout, err := s.current(ctx)
	if err != nil {
		return 0, err
	}
	return consumers.Epoch(layout.Version), nil
}

func (s *ClickHouse) current(ctx context.Context) (layout cluster.Layout, err error) {
	if s.availability != nil {
		layout, err = s.currentOnline(ctx)
	} else {
		layout, err = s.cluster.Current(ctx)
	}
	if err == nil {
		s.latest.Store(&layout)
	}
	return layout, err
}

// layoutOf returns the layout that a batch is written under.
func (s *ClickHouse) layoutOf(ctx context.Context, id consumers.BatchID) (cluster.Layout, error) {
	if latest := s.latest.Load(); latest != nil && latest.Version == uint16(id.Epoch()) {
		return *latest, nil
	}
	if _, err := s.current(ctx); err != nil {
		return cluster.Layout{}, err
	}
	if s.availability == nil {
		return s.cluster.At(ctx, uint16(id.Epoch()))
	}
	m, err := s.cluster.Written(ctx, uint16(id.Epoch()), s.availability.present())
	return cluster.Layout{Map: m}, err // A session's batch finds its shards when it is written.
}

// rowsOf returns what to select a table's values or dead letters from, and their table partition.
func (s *ClickHouse) rowsOf(table string) (source, partition string) {
	if table == schema.ReadingsTable {
		return s.values, s.partitioning.PartitionSQL()
	}
	return s.options.Database + "." + table, fmt.Sprintf("toInt32(%d)", deadPartition)
}

// Begin starts a batch under the sink's rules. Where the database keeps readings
// for less time than those allow, older ones become dead letters too.
func (s *ClickHouse) Begin() consumers.Builder {
	rules := s.options.Rules
	if latest := s.latest.Load(); latest != nil && latest.Retention.Keep > 0 {
		rules.Retention = min(cmp.Or(rules.Retention, latest.Retention.Keep), latest.Retention.Keep)
	}
	b := s.newBuilder(newTerms(rules, time.Now(), s.foldFrom), s.notices.filter())
	b.isNext = s.session != nil
	return b
}

// Rebuild starts a batch under the terms of an earlier one.
func (s *ClickHouse) Rebuild(text string) (consumers.Builder, error) {
	earlier, err := parseTerms(text)
	if err != nil {
		return nil, &consumers.StopError{Err: err}
	}
	return s.newBuilder(earlier, s.notices.filter()), nil
}
