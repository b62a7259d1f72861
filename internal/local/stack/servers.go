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
func (s *Stack) startServers(ctx context.Context, options Options) error {
	data, err := openFolder(options.Dir, options.Shards)
	if err != nil {
		return err
	}
	s.stops = append(s.stops, data.close)
	engine, err := embedded.Engine(ctx, options.Progress)
	if err != nil {
		return err
	}
	if err := data.save(); err != nil {
		return err
	}
	if err := s.startKafka(ctx, options, data); err != nil {
		return err
	}
	if err := s.startClickHouse(ctx, options, data, engine); err != nil {
		return err
	}
	s.ConfigFile = data.path(config.FileName)
	return data.pointSettingsAt(s.Config)
}

func (s *Stack) startKafka(ctx context.Context, options Options, data *folder) error {
	broker, err := embedded.StartBroker(ctx, embedded.BrokerOptions{Dir: data.path(kafkaDir), Port: options.KafkaPort, NoSync: options.NoSync})
	if err != nil {
		return err
	}
	s.stops = append(s.stops, func() error { broker.Close(); return nil })
	s.Addresses = append(s.Addresses, Address{"kafka", broker.Addr()})

	kafka := s.Config.Kafka
	kafka.Brokers, kafka.Replication, kafka.TLS, kafka.SASL = []string{broker.Addr()}, 0, config.TLS{}, config.SASL{}
	s.Config.Kafka = kafka
	s.launch(ctx, func(ctx context.Context) error { return s.enforceRetention(ctx, kafka) })
	return nil
}

func (s *Stack) startClickHouse(ctx context.Context, options Options, data *folder, engine string) error {
	settings := embedded.ClickHouseOptions{
		Engine: engine, Dir: data.path(clickHouseDir), Shards: data.Shards, Passwords: data.Passwords,
		Port: options.ClickHousePort, HTTPPort: options.ClickHouseHTTPPort,
	}
	if options.Temporary {
		settings.Discard = options.Dir
	}
	cluster, err := embedded.StartClickHouse(ctx, settings)
	if err != nil {
		return err
	}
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
		if err := server.Start(ctx); err != nil && ctx.Err() == nil {
			return fmt.Errorf("restart ClickHouse: %w", err)
		}
	}
}
