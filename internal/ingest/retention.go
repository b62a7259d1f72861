package ingest

import (
	"context"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/support/pause"
)

// expiryInterval is short beside a partition, which spans a day at least.
const expiryInterval = 10 * time.Minute

// RetentionChange is a difference between storage.retention and what the database holds to.
type RetentionChange struct {
	// From and To are 0 for keeping everything.
	From, To time.Duration
	// Expired is what To would delete now.
	Expired []schema.Expired
}

// Shortens reports whether the change deletes readings, now or later, that would have been kept.
func (c RetentionChange) Shortens() bool { return c.To > 0 && (c.From == 0 || c.To < c.From) }

// ApplyRetention puts storage.retention in force, and returns the partitions
// that it then deleted. If that is a change, it asks agree first, and stops at its error.
func (s *Service) ApplyRetention(ctx context.Context, agree func(RetentionChange) error) ([]schema.Expired, error) {
	shards, err := connect.Cluster(s.config.ClickHouse)
	if err != nil {
		return nil, err
	}
	defer shards.Close()
	layout, err := shards.Current(ctx)
	if err != nil {
		return nil, err
	}
	if change := (RetentionChange{From: layout.Retention.Keep, To: s.config.Storage.Retention.Truncate(time.Second)}); change.From != change.To {
		if change.Expired, err = schema.FindExpired(ctx, shards, layout, change.To); err != nil {
			return nil, err
		}
		if err := agree(change); err != nil {
			return nil, err
		}
		if err := schema.AgreeRetention(ctx, shards, change.To); err != nil {
			return nil, err
		}
	}
	return schema.DropExpired(ctx, shards)
}

// expire deletes partitions as they pass the retention that was agreed to, until ctx ends. The settings have no say in it.
func (s *Service) expire(ctx context.Context) {
	for {
		if err := s.expireOnce(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("could not look for expired partitions", "error", err)
		}
		if pause.For(ctx, expiryInterval) != nil {
			return
		}
	}
}

func (s *Service) expireOnce(ctx context.Context) error {
	shards, err := connect.Cluster(s.config.ClickHouse)
	if err != nil {
		return err
	}
	defer shards.Close()
	layout, err := shards.Current(ctx)
	if err != nil {
		return err
	}
	if agreed, set := layout.Retention.Keep, s.config.Storage.Retention.Truncate(time.Second); agreed != set {
		s.log.Warn("storage.retention is not what the database holds to: run 'ingest migrate' to apply it",
			"setting", config.FormatDuration(set), "database", config.FormatDuration(agreed))
	}
	dropped, err := schema.DropExpired(ctx, shards)
	for _, p := range dropped {
		s.log.Info("deleted an expired partition", "shard", p.Shard.Addr, "partition", p.ID, "rows", p.Rows)
	}
	return err
}
