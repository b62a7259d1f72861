package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// RetentionChange is a difference between the settings and what the database holds to.
type RetentionChange struct {
	From, To schema.Retention
	// Expired is what To would delete now.
	Expired []schema.Expired
}

// Shortens reports whether the change deletes data, now or later, that would have been kept.
func (c RetentionChange) Shortens() bool {
	shorter := func(from, to time.Duration) bool { return to > 0 && (from == 0 || to < from) }
	return shorter(c.From.Readings, c.To.Readings) || shorter(c.From.Rollup, c.To.Rollup)
}

func (s *Service) retention() schema.Retention {
	return schema.Retention{Readings: s.config.Storage.Retention.Truncate(time.Second), Rollup: s.config.Storage.RollupRetention.Truncate(time.Second)}
}

// ApplyRetention puts the settings' retention in force, and returns the partitions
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
	agreed, err := schema.AgreedRetention(ctx, shards, layout)
	if err != nil {
		return nil, err
	}
	if change := (RetentionChange{From: agreed, To: s.retention()}); change.From != change.To {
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
	dropped, err := reshard.Expire(ctx, shards)
	if errors.Is(err, cluster.ErrLocked) {
		return nil, nil // A member is at its upkeep, and will see to it.
	}
	return dropped, err
}
