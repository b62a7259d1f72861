package wiring

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/sinks"
)

// Source returns the topic of the settings.
func Source(cfg config.Config, log *slog.Logger) (consumers.Source, error) {
	client, err := connect.KafkaOptions(cfg.Kafka)
	return consumers.Source{Client: append(client, connect.KafkaLogger(log)), Topic: cfg.Kafka.Topic, Memory: int64(cfg.Ingest.Memory)}, err
}

// Sink returns the sink of the settings. The caller must close it.
func Sink(cfg config.Config, metrics prometheus.Registerer, log *slog.Logger) (*sinks.ClickHouse, error) {
	client, err := connect.ClickHouseOptions(cfg.ClickHouse)
	if err != nil {
		return nil, err
	}
	return sinks.New(sinks.Options{
		Client: client, Database: cfg.ClickHouse.Database, Cluster: cfg.ClickHouse.Cluster, Monthly: cfg.Storage.PartitionBy == "month",
		Rules: cfg.Rules(), Strategy: cfg.Salting.Placement(), Memory: int64(cfg.Ingest.Memory), Log: log, Metrics: metrics,
	})
}
