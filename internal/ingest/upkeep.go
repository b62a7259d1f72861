package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// upkeepInterval is short beside a partition, which spans a day at least.
	upkeepInterval = 10 * time.Minute
	// upkeepRetry is the pause while there is work left, or after a failure.
	upkeepRetry = 5 * time.Second
)

// keepUp converts the rows of the release before, and deletes partitions as they pass
// the retention that was agreed to, until ctx ends. The settings have no say in that.
func (s *Service) keepUp(ctx context.Context) {
	for retry := upkeepRetry; ; {
		wait := upkeepInterval
		switch done, err := s.keepUpOnce(ctx); {
		case ctx.Err() != nil:
			return
		case err != nil && !errors.Is(err, cluster.ErrLocked):
			s.log.Warn("could not convert old rows or delete expired ones", "error", err)
			wait, retry = retry, min(2*retry, upkeepInterval)
		case !done:
			wait, retry = upkeepRetry, upkeepRetry
		}
		if pause.For(ctx, wait) != nil {
			return
		}
	}
}

func (s *Service) keepUpOnce(ctx context.Context) (done bool, err error) {
	shards, err := connect.Cluster(s.config.ClickHouse)
	if err != nil {
		return false, err
	}
	defer shards.Close()
	members, err := shards.Members(ctx)
	if err != nil {
		return false, err
	}
	done, err = reshard.Convert(ctx, shards, members)
	return done, errors.Join(err, s.expire(ctx, shards))
}

func (s *Service) expire(ctx context.Context, shards *cluster.Cluster) error {
	layout, err := shards.Current(ctx)
	if err != nil {
		return err
	}
	agreed, err := schema.AgreedRetention(ctx, shards, layout)
	if err != nil {
		return err
	}
	if agreed != s.retention() {
		s.log.Warn("storage.retention is not what the database holds to: run 'ingest migrate' to apply it",
			"database_retention", config.FormatDuration(agreed.Readings), "database_rollup_retention", config.FormatDuration(agreed.Rollup))
	}
	dropped, err := s.dropExpired(ctx, shards)
	for _, p := range dropped {
		s.log.Info("deleted an expired partition", "shard", p.Shard.Addr, "table", p.Table, "partition", p.ID, "rows", p.Rows)
	}
	return err
}
