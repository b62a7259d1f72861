package reshard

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

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/support/pause"
)

// ErrRunning means that another process is working on a move.
var ErrRunning = errors.New("another 'saltline shards' command is moving slots: wait for it, or stop it with Ctrl-C first")

var errLockLost = errors.New("lost the connection that keeps other movers out")

const (
	// lockQuery sends a row five times a second, by which the server notices a client that has gone.
	lockQuery = "SELECT sleepEachRow(0.2) FROM system.numbers SETTINGS max_block_size = 1, max_threads = 1"
	// lockPatience lets the server notice that the last holder was killed.
	lockPatience = 2 * time.Second
	// lockLife is a deadline only because the driver gives up on a silent query after five minutes if it has none.
	lockLife = 90 * 24 * time.Hour
)

func lockID(database string) string { return "saltline-move-" + database }

// withLock runs work while no other process can, and ends its context if that stops being certain.
//
// The lock is an endless query under a fixed id on every server. ClickHouse
// refuses a second query with that id, and ends the first when its client dies.
// So it needs no Keeper, and is never left behind.
func withLock(ctx context.Context, database string, members []cluster.Member, work func(context.Context) error) error {
	ctx, expire := context.WithTimeout(ctx, lockLife)
	defer expire()
	ctx, release := context.WithCancelCause(ctx)
	var holding sync.WaitGroup
	defer holding.Wait()
	defer release(nil)
	for _, server := range serversOf(members) {
		rows, err := acquire(ctx, database, server)
		if err != nil {
			return err
		}
		holding.Go(func() {
			for rows.Next() { // The rows say nothing. Only their end does.
			}
			release(server.WrapError(errors.Join(errLockLost, rows.Close())))
		})
	}
	err := work(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, errLockLost) {
		return cause
	}
	return err
}

func acquire(ctx context.Context, database string, server *cluster.Server) (driver.Rows, error) {
	for giveUp := time.Now().Add(lockPatience); time.Now().Before(giveUp); {
		rows, err := server.Conn.Query(clickhouse.Context(ctx, clickhouse.WithQueryID(lockID(database))), lockQuery)
		if !hasCode(err, proto.ErrQueryWithSameIDIsAlreadyRunning) {
			return rows, server.WrapError(err)
		}
		if err := pause.For(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
	return nil, ErrRunning
}

// isLocked reports whether some process holds the lock on this shard.
func isLocked(ctx context.Context, database string, shard *cluster.Shard) (locked bool, err error) {
	err = shard.Conn.QueryRow(ctx, "SELECT toBool(count()) FROM system.processes WHERE query_id = ?", lockID(database)).Scan(&locked)
	if err != nil {
		return false, fmt.Errorf("look for a running move: %w", shard.WrapError(err))
	}
	return locked, nil
}

func serversOf(members []cluster.Member) (servers []*cluster.Server) {
	for _, member := range members {
		servers = append(servers, member.Replicas...)
	}
	return servers
}

func hasCode(err error, codes ...proto.Error) bool {
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && slices.Contains(codes, proto.Error(exception.Code))
}
