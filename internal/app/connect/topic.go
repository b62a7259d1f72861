package connect

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/kafka/topic"
)

// ReadingsTopic returns the topic of the readings. Whoever creates it records
// that it is saltline's own, which is what lets gateways salt it by default.
func ReadingsTopic(cfg config.Kafka) topic.Spec {
	return topic.Spec{
		Name: cfg.Topic, Partitions: cfg.Partitions, Replication: cfg.Replication, Retention: cfg.Retention,
		OnCreate: ControlTopics(cfg).MarkCreated,
	}
}

// ControlTopics returns the control topics that go with the readings topic.
func ControlTopics(cfg config.Kafka) control.Topics {
	return control.Topics{Readings: cfg.Topic, Replication: cfg.Replication}
}

// ReadCommitted visits the [topic.Follower.Backlog] of a topic.
func ReadCommitted(ctx context.Context, cfg config.Kafka, name string, visit func(*kgo.Record) error) error {
	options, err := KafkaOptions(cfg)
	if err != nil {
		return err
	}
	records, err := topic.Follower{Client: options, Topic: topic.Spec{Name: name}}.Backlog(ctx)
	for _, record := range records {
		if err := visit(record); err != nil {
			return fmt.Errorf("read offset %d of topic %s: %w", record.Offset, name, err)
		}
	}
	return err
}
