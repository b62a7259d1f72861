// Package topic creates, describes and writes to Kafka topics.
package topic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/support/pause"
)

const (
	maxDefaultReplication = 3
	ensureTimeout         = time.Minute
	topicPollInterval     = 50 * time.Millisecond
)

// Spec is how to create a topic.
type Spec struct {
	Name        string
	Partitions  int
	Replication int           // 0 is 3, or as many as a smaller cluster allows
	Retention   time.Duration // 0 keeps records forever
	// SegmentAge is how long a segment stays open. Kafka deletes only closed
	// ones, so a short retention needs it. 0 leaves it to the broker.
	SegmentAge time.Duration
	// Compact keeps only the last record of each key.
	Compact bool
	// OnCreate, if set, is run by the one caller that creates the topic.
	OnCreate func(ctx context.Context, client *kgo.Client, id [16]byte) error
}

// Info describes a topic that exists.
type Info struct {
	ID         [16]byte
	Partitions int
	// Created is true for the one caller that created the topic.
	Created bool
}

// SameID reports whether two ids, seen under one name, may be of the same topic.
// A broker without topic ids gives zero, and its upgrade gives each topic an id.
func SameID(a, b [16]byte) bool { return a == b || a == [16]byte{} || b == [16]byte{} }

// Ensure creates the topic if it is missing, and waits until the brokers
// know it. A topic that exists is left as it is, and needs no right to create
// topics. Any number of processes may call it at once.
func Ensure(ctx context.Context, client *kgo.Client, topic Spec) (Info, error) {
	ctx, cancel := context.WithTimeout(ctx, ensureTimeout)
	defer cancel()
	var exists, created bool
	for {
		metadata, err := describe(ctx, client, topic.Name)
		if err != nil {
			return Info{}, fmt.Errorf("look up topic %s in Kafka (is it running, and is kafka.brokers right?): %w", topic.Name, err)
		}
		found := metadata.Topics[0]
		err = kerr.ErrorForCode(found.ErrorCode)
		switch {
		case err == nil && len(found.Partitions) > 0:
			if created && topic.OnCreate != nil {
				err = topic.OnCreate(ctx, client, found.TopicID)
			}
			return Info{ID: found.TopicID, Partitions: len(found.Partitions), Created: created}, err
		case errors.Is(err, kerr.UnknownTopicOrPartition) && !exists && len(metadata.Brokers) > 0:
			err := create(ctx, client, topic, len(metadata.Brokers))
			if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return Info{}, fmt.Errorf("create topic %s: %w", topic.Name, err)
			}
			exists, created = true, err == nil
			continue
		case err != nil && !kerr.IsRetriable(err):
			return Info{}, fmt.Errorf("look up topic %s: %w", topic.Name, err)
		}
		if pause.For(ctx, topicPollInterval) != nil {
			return Info{}, fmt.Errorf("wait for topic %s to appear: %w", topic.Name, ctx.Err())
		}
	}
}

// Describe returns a topic as a broker has it now.
func Describe(ctx context.Context, client *kgo.Client, name string) (Info, error) {
	metadata, err := describe(ctx, client, name)
	if err != nil {
		return Info{}, err
	}
	found := metadata.Topics[0]
	if err = kerr.ErrorForCode(found.ErrorCode); err == nil && len(found.Partitions) == 0 {
		err = kerr.LeaderNotAvailable
	}
	return Info{ID: found.TopicID, Partitions: len(found.Partitions)}, err
}

// Retention returns how long a topic keeps its records, or 0 if time deletes none.
func Retention(ctx context.Context, client *kgo.Client, name string) (time.Duration, error) {
	configs, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, name)
	if err != nil {
		return 0, err
	}
	for _, setting := range configs[0].Configs {
		// 43 bits of milliseconds fit a Duration.
		if ms, err := strconv.ParseInt(setting.MaybeValue(), 10, 43); setting.Key == "retention.ms" && err == nil && ms > 0 {
			return time.Duration(ms) * time.Millisecond, nil
		}
	}
	return 0, configs[0].Err
}

// describe asks a broker, since kadm would answer from the client's cache.
func describe(ctx context.Context, client *kgo.Client, name string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	response, err := request.RequestWith(ctx, client)
	if err == nil && len(response.Topics) != 1 {
		err = fmt.Errorf("the broker described %d topics instead of one", len(response.Topics))
	}
	return response, err
}

func create(ctx context.Context, client *kgo.Client, topic Spec, brokers int) (err error) {
	factors := []int{cmp.Or(topic.Replication, min(brokers, maxDefaultReplication))}
	if topic.Replication == 0 && brokers == 2 {
		// Redpanda refuses an even factor. It takes 3 if a third broker is only down.
		factors = append(factors, 3, 1)
	}
	for _, replication := range factors {
		if err = createReplicated(ctx, client, topic, replication); !errors.Is(err, kerr.InvalidReplicationFactor) {
			break
		}
	}
	return err
}

func createReplicated(ctx context.Context, client *kgo.Client, topic Spec, replication int) error {
	retention := int64(-1)
	if topic.Retention > 0 {
		retention = topic.Retention.Milliseconds()
	}
	// A majority holds each acknowledged record. Two replicas have no majority
	// that survives a loss, so they stay writable with one.
	inSync := (replication + 1) / 2
	configs := map[string]*string{
		"cleanup.policy":      new("delete"),
		"retention.ms":        new(strconv.FormatInt(retention, 10)),
		"min.insync.replicas": new(strconv.Itoa(inSync)),
	}
	if topic.Compact {
		configs["cleanup.policy"] = new("compact")
	}
	if topic.SegmentAge > 0 {
		configs["segment.ms"] = new(strconv.FormatInt(topic.SegmentAge.Milliseconds(), 10))
	}
	response, err := kadm.NewClient(client).CreateTopic(ctx, int32(topic.Partitions), int16(replication), configs, topic.Name)
	if err != nil && response.ErrMessage != "" {
		return fmt.Errorf("%s: %w", response.ErrMessage, err)
	}
	return err
}
