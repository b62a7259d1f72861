package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/support/pause"
)

// Lock names work that only one process at a time may do on a database.
//
// It is held by an endless query under a fixed id on every server. ClickHouse
// refuses a second query with that id, and ends the first when its client dies.
// So it needs no Keeper, and is never left behind.
type Lock string

// The ways in which a lock fails.
var (
	ErrLocked   = errors.New("another process holds the lock")
	ErrLockLost = errors.New("lost the connection that keeps other processes out")
)

const (
	// lockQuery sends a row five times a second, by which the server notices a client that has gone.
	lockQuery = "SELECT sleepEachRow(0.2) FROM system.numbers SETTINGS max_block_size = 1, max_threads = 1"
	// lockPatience lets the server notice that the last holder was killed.
	lockPatience = 2 * time.Second
	lockRetry    = 100 * time.Millisecond
	// lockLife is a deadline only because the driver gives up on a silent query after five minutes if it has none.
	lockLife = 90 * 24 * time.Hour
)

func (l Lock) queryID(database string) string { return "saltline-" + string(l) + "-" + database }

// WithLock runs work while no other process can, and ends its context if that stops being certain.
func (c *Cluster) WithLock(ctx context.Context, lock Lock, members []Member, work func(context.Context) error) error {
	ctx, expire := context.WithTimeout(ctx, lockLife)
	defer expire()
	ctx, release := context.WithCancelCause(ctx)
	var holding sync.WaitGroup
	defer holding.Wait()
	defer release(nil)
	for _, server := range ServersOf(members) {
		rows, err := acquire(ctx, lock.queryID(c.Database), server)
		if err != nil {
			return err
		}
		holding.Go(func() {
			for rows.Next() { // The rows say nothing. Only their end does.
			}
			release(server.WrapError(errors.Join(ErrLockLost, rows.Close())))
		})
	}
	err := work(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrLockLost) {
		return cause
	}
	return err
}

func acquire(ctx context.Context, id string, server *Server) (driver.Rows, error) {
	for giveUp := time.Now().Add(lockPatience); time.Now().Before(giveUp); {
		rows, err := server.Conn.Query(clickhouse.Context(ctx, clickhouse.WithQueryID(id)), lockQuery)
		if !HasCode(err, proto.ErrQueryWithSameIDIsAlreadyRunning) {
			return rows, server.WrapError(err)
		}
		if err := pause.For(ctx, lockRetry); err != nil {
			return nil, err
		}
	}
	return nil, ErrLocked
}

// IsLocked reports whether some process holds a lock on this shard.
func (s *Shard) IsLocked(ctx context.Context, lock Lock) (locked bool, err error) {
	err = s.Conn.QueryRow(ctx, "SELECT toBool(count()) FROM system.processes WHERE query_id = ?", lock.queryID(s.database)).Scan(&locked)
	if err != nil {
		return false, fmt.Errorf("look for a running %s: %w", lock, s.WrapError(err))
	}
	return locked, nil
}

// ServersOf lists every replica of the members.
func ServersOf(members []Member) (servers []*Server) {
	for _, member := range members {
		servers = append(servers, member.Replicas...)
	}
	return servers
}

// HasCode reports whether a server refused a statement with one of the codes.
func HasCode(err error, codes ...proto.Error) bool {
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && slices.Contains(codes, proto.Error(exception.Code))
}
