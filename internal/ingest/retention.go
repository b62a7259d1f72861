package ingest

import (
	"context"
	"errors"
	"time"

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
func (s *Service) ApplyRetention(ctx context.Context, agree func(RetentionChange) error) (dropped []schema.Expired, err error) {
	err = s.withShards(ctx, func(c *cluster.Cluster, layout cluster.Layout) error {
		dropped, err = s.applyRetention(ctx, c, layout, agree)
		return err
	})
	return dropped, err
}

func (s *Service) applyRetention(ctx context.Context, shards *cluster.Cluster, layout cluster.Layout, agree func(RetentionChange) error) ([]schema.Expired, error) {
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
	dropped, err := s.dropExpired(ctx, shards, layout, s.retention())
	if errors.Is(err, cluster.ErrLocked) {
		return nil, nil // A member is at its upkeep, and will see to it.
	}
	return dropped, err
}

// dropExpired goes by the time of the oldest batch that is not stored yet. A day that
// was archived before such a batch's rows arrive would lack them in its hourly figures.
func (s *Service) dropExpired(ctx context.Context, shards *cluster.Cluster, layout cluster.Layout, keep schema.Retention) ([]schema.Expired, error) {
	// A batch accepts readings by the time that it was begun, which is at most this long before it is sealed.
	const openFor = 2 * time.Minute
	asOf := time.Now()
	_, positions, err := s.positions(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range positions {
		if id := p.Mark.Unfinished(); id != 0 && id.Time().Before(asOf) {
			asOf = id.Time()
		}
	}
	return reshard.Expire(ctx, shards, layout, keep, asOf.Add(-openFor))
}
