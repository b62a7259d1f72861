package sinks

import "context"

// LogDetachedParts warns of any server's parts that queries leave out, such as those that it found broken when it started.
func (s *ClickHouse) LogDetachedParts(ctx context.Context) {
	detached, err := s.cluster.DetachedParts(ctx)
	for _, parts := range detached {
		s.log.Warn(parts.String())
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("could not look for broken parts", "error", err)
	}
}
