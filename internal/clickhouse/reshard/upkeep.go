package reshard

import (
	"context"
	"errors"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	moveLock cluster.Lock = "move"
	// upkeepLock is held while rows are converted or expire. A move waits for it, and once it is in the journal nothing expires.
	upkeepLock cluster.Lock = "upkeep"
)

// ErrRunning means that another process is working on a move.
var ErrRunning = errors.New("another 'saltline shards' command is moving slots: wait for it, or stop it with Ctrl-C first")

// ErrMoving means that nothing expires now, as a move is unfinished.
var ErrMoving = errors.New("nothing expires until the move between shards is finished: see 'saltline shards list'")

func withMoveLock(ctx context.Context, c *cluster.Cluster, members []cluster.Member, work func(context.Context) error) error {
	err := c.WithLock(ctx, moveLock, members, work)
	if errors.Is(err, cluster.ErrLocked) {
		return ErrRunning
	}
	return err
}

// Convert is [schema.Convert] for one process at a time. For the others it fails with [cluster.ErrLocked].
func Convert(ctx context.Context, c *cluster.Cluster, members []cluster.Member) (done bool, err error) {
	if left, err := schema.Unconverted(ctx, c, members); err != nil || left == 0 {
		return err == nil, err
	}
	err = c.WithLock(ctx, upkeepLock, members, func(ctx context.Context) (err error) {
		if done, err = schema.Convert(ctx, c, members); done {
			_, err = schema.Migrate(ctx, c, schema.ByDay) // It takes the emptied table out of the views.
		}
		return err
	})
	return done, err
}

// Expire deletes the partitions that have expired under the agreed retention as of some time, and returns them.
//
// It leaves them alone during a move, which could otherwise copy the hourly
// figures before a day is archived, and its readings after they are dropped.
func Expire(ctx context.Context, c *cluster.Cluster, asOf time.Time) (dropped []schema.Expired, err error) {
	layout, err := c.Current(ctx)
	if err != nil {
		return nil, err
	}
	agreed, err := schema.AgreedRetention(ctx, c, layout)
	if err != nil {
		return nil, err
	}
	if agreed.Readings > 0 {
		agreed.Readings += time.Since(asOf)
	}
	if expired, err := schema.FindExpired(ctx, c, layout, agreed); err != nil || len(expired) == 0 {
		return nil, err
	}
	members, err := c.Members(ctx)
	if err != nil {
		return nil, err
	}
	err = c.WithLock(ctx, upkeepLock, members, func(ctx context.Context) error {
		last, err := lastEntry(ctx, c.Database, layout.Shards)
		if err != nil {
			return err
		}
		if last.isUnfinished() {
			return ErrMoving
		}
		dropped, err = schema.DropExpired(ctx, c, layout, agreed)
		return err
	})
	return dropped, err
}

// awaitUpkeep returns once all rows are converted and none are expiring.
func (r *run) awaitUpkeep(ctx context.Context) error {
	return r.await(ctx, func() (string, error) {
		var done bool
		err := r.Cluster.WithLock(ctx, upkeepLock, r.members, func(ctx context.Context) (err error) {
			done, err = schema.Convert(ctx, r.Cluster, r.members)
			return err
		})
		if errors.Is(err, cluster.ErrLocked) || err == nil && !done {
			return "old rows to be converted or to expire", nil
		}
		return "", err
	})
}
