package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// Kafka says where the readings topic is and how to create it.
type Kafka struct {
	Brokers     []string      `key:"brokers" default:"127.0.0.1:9092" doc:"Seed brokers, as host:port."`
	Topic       string        `key:"topic" default:"readings" doc:"Topic that holds the readings."`
	Group       string        `key:"group" default:"saltline" doc:"Consumer group of the ingest members."`
	Partitions  int           `key:"partitions" default:"16" doc:"Partitions of the topic, if saltline creates it."`
	Retention   time.Duration `key:"retention" default:"7d" doc:"How long Kafka keeps a record, if saltline creates the topic. 0 keeps it forever."`
	Replication int           `key:"replication" doc:"Replication factor of the topics that saltline creates. 0 means 3, or the number of brokers if that is less. Two Redpanda brokers give 1."`
	TLS         TLS           `key:"tls" doc:"Encryption of the connections to the brokers."`
	SASL        SASL          `key:"sasl" doc:"Authentication to the brokers."`
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9._-]{0,199}$`)

// Validate implements the check that follows loading.
func (k Kafka) Validate() error {
	for _, broker := range k.Brokers {
		if broker == "" || strings.Contains(broker, "/") {
			return errors.New("brokers: write each as host:port, with no scheme")
		}
	}
	switch {
	case len(k.Brokers) == 0:
		return errors.New("brokers: name at least one, as host:port")
	case !topicName.MatchString(k.Topic):
		return fmt.Errorf("topic: %q is not 1 to 200 letters, digits, dots, dashes and underscores", k.Topic)
	case k.Group == "":
		return errors.New("group: must not be empty")
	case k.Partitions < 1 || k.Partitions > math.MaxInt16:
		return fmt.Errorf("partitions: must be from 1 to %d", math.MaxInt16)
	case k.Retention != 0 && k.Retention < time.Second:
		return errors.New("retention: must be at least 1s, or 0 to keep records forever")
	case k.Replication < 0 || k.Replication > math.MaxInt16:
		return errors.New("replication: must be a number of brokers, or 0 to choose one")
	}
	return nil
}
