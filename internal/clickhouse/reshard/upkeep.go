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
	// upkeepLock is held while rows are converted, changed or expire. A move waits for it, and once it is in the journal nothing expires.
	upkeepLock cluster.Lock = "upkeep"
)

// ErrRunning means that another process is working on a move.
var ErrRunning = errors.New("another 'saltline shards' command is moving slots: wait for it, or stop it with Ctrl-C first")

// errMoving means that no rows can be changed now, as a move is unfinished.
var errMoving = errors.New("nothing expires or is deleted until the move between shards is finished: see 'saltline shards list'")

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

// Rewrite runs work that changes stored rows, while no other process does and no move between shards is unfinished.
// A move could otherwise copy some rows before the change and others after it. The layout that work gets holds until it returns.
func Rewrite(ctx context.Context, c *cluster.Cluster, work func(context.Context, cluster.Layout) error) error {
	members, err := c.Members(ctx)
	if err != nil {
		return err
	}
	return c.WithLock(ctx, upkeepLock, members, func(ctx context.Context) error {
		layout, err := c.Current(ctx)
		if err != nil {
			return err
		}
		if err := CheckNoMove(ctx, c, layout); err != nil {
			return err
		}
		return work(ctx, layout)
	})
}

// CheckNoMove fails if a move is unfinished.
func CheckNoMove(ctx context.Context, c *cluster.Cluster, layout cluster.Layout) error {
	last, err := lastEntry(ctx, c.Database, layout.Shards)
	if err == nil && last.isUnfinished() {
		return errMoving
	}
	return err
}

// Expire deletes the partitions that have expired under a retention as of some time, and returns them.
func Expire(ctx context.Context, c *cluster.Cluster, layout cluster.Layout, keep schema.Retention, asOf time.Time) (dropped []schema.Expired, err error) {
	if keep.Readings > 0 {
		keep.Readings += time.Since(asOf)
	}
	if expired, err := schema.FindExpired(ctx, c, layout, keep); err != nil || len(expired) == 0 {
		return nil, err
	}
	err = Rewrite(ctx, c, func(ctx context.Context, layout cluster.Layout) error {
		// The archive knows only of the values that are marked.
		if err := markReplaced(ctx, c, layout); err != nil {
			return err
		}
		dropped, err = schema.DropExpired(ctx, c, layout, keep)
		return err
	})
	return dropped, err
}

// MarkReplaced is [schema.MarkReplaced] on every shard.
func MarkReplaced(ctx context.Context, c *cluster.Cluster, layout cluster.Layout) error {
	if has, err := schema.HasReplaced(ctx, c.Database, layout.Shards...); err != nil || !has {
		return err
	}
	return Rewrite(ctx, c, func(ctx context.Context, layout cluster.Layout) error { return markReplaced(ctx, c, layout) })
}

func markReplaced(ctx context.Context, c *cluster.Cluster, layout cluster.Layout) error {
	for _, shard := range layout.Shards {
		if err := schema.MarkReplaced(ctx, c.Database, shard); err != nil {
			return err
		}
	}
	return nil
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
