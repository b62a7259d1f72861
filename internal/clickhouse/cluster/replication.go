package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

const (
	// syncTimeout is how long a replica may take to catch up before the next one is tried.
	syncTimeout = 8 * time.Second
	// engineLifetime is how long a shard's engine is remembered. An operator may convert the tables.
	engineLifetime = time.Minute
)

// engine is the family of a shard's table engines. It decides how a lookup is made to see every insert.
type engine int

const (
	plainEngine engine = iota
	// replicatedEngine is Replicated*MergeTree, whose replicas fetch parts from each other.
	replicatedEngine
	// sharedEngine is ClickHouse Cloud's Shared*MergeTree, whose servers share one store and learn of new parts late.
	sharedEngine
)

type knownEngine struct {
	engine
	expires time.Time
}

// engine asks the server if the shard has one address, as that may be a load balancer in front of many replicas.
func (s *Shard) engine(ctx context.Context) (engine, error) {
	if len(s.Replicas) > 1 {
		return replicatedEngine, nil
	}
	if known := s.knownEngine.Load(); known != nil && time.Now().Before(known.expires) {
		return known.engine, nil
	}
	names, err := s.Replicas[0].Strings(ctx, "SELECT engine FROM system.tables WHERE database = ? AND name = 'batches'", s.database)
	if err != nil || len(names) == 0 {
		return plainEngine, err
	}
	known := knownEngine{plainEngine, time.Now().Add(engineLifetime)}
	if strings.HasPrefix(names[0], "Replicated") {
		known.engine = replicatedEngine
	} else if strings.HasPrefix(names[0], "Shared") {
		known.engine = sharedEngine
	}
	s.knownEngine.Store(&known)
	return known.engine, nil
}

// IsReplicated reports whether several servers may hold the shard's tables, which Keeper then
// coordinates. For a shard with one address, that is known once it has been part of a [Survey].
func (s *Shard) IsReplicated() bool {
	known := s.knownEngine.Load()
	return len(s.Replicas) > 1 || known != nil && known.engine != plainEngine
}

// Synced returns a server whose queries see all that was inserted into these tables before the call.
func (s *Shard) Synced(ctx context.Context, tables ...string) (*Server, error) {
	if len(s.Replicas) > 1 {
		return s.syncAny(ctx, tables)
	}
	family, err := s.engine(ctx)
	if err != nil {
		return nil, err
	}
	server := *s.Replicas[0]
	switch family {
	case sharedEngine:
		server.Conn = server.sequential
	case replicatedEngine:
		server.Conn = syncingConn{server.Conn, server.client, s.syncStatements(tables)}
	}
	return &server, nil
}

// syncAny syncs the replica that is in use or, failing that, the next that can.
func (s *Shard) syncAny(ctx context.Context, tables []string) (*Server, error) {
	var errs []error
	first := int(s.active.Load())
	for i := range s.Replicas {
		place := (first + i) % len(s.Replicas)
		syncCtx, cancel := context.WithTimeout(ctx, syncTimeout)
		err := s.Sync(syncCtx, s.Replicas[place], tables...)
		cancel()
		if err == nil {
			s.active.Store(int32(place))
			return s.Replicas[place], nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

// Sync waits until one replica has fetched all that was inserted into these tables.
// It does nothing for shared tables, whose servers hold no copies.
func (s *Shard) Sync(ctx context.Context, replica *Server, tables ...string) error {
	if family, err := s.engine(ctx); err != nil || family != replicatedEngine {
		return err
	}
	return replica.Exec(ctx, s.syncStatements(tables)...)
}

func (s *Shard) syncStatements(tables []string) (statements []string) {
	for _, table := range tables {
		// LIGHTWEIGHT waits for parts to be fetched, and not for merges.
		statements = append(statements, fmt.Sprintf("SYSTEM SYNC REPLICA %s.%s LIGHTWEIGHT", s.database, table))
	}
	return statements
}

// AwaitQuorum returns once most of the listed replicas hold all that any replica holds of a table.
func (s *Shard) AwaitQuorum(ctx context.Context, table string) error {
	ctx, cancel := context.WithCancel(ctx)
	var syncing sync.WaitGroup
	defer syncing.Wait()
	defer cancel()
	outcomes := make(chan error, len(s.Replicas))
	for _, replica := range s.Replicas {
		syncing.Go(func() { outcomes <- s.Sync(ctx, replica, table) })
	}
	var errs []error
	for answers := 1; answers <= len(s.Replicas); answers++ {
		if err := <-outcomes; err != nil {
			errs = append(errs, err)
		} else if answers-len(errs) > len(s.Replicas)/2 {
			return nil
		}
	}
	return errors.Join(errs...)
}

// openSequential returns a pool whose queries first ask Keeper for a shared table's newest parts.
// That happens inside the query, so it holds whichever server a load balancer picks.
func openSequential(client clickhouse.Options) (driver.Conn, error) {
	settings := clickhouse.Settings{}
	maps.Copy(settings, client.Settings)
	settings["select_sequential_consistency"] = 1
	client.Settings = settings
	return clickhouse.Open(&client)
}

// syncingConn runs each query on a connection of its own, right after syncing the replica at its
// other end. Behind a load balancer, a pool could sync one replica and then query another.
type syncingConn struct {
	driver.Conn
	client clickhouse.Options
	syncs  []string
}

// run may return while rows are still being read: closing a pool spares a connection that is in use.
func (c syncingConn) run(ctx context.Context, query func(driver.Conn) error) error {
	c.client.DialStrategy = func(ctx context.Context, id int, options *clickhouse.Options, dial clickhouse.Dial) (clickhouse.DialResult, error) {
		if id > 1 {
			return clickhouse.DialResult{}, errors.New("lost the connection to the replica that was synced")
		}
		return clickhouse.DefaultDialStrategy(ctx, id, options, dial)
	}
	conn, err := clickhouse.Open(&c.client)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, statement := range c.syncs {
		if err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return query(conn)
}

func (c syncingConn) Select(ctx context.Context, dest any, query string, args ...any) error {
	return c.run(ctx, func(conn driver.Conn) error { return conn.Select(ctx, dest, query, args...) })
}

func (c syncingConn) Query(ctx context.Context, query string, args ...any) (rows driver.Rows, err error) {
	err = c.run(ctx, func(conn driver.Conn) (err error) {
		rows, err = conn.Query(ctx, query, args...)
		return err
	})
	return rows, err
}

func (c syncingConn) QueryRow(ctx context.Context, query string, args ...any) (row driver.Row) {
	err := c.run(ctx, func(conn driver.Conn) error {
		row = conn.QueryRow(ctx, query, args...)
		return nil
	})
	if err != nil {
		return failedRow{err}
	}
	return row
}

type failedRow struct{ err error }

func (r failedRow) Err() error           { return r.err }
func (r failedRow) Scan(...any) error    { return r.err }
func (r failedRow) ScanStruct(any) error { return r.err }
