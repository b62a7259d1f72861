package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/config"
	"github.com/saltline/saltline/internal/control"
	"github.com/saltline/saltline/internal/topic"
)

// These live in package topic, which the public publisher can import without
// taking in the settings and their dependencies.
type (
	// Topic is how to create a topic.
	Topic = topic.Spec
	// TopicInfo describes a topic that exists.
	TopicInfo = topic.Info
)

// EnsureTopic is [topic.Ensure].
func EnsureTopic(ctx context.Context, client *kgo.Client, spec Topic) (TopicInfo, error) {
	return topic.Ensure(ctx, client, spec)
}

// ReadingsTopic returns the topic of the readings. Whoever creates it records
// that it is saltline's own, which is what lets gateways salt it by default.
func ReadingsTopic(cfg config.Kafka) Topic {
	return Topic{
		Name: cfg.Topic, Partitions: cfg.Partitions, Replication: cfg.Replication, Retention: cfg.Retention,
		OnCreate: ControlTopics(cfg).MarkCreated,
	}
}

// ControlTopics returns the control topics that go with the readings topic.
func ControlTopics(cfg config.Kafka) control.Topics {
	return control.Topics{Readings: cfg.Topic, Replication: cfg.Replication}
}
