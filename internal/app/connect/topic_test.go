package connect_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
)

func TestConcurrentStartsCreateOneTopic(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	var (
		starts   sync.WaitGroup
		creators atomic.Int32
		ids      [8][16]byte
	)
	for i := range ids {
		client := testenv.KafkaClient(t, cfg)
		starts.Go(func() {
			info, err := topic.Ensure(t.Context(), client, connect.ReadingsTopic(cfg))
			if err != nil || info.Partitions != 16 {
				t.Errorf("got %+v, %v", info, err)
			}
			if info.Created {
				creators.Add(1)
			}
			ids[i] = info.ID
		})
	}
	starts.Wait()
	if creators.Load() != 1 {
		t.Errorf("%d callers created the topic", creators.Load())
	}

	cfg.Partitions = 4
	later, err := topic.Ensure(t.Context(), testenv.KafkaClient(t, cfg), connect.ReadingsTopic(cfg))
	testenv.Must(t, err)
	for _, id := range ids {
		if want := (topic.Info{ID: id, Partitions: 16}); later != want || id == [16]byte{} {
			t.Errorf("a later start got %+v, want %+v", later, want)
		}
	}
}

// ensureAndDescribe returns "replicas min.insync.replicas retention.ms" and the
// leader of partition 0.
func ensureAndDescribe(t *testing.T, client *kgo.Client, cfg config.Kafka) (safety string, leader int) {
	t.Helper()
	_, err := topic.Ensure(t.Context(), client, connect.ReadingsTopic(cfg))
	testenv.Must(t, err)
	admin := kadm.NewClient(client)
	testenv.Eventually(t, func() error {
		topics, err := admin.ListTopics(t.Context(), cfg.Topic)
		testenv.Must(t, err)
		described, err := admin.DescribeTopicConfigs(t.Context(), cfg.Topic)
		testenv.Must(t, err)
		values := map[string]string{}
		for _, entry := range described[0].Configs {
			values[entry.Key] = entry.MaybeValue()
		}
		first := topics[cfg.Topic].Partitions[0]
		safety, leader = fmt.Sprint(len(first.Replicas), " ", values["min.insync.replicas"], " ", values["retention.ms"]), int(first.Leader)
		return errors.Join(topics.Error(), described[0].Err)
	})
	return safety, leader
}

func TestReplicationFollowsTheBrokers(t *testing.T) {
	t.Parallel()
	for brokers, want := range map[int]string{1: "1 1 604800000", 2: "2 1 604800000", 3: "3 2 604800000", 5: "3 2 604800000"} {
		cluster := kfake.MustCluster(kfake.NumBrokers(brokers))
		t.Cleanup(cluster.Close)
		cfg := config.Default().Kafka
		cfg.Brokers = cluster.ListenAddrs()
		if got, _ := ensureAndDescribe(t, testenv.KafkaClient(t, cfg), cfg); got != want {
			t.Errorf("%d brokers: got %s, want %s", brokers, got, want)
		}
	}
}

func TestTwoBrokersThatRefuseAnEvenFactor(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(2))
	t.Cleanup(cluster.Close)
	cluster.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		wanted := request.(*kmsg.CreateTopicsRequest).Topics[0]
		refusal := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		refusal.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: wanted.Topic, ErrorCode: kerr.InvalidReplicationFactor.Code}}
		return refusal, nil, wanted.ReplicationFactor%2 == 0
	})
	cfg := config.Default().Kafka
	cfg.Brokers = cluster.ListenAddrs()
	if got, _ := ensureAndDescribe(t, testenv.KafkaClient(t, cfg), cfg); got != "1 1 604800000" {
		t.Errorf("got %s", got)
	}
}

func TestZeroRetentionKeepsForever(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	cfg.Retention, cfg.Replication = 0, 1
	if got, _ := ensureAndDescribe(t, testenv.KafkaClient(t, cfg), cfg); got != "1 1 -1" {
		t.Errorf("got %s", got)
	}
}

func TestTooMuchReplicationIsRefused(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	cfg.Replication = 99
	_, err := topic.Ensure(t.Context(), testenv.KafkaClient(t, cfg), connect.ReadingsTopic(cfg))
	if err == nil || !strings.Contains(err.Error(), "INVALID_REPLICATION_FACTOR") {
		t.Errorf("got %v", err)
	}
}

func TestApacheTopicOutlivesItsLeader(t *testing.T) {
	cluster, cfg := testenv.ApacheKafka(t, 3)
	cfg.Partitions = 1
	client := testenv.KafkaClient(t, cfg, kgo.DefaultProduceTopic(cfg.Topic))
	safety, leader := ensureAndDescribe(t, client, cfg)
	if safety != "3 2 604800000" {
		t.Errorf("got %s", safety)
	}
	for want, fault := range []func(int){func(int) {}, cluster.Kill, cluster.Restart} {
		fault(leader)
		record, err := client.ProduceSync(t.Context(), kgo.StringRecord("x")).First()
		testenv.Must(t, err)
		if record.Offset != int64(want) {
			t.Errorf("record %d has offset %d", want, record.Offset)
		}
	}
}
