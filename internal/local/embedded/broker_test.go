package embedded_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

func TestARestartKeepsRecordsAndOffsets(t *testing.T) {
	t.Parallel()
	options, cfg := embedded.BrokerOptions{Dir: t.TempDir()}, config.Default().Kafka
	cfg.Partitions = 1
	start := func() (*embedded.Broker, *kgo.Client) {
		broker, err := embedded.StartBroker(t.Context(), options)
		testenv.Must(t, err)
		t.Cleanup(broker.Close)
		cfg.Brokers = broker.ListenAddrs()
		return broker, testenv.KafkaClient(t, cfg, kgo.DefaultProduceTopic(cfg.Topic))
	}

	broker, client := start()
	_, err := topic.Ensure(t.Context(), client, connect.ReadingsTopic(cfg))
	testenv.Must(t, err)
	for range 2 {
		testenv.Must(t, client.ProduceSync(t.Context(), kgo.StringRecord("x")).FirstErr())
	}
	var commit kadm.Offsets
	commit.AddOffset(cfg.Topic, 0, 2, -1)
	testenv.Must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), cfg.Group, commit))
	broker.Close()

	_, client = start()
	admin := kadm.NewClient(client)
	committed, err := admin.FetchOffsets(t.Context(), cfg.Group)
	testenv.Must(t, err)
	if at := committed[cfg.Topic][0].At; at != 2 {
		t.Errorf("the committed offset is %d", at)
	}
	ends, err := admin.ListEndOffsets(t.Context(), cfg.Topic)
	testenv.Must(t, err)
	if end := ends[cfg.Topic][0].Offset; end != 2 {
		t.Errorf("the log ends at %d", end)
	}

	described, err := admin.DescribeBrokerConfigs(t.Context(), 0)
	testenv.Must(t, err)
	var minutes int
	for _, entry := range described[0].Configs {
		if entry.Key == "offsets.retention.minutes" {
			minutes, _ = strconv.Atoi(entry.MaybeValue())
		}
	}
	if kept := time.Duration(minutes) * time.Minute; kept < 100*365*24*time.Hour {
		t.Errorf("offsets expire after %s", kept)
	}
}
