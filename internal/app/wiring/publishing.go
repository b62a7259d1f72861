// Package wiring builds the publisher, the source and the sink from the settings.
package wiring

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/salting"
)

// Publisher returns a publisher that creates the topics if they are missing.
//
// It succeeds while Kafka is absent, so that a service can start first; a
// command that cannot wait should check [publisher.Publisher.Ready]. The
// registerer may be nil.
func Publisher(ctx context.Context, cfg config.Config, registerer prometheus.Registerer, log *slog.Logger) (*publisher.Publisher, error) {
	connection, err := connect.KafkaOptions(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	codec, _ := cfg.Publisher.Codec() // Loading has checked it.
	return publisher.New(ctx, publisher.Options{
		Brokers:            cfg.Kafka.Brokers,
		Topic:              cfg.Kafka.Topic,
		Client:             connection,
		Rules:              new(cfg.Rules()),
		MaxRecordBytes:     int(cfg.Publisher.MaxRecordBytes),
		MaxBufferedBytes:   int64(cfg.Publisher.MaxBufferedBytes),
		Timeout:            cfg.Publisher.Timeout,
		Compression:        &codec,
		Strategy:           cfg.Salting.Placement(),
		Salting:            cfg.Salting.Planner(),
		Mode:               salting.Mode(cfg.Salting.Mode),
		ControlReplication: cfg.Kafka.Replication,
		Prepare: func(ctx context.Context, client *kgo.Client) error {
			_, err := topic.Ensure(ctx, client, connect.ReadingsTopic(cfg.Kafka))
			return err
		},
		StartOffline: true,
		Metrics:      registerer,
		Log:          log,
	})
}
