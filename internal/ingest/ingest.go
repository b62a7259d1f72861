// Package ingest runs a member of the consumer group from the settings.
package ingest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/support/pause"
	"github.com/saltline/saltline/sinks"
)

// startPause is the wait between tries to reach servers that are not up yet.
const startPause = time.Second

// Service is one member with its sink.
type Service struct {
	config config.Config
	log    *slog.Logger
	source consumers.Source
	sink   *sinks.ClickHouse
	member *consumers.Member
	// starting is why the member has not been started yet, or nil once it has.
	starting atomic.Pointer[error]
}

// New returns a service that has not connected yet. The caller must close it.
func New(cfg config.Config, metrics prometheus.Registerer, log *slog.Logger) (*Service, error) {
	source, err := wiring.Source(cfg, log)
	if err != nil {
		return nil, err
	}
	sink, err := wiring.Sink(cfg, metrics, log)
	if err != nil {
		return nil, err
	}
	s := &Service{config: cfg, log: log, source: source, sink: sink}
	options := s.groupOptions()
	options.Metrics = metrics
	s.member = consumers.NewMember(options, sink)
	s.starting.Store(new(errors.New("starting")))
	return s, nil
}

// Close closes the connections.
func (s *Service) Close() error { return s.sink.Close() }

// Prepare creates the topic and the tables, or upgrades the tables, where that is needed.
func (s *Service) Prepare(ctx context.Context) error {
	if err := s.ensureTopic(ctx); err != nil {
		return err
	}
	return s.sink.Migrate(ctx)
}

// prepareToRun is [Service.Prepare], but does without a shard that is down if there is nothing to migrate.
func (s *Service) prepareToRun(ctx context.Context) error {
	if err := s.ensureTopic(ctx); err != nil {
		return err
	}
	err := s.sink.Migrate(ctx)
	if isUnreachable(err) && s.sink.SkipMigration(ctx) == nil {
		return nil
	}
	if err != nil {
		return err
	}
	return s.shareDeletions(ctx)
}

func (s *Service) withKafka(use func(*kgo.Client) error) error {
	client, err := kgo.NewClient(s.source.Client...)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// withShards needs every shard to answer.
func (s *Service) withShards(ctx context.Context, use func(*cluster.Cluster, cluster.Layout) error) error {
	c, err := connect.Cluster(s.config.ClickHouse)
	if err != nil {
		return err
	}
	defer c.Close()
	layout, err := c.Current(ctx)
	if err != nil {
		return err
	}
	return use(c, layout)
}

func (s *Service) ensureTopic(ctx context.Context) error {
	return s.withKafka(func(client *kgo.Client) error {
		_, err := topic.Ensure(ctx, client, connect.ReadingsTopic(s.config.Kafka))
		return err
	})
}

func (s *Service) positions(ctx context.Context) (readings consumers.Topic, positions []consumers.Position, err error) {
	err = s.withKafka(func(client *kgo.Client) error {
		readings, positions, err = s.source.Positions(ctx, client, s.config.Kafka.Group)
		return err
	})
	return readings, positions, err
}

// Run prepares, waiting for servers that cannot be reached yet, and then stores
// readings until ctx ends. It returns nil after a clean stop.
func (s *Service) Run(ctx context.Context) error {
	for err := s.prepareToRun(ctx); err != nil; err = s.prepareToRun(ctx) {
		if ctx.Err() != nil {
			return nil
		}
		if !isUnreachable(err) {
			return err
		}
		s.starting.Store(new(err))
		s.log.Warn("waiting for Kafka and ClickHouse (check kafka.brokers and clickhouse.dsn)", "error", err)
		if pause.For(ctx, startPause) != nil {
			return nil
		}
	}
	s.sink.LogDetachedParts(ctx)
	s.starting.Store(nil)
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	upkeep.Go(func() { s.keepUp(ctx) })
	return s.member.Run(ctx)
}

// isUnreachable tells a server that is away from one that refuses us, which waiting would not mend.
func isUnreachable(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Ready returns nil while the member is able to store, and otherwise why it is not.
func (s *Service) Ready(context.Context) error {
	if starting := s.starting.Load(); starting != nil {
		return *starting
	}
	return s.member.Ready()
}
