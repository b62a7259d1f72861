package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

// Verify is [consumers.Verify].
func (s *Service) Verify(ctx context.Context, since, until time.Time, found func(string)) (consumers.Verification, error) {
	// Asking first keeps a mistyped database from being created.
	if _, err := s.sink.Epoch(ctx); err != nil {
		return consumers.Verification{}, fmt.Errorf("read database %s: %w", s.config.ClickHouse.Database, err)
	}
	if err := s.sink.Migrate(ctx); err != nil {
		return consumers.Verification{}, err
	}
	return consumers.Verify(ctx, s.groupOptions(), s.sink, since, until, found)
}

// Replacement has the blank server at Addr take the place of a shard that is lost.
type Replacement struct {
	Lost uint32
	Addr string
}

// Resume is [consumers.Resume]. It first makes the replacements and prepares, as the database may be gone altogether.
func (s *Service) Resume(ctx context.Context, how consumers.ResumeOptions, replacements ...Replacement) (consumers.Resumed, error) {
	if err := s.ensureTopic(ctx); err != nil {
		return consumers.Resumed{}, err
	}
	if len(replacements) > 0 && how.From == consumers.FromStored {
		how.From = consumers.FromEarliest
	}
	how.Prepare = func(ctx context.Context) error {
		for _, r := range replacements {
			if err := s.sink.Replace(ctx, r.Lost, r.Addr); err != nil {
				return err
			}
		}
		if err := s.sink.Migrate(ctx); err != nil {
			return err
		}
		return s.shareDeletions(ctx)
	}
	done, err := consumers.Resume(ctx, s.groupOptions(), s.sink, how)
	if err == nil {
		// A backup from before a deletion has brought its rows back.
		if err := s.withShards(ctx, func(c *cluster.Cluster, layout cluster.Layout) error { return s.finishDeletions(ctx, c, layout) }); err != nil {
			done.Warnings = append(done.Warnings, "deleted readings may be back until a member removes them again: "+err.Error())
		}
	}
	for _, r := range replacements {
		done.Warnings = append(done.Warnings, r.Addr+" has taken a lost shard's place. Those of its rows that are older than Kafka holds are lost")
	}
	return done, err
}

func (s *Service) groupOptions() consumers.Options {
	return consumers.Options{Source: s.source, Group: s.config.Kafka.Group, SessionTimeout: s.config.Ingest.SessionTimeout, Log: s.log}
}
