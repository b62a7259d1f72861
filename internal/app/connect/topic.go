package connect

import (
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
