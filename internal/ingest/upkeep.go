package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	// upkeepInterval is short beside a partition, which spans a day at least.
	upkeepInterval = 10 * time.Minute
	// upkeepRetry is the pause while there is work left, or after a failure.
	upkeepRetry = 5 * time.Second
	// leftoverAge is longer than a flow leaves any part unmerged.
	leftoverAge = time.Minute
)

// keepUp converts the rows of the release before, finishes deletions that were interrupted, marks replaced values, deletes
// partitions as they pass the retention that was agreed to, and summarizes what merges have left over, until ctx ends.
// The settings have no say in that.
func (s *Service) keepUp(ctx context.Context) {
	for retry := upkeepRetry; ; {
		wait := upkeepInterval
		switch done, err := s.keepUpOnce(ctx); {
		case ctx.Err() != nil:
			return
		case err != nil && !errors.Is(err, cluster.ErrLocked):
			s.log.Warn("could not convert, mark, delete or summarize stored rows", "error", err)
			wait, retry = retry, min(2*retry, upkeepInterval)
		case !done || err != nil:
			wait, retry = upkeepRetry, upkeepRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		case <-s.sink.ListGrew():
		}
	}
}

func (s *Service) keepUpOnce(ctx context.Context) (done bool, err error) {
	err = s.withShards(ctx, func(c *cluster.Cluster, layout cluster.Layout) error {
		members, err := c.Members(ctx)
		if err != nil {
			return err
		}
		if done, err = reshard.Convert(ctx, c, members); done {
			err = errors.Join(err, s.finishDeletions(ctx, c, layout))
		}
		return errors.Join(err, reshard.MarkReplaced(ctx, c, layout), s.expire(ctx, c, layout), schema.Summarize(ctx, c.Database, layout.Shards, leftoverAge))
	})
	return done, err
}

func (s *Service) expire(ctx context.Context, shards *cluster.Cluster, layout cluster.Layout) error {
	agreed, err := schema.AgreedRetention(ctx, shards, layout)
	if err != nil {
		return err
	}
	if agreed != s.retention() {
		s.log.Warn("storage.retention is not what the database holds to: run 'ingest migrate' to apply it",
			"database_retention", config.FormatDuration(agreed.Readings), "database_rollup_retention", config.FormatDuration(agreed.Rollup))
	}
	dropped, err := s.dropExpired(ctx, shards, layout, agreed)
	for _, p := range dropped {
		s.log.Info("deleted an expired partition", "shard", p.Shard.Addr, "table", p.Table, "partition", p.ID, "rows", p.Rows)
	}
	return err
}
