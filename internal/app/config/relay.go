package config

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/saltline/saltline/reading"
)

// What the key of a relayed record may hold.
const (
	RelayKeyIgnored = "ignore"
	RelayKeyDevice  = "device"
	RelayKeyTopic   = "topic"
)

// Relay says which of the user's own topics are turned into readings, and how.
type Relay struct {
	Topics      []string      `key:"topics" doc:"Topics to read, in the same cluster as kafka.topic."`
	Mapping     string        `key:"mapping" default:"native" doc:"Name of the mapping by which a record is read, unless it carries an MQTT topic."`
	Key         string        `key:"key" default:"ignore" doc:"What a record's key holds: device (used if the value names none), topic (an MQTT topic, which picks the mapping) or ignore."`
	TopicHeader string        `key:"topic_header" doc:"Record header that holds an MQTT topic, which picks the mapping."`
	Start       string        `key:"start" default:"earliest" doc:"Where to start in a partition that the group has never read: earliest, or a past time such as 2026-12-30T10:00:00Z."`
	Group       string        `key:"group" doc:"Consumer group of the relays. By default kafka.group with -relay after it."`
	Timeout     time.Duration `key:"timeout" default:"10s" doc:"How long Kafka waits for a silent relay before it aborts its transaction and hands on its partitions. After a crash, ingest is held up for about as long."`
	Listen      string        `key:"listen" default:"127.0.0.1:8082" doc:"Address of /metrics, /healthz and /readyz, or off. Give each relay on a machine its own."`
}

// StartTime returns the time in Start, which is zero for earliest.
func (r Relay) StartTime() (time.Time, error) {
	if r.Start == "earliest" {
		return time.Time{}, nil
	}
	return reading.ParseTime(r.Start, time.UTC)
}

// Validate implements the check that follows loading.
func (r Relay) Validate() error {
	switch _, err := r.StartTime(); {
	case err != nil:
		// "latest" would move with each restart, and skip what came in between.
		return fmt.Errorf("start: %q is neither earliest nor a time; to start from now, give the current time", r.Start)
	case !slices.Contains([]string{RelayKeyIgnored, RelayKeyDevice, RelayKeyTopic}, r.Key):
		return fmt.Errorf("key: %q is not device, topic or ignore", r.Key)
	case r.Key == RelayKeyTopic && r.TopicHeader != "":
		return errors.New("topic_header: the key holds the topic already")
	case r.Timeout < time.Second:
		return errors.New("timeout: must be at least 1s")
	}
	return nil
}
