package testenv

import (
	"context"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/local/embedded"
)

// sharedBrokers lives until the test binary exits.
var sharedBrokers = sync.OnceValues(func() ([]string, error) {
	if brokers := os.Getenv("SALTLINE_TEST_BROKERS"); brokers != "" {
		return strings.Split(brokers, ","), nil
	}
	broker, err := embedded.StartBroker(context.Background(), embedded.BrokerOptions{})
	if err != nil {
		return nil, err
	}
	return broker.ListenAddrs(), nil
})

// Kafka returns settings for the shared broker, with a topic and a group of the
// test's own. The topic is not created. It is deleted after the test, with any
// other whose name starts the same.
func Kafka(t testing.TB) config.Kafka {
	t.Helper()
	brokers, err := sharedBrokers()
	Must(t, err)
	cfg := kafkaConfig(brokers)
	cleanup(t, func(ctx context.Context) error { return deleteTopics(ctx, cfg) })
	return cfg
}

// PrivateKafka starts an embedded broker, in memory, that the test may close or
// script through Control.
func PrivateKafka(t testing.TB, options ...kfake.Opt) (*embedded.Broker, config.Kafka) {
	t.Helper()
	broker, err := embedded.StartBroker(t.Context(), embedded.BrokerOptions{}, options...)
	Must(t, err)
	t.Cleanup(broker.Close)
	return broker, kafkaConfig(broker.ListenAddrs())
}

// KafkaWithoutTopicIDs starts a broker that is too old for topic ids. upgrade
// restarts it, with its data and on its port, as one that has them.
func KafkaWithoutTopicIDs(t testing.TB) (cfg config.Kafka, upgrade func()) {
	t.Helper()
	old := kversion.Stable()
	for key, version := range map[kmsg.Key]int16{kmsg.Metadata: 8, kmsg.Fetch: 11, kmsg.Produce: 12, kmsg.OffsetCommit: 9, kmsg.OffsetFetch: 9, kmsg.TxnOffsetCommit: 5} {
		old.SetMaxKeyVersion(key.Int16(), version)
	}
	options := embedded.BrokerOptions{Dir: t.TempDir(), NoSync: true}
	broker, err := embedded.StartBroker(t.Context(), options, kfake.MaxVersions(old))
	Must(t, err)
	t.Cleanup(func() { broker.Close() })
	options.Port = int(netip.MustParseAddrPort(broker.Addr()).Port())
	return kafkaConfig(broker.ListenAddrs()), func() {
		broker.Close()
		upgraded, err := embedded.StartBroker(t.Context(), options)
		Must(t, err)
		broker = upgraded
	}
}

// KafkaClient returns a connected client that is closed after the test.
func KafkaClient(t testing.TB, cfg config.Kafka, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := connect.Kafka(t.Context(), cfg, options...)
	Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func kafkaConfig(brokers []string) config.Kafka {
	cfg := config.Default().Kafka
	cfg.Brokers, cfg.Topic, cfg.Group = slices.Clone(brokers), uniqueName(), uniqueName()
	return cfg
}

func deleteTopics(ctx context.Context, cfg config.Kafka) error {
	client, err := connect.Kafka(ctx, cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	own := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, cfg.Topic) })
	_, err = admin.DeleteTopics(ctx, own...)
	return err
}
