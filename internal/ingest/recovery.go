package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/consumers"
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

// Resume prepares, as the database may be gone altogether, and then is [consumers.Resume].
func (s *Service) Resume(ctx context.Context, how consumers.ResumeOptions) (consumers.Resumed, error) {
	if err := s.Prepare(ctx); err != nil {
		return consumers.Resumed{}, err
	}
	return consumers.Resume(ctx, s.groupOptions(), s.sink, how)
}

func (s *Service) groupOptions() consumers.Options {
	return consumers.Options{Source: s.source, Group: s.config.Kafka.Group, SessionTimeout: s.config.Ingest.SessionTimeout, Log: s.log}
}
