package console

import (
	"context"
	"errors"
	"time"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/admin/deadletters"
	"github.com/saltline/saltline/internal/admin/status"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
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
	salting *balance.Cluster
	cluster *cluster.Cluster
	monitor *status.Monitor

	view    func(context.Context) (*balance.View, error)
	status  func(context.Context) (*status.Report, error)
	shards  func(context.Context) (reshard.Status, error)
	letters func(context.Context) ([]deadletters.Letter, error)
}

func openSources(cfg config.Config) (s *sources, err error) {
	s = new(sources)
	if s.cluster, err = connect.Cluster(cfg.ClickHouse); err != nil {
		return nil, err
	}
	if s.monitor, err = status.New(cfg); err != nil {
		return nil, errors.Join(err, s.cluster.Close())
	}
	if s.salting, err = balance.New(cfg); err != nil {
		return nil, errors.Join(err, s.cluster.Close(), s.monitor.Close())
	}
	s.view = shared(func(ctx context.Context) (*balance.View, error) {
		view, err := s.salting.View(ctx)
		return &view, err
	})
	// A report bounds its own time, and holds its failures as problems.
	s.status = memo.Func(freshness, func(ctx context.Context) (*status.Report, error) { return s.monitor.Report(ctx), nil })
	s.shards = shared(reshard.NewMonitor(s.cluster).Status)
	letters := deadletters.Store{Conn: s.cluster.Conn(), Database: cfg.ClickHouse.Database, Topic: cfg.Kafka.Topic}
	s.letters = shared(func(ctx context.Context) ([]deadletters.Letter, error) {
		return letters.List(ctx, deadletters.Filter{}, latestLetters)
	})
	return s, nil
}

func shared[V any](look func(context.Context) (V, error)) func(context.Context) (V, error) {
	return memo.Func(freshness, func(ctx context.Context) (V, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return look(ctx)
	})
}

// close ignores failures, as nothing was written that they could lose.
func (s *sources) close() {
	s.salting.Close()
	_, _ = s.monitor.Close(), s.cluster.Close()
}
