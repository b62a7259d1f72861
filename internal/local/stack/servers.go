package stack

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/embedded"
)

// restartPause keeps a server that dies as soon as it is up from spinning.
const restartPause = time.Second

// startServers starts Kafka and ClickHouse, and puts them in place of any that
// the settings named.
func (s *Stack) startServers(ctx context.Context, options Options) (err error) {
	if s.folder, err = openFolder(options.Dir, options.Shards); err != nil {
		return err
	}
	s.stops = append(s.stops, s.folder.close)
	s.firstStart = !IsDataFolder(options.Dir)
	engine, err := embedded.Engine(ctx, options.Progress)
	if err != nil {
		return err
	}
	if err := s.withSpace(ctx, s.folder.save); err != nil {
		return err
	}
	if err := s.startKafka(ctx, options); err != nil {
		return err
	}
	if err := s.withSpace(ctx, func() error { return s.startClickHouse(ctx, options, engine) }); err != nil {
		return err
	}
	s.ConfigFile = s.folder.path(config.FileName)
	if err := s.withSpace(ctx, func() error { return s.folder.pointSettingsAt(s.Config) }); err != nil {
		return err
	}
	if err := s.startRetention(ctx); err != nil {
		return err
	}
	return s.startControl(ctx)
}

func (s *Stack) startKafka(ctx context.Context, options Options) (err error) {
	// The broker waits for space without a word.
	if refusal := spaceOf(options.Dir).refusal(); refusal != nil {
		s.log.Warn("the start may have to wait for space", "error", refusal, "folder", options.Dir)
	}
	s.broker, err = embedded.StartBroker(ctx, embedded.BrokerOptions{Dir: s.folder.path(kafkaDir), Port: options.KafkaPort, NoSync: options.NoSync})
	if err != nil {
		return err
	}
	s.stops = append(s.stops, func() error { s.broker.Close(); return nil })
	s.Addresses = append(s.Addresses, Address{"kafka", s.broker.Addr()})

	kafka := &s.Config.Kafka
	kafka.Brokers, kafka.Replication, kafka.TLS, kafka.SASL = []string{s.broker.Addr()}, 0, config.TLS{}, config.SASL{}
	s.launch(ctx, s.broker.Watch)
	s.launch(ctx, s.watchSpace)
	return nil
}

func (s *Stack) startClickHouse(ctx context.Context, options Options, engine string) error {
	settings := embedded.ClickHouseOptions{
		Engine: engine, Dir: s.folder.path(clickHouseDir), Shards: s.folder.Shards, Passwords: s.folder.Passwords,
		Port: options.ClickHousePort, HTTPPort: options.ClickHouseHTTPPort,
	}
	if options.Temporary {
		settings.Discard = options.Dir
	}
	cluster, err := embedded.StartClickHouse(ctx, settings)
	if err != nil {
		return err
	}
	s.clickHouse = cluster
	s.stops = append(s.stops, func() error { cluster.Close(); return nil })
	for i, server := range cluster.Servers {
		name := "clickhouse"
		if i > 0 {
			name = fmt.Sprint("clickhouse-", i+1)
		}
		s.Addresses = append(s.Addresses, Address{name, server.Addr()}, Address{name + "-http", "http://" + server.HTTPAddr()})
		s.launch(ctx, func(ctx context.Context) error { return s.supervise(ctx, server) })
	}

	database := s.Config.ClickHouse.Database
	s.Config.ClickHouse = cluster.Config()
	s.Config.ClickHouse.Database = database
	return nil
}

// supervise restarts a server whenever it dies, until ctx ends or it cannot be started.
func (s *Stack) supervise(ctx context.Context, server *embedded.Server) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-server.Exited():
		}
		s.log.Error("restarting ClickHouse", "error", server.Failure())
		time.Sleep(restartPause)
		if err := s.withSpace(ctx, func() error { return server.Start(ctx) }); err != nil && ctx.Err() == nil {
			return fmt.Errorf("restart ClickHouse: %w", err)
		}
	}
}
