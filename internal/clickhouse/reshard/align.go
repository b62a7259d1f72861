package reshard

import (
	"context"
	"errors"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// Align gives every server what all have a copy of, and the newest shard map
// with its views, in place of what a backup brought back. It leaves the map and
// the views to a move that is unfinished, and then reports false.
func Align(ctx context.Context, c *cluster.Cluster) (aligned bool, err error) {
	m := &Mover{Cluster: c}
	members, err := m.members(ctx)
	if err != nil {
		return false, err
	}
	if err := schema.PoolShared(ctx, c, members, "salted_devices", "devices_local", "retentions", "shard_moves", schema.RoamingTable); err != nil {
		return false, err
	}
	err = withMoveLock(ctx, c, members, func(ctx context.Context) error {
		survey, err := m.survey(ctx)
		if err != nil {
			return err
		}
		last, err := lastEntry(ctx, c.Database, survey.Reached)
		if err != nil || last.isUnfinished() {
			return err
		}
		if err := schema.PoolShared(ctx, c, members, "shard_maps"); err != nil {
			return err
		}
		if err := schema.SwitchViews(ctx, c, members, survey.Map); err != nil {
			return err
		}
		aligned = true
		return dropOtherViews(ctx, c.Database, members, survey.Map)
	})
	if errors.Is(err, ErrRunning) {
		return false, nil
	}
	return aligned, err
}
