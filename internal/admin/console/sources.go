package console

import (
	"context"
	"time"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/admin/deadletters"
	"github.com/saltline/saltline/internal/admin/status"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/input/refusals"
	"github.com/saltline/saltline/internal/support/memo"
)

const (
	// freshness is how long all open pages share one look at a server. It is a
	// little less than the second that a page waits between two polls.
	freshness = 900 * time.Millisecond
	// patience turns a silent server into an error.
	patience = 10 * time.Second
	// latestLetters is how many dead letters the page groups by reason.
	latestLetters = 100
)

// sources is where the panels get their facts: the same code as the commands that print them.
type sources struct {
	monitor *status.Monitor

	view     func(context.Context) (*balance.View, error)
	status   func(context.Context) (*status.Report, error)
	shards   func(context.Context) (reshard.Status, error)
	refusals func(context.Context) (refusals.List, error)
	letters  func(context.Context) ([]deadletters.Letter, error)
}

func openSources(cfg config.Config) (s *sources, err error) {
	s = new(sources)
	if s.monitor, err = status.New(cfg); err != nil {
		return nil, err
	}
	s.view = shared(func(ctx context.Context) (*balance.View, error) {
		view, err := s.monitor.Salting.View(ctx)
		return &view, err
	})
	// A report bounds its own time, and holds its failures as problems.
	s.status = memo.Func(freshness, func(ctx context.Context) (*status.Report, error) { return s.monitor.Report(ctx), nil })
	s.shards = shared(reshard.NewMonitor(s.monitor.Cluster).Status)
	letters := deadletters.Store{Conn: s.monitor.Cluster.Conn(), Database: cfg.ClickHouse.Database, Topic: cfg.Kafka.Topic}
	s.letters = shared(func(ctx context.Context) ([]deadletters.Letter, error) {
		return letters.List(ctx, deadletters.Filter{}, latestLetters)
	})
	s.refusals = shared(func(ctx context.Context) (refusals.List, error) { return refusals.Read(ctx, cfg.Kafka) })
	return s, nil
}

func shared[V any](look func(context.Context) (V, error)) func(context.Context) (V, error) {
	return memo.Func(freshness, func(ctx context.Context) (V, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return look(ctx)
	})
}

// close ignores a failure, as nothing was written that it could lose.
func (s *sources) close() { _ = s.monitor.Close() }
