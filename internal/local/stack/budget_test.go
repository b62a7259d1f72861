package stack

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

func TestTheOldestSegmentsAreCutFirst(t *testing.T) {
	segment := func(start, second int64) embedded.Segment {
		return embedded.Segment{Start: start, Bytes: 10, Batches: 1, Modified: time.Unix(second, 0)}
	}
	partitions := [][]embedded.Segment{{segment(0, 2), segment(5, 3), segment(9, 9)}, {segment(0, 4), segment(7, 9)}, {segment(0, 1)}, nil}
	for limit, want := range map[budget]map[int32]int64{
		{60, 6}: {},
		{59, 6}: {0: 5},
		{60, 4}: {0: 9},
		{0, 0}:  {0: 9, 1: 7},
	} {
		if got := limit.cuts(partitions); !maps.Equal(got, want) {
			t.Errorf("within %+v, the cuts are %v, want %v", limit, got, want)
		}
	}
}

func TestOnlyWhatIsSafelyStoredIsTrimmed(t *testing.T) {
	t.Parallel()
	// Each record gets a segment of its own.
	broker, err := embedded.StartBroker(t.Context(), embedded.BrokerOptions{Dir: t.TempDir()}, kfake.BrokerConfigs(map[string]string{"log.segment.bytes": "1"}))
	testenv.Must(t, err)
	defer broker.Close()
	servers, cfg := testenv.PrivateClickHouse(t, 2), config.Default()
	cfg.Kafka.Brokers, cfg.ClickHouse = broker.ListenAddrs(), servers.Config()
	trimming := &trimmer{budget: budget{1 << 20, 2}, broker: broker, client: testenv.KafkaClient(t, cfg.Kafka), group: cfg.Kafka.Group}
	trimming.source, err = wiring.Source(cfg, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	trimming.shards, err = connect.Cluster(cfg.ClickHouse)
	testenv.Must(t, err)
	defer trimming.shards.Close()
	created, err := topic.Ensure(t.Context(), trimming.client, topic.Spec{Name: cfg.Kafka.Topic, Partitions: 1})
	testenv.Must(t, err)
	for range 10 {
		testenv.Must(t, trimming.client.ProduceSync(t.Context(), &kgo.Record{Topic: cfg.Kafka.Topic}).FirstErr())
	}

	admin := kadm.NewClient(trimming.client)
	members := `{"saltline":1,"epoch":1,"topic":"` + uuid.UUID(created.ID).String() + `"}`
	expect := func(when string, commit int64, mark string, wantStart int64) {
		t.Helper()
		testenv.Must(t, admin.CommitAllOffsets(t.Context(), cfg.Kafka.Group, kadm.OffsetsList{{Topic: cfg.Kafka.Topic, At: commit, LeaderEpoch: -1, Metadata: mark}}.Offsets()))
		err := trimming.trim(t.Context())
		if start := logStart(t, admin, cfg.Kafka.Topic); start != wantStart {
			t.Fatalf("%s, the log starts at %d, want %d (%v)", when, start, wantStart, err)
		}
	}
	expect("at the start", 2, members, 0)
	expect("while ingest stands still", 2, members, 0)
	expect("after another program's commit", 3, "", 0)
	expect("while ingest is behind", 4, members, 4)

	second := servers.Servers[1]
	conn := testenv.ClickHouseConn(t, second.Config())
	testenv.Must(t, conn.Exec(t.Context(), "CREATE DATABASE saltline"))
	testenv.Must(t, conn.Exec(t.Context(), "CREATE TABLE saltline.t ENGINE = MergeTree ORDER BY number AS SELECT number FROM numbers(9)"))
	var part string
	testenv.Must(t, conn.QueryRow(t.Context(), "SELECT path FROM system.parts WHERE table = 't'").Scan(&part))
	second.Kill()
	expect("while a shard is down", 5, members, 4)
	testenv.Must(t, os.Truncate(filepath.Join(part, "data.bin"), 1))
	testenv.Must(t, second.Start(t.Context()))
	expect("while a shard has a broken part", 6, members, 4)
	testenv.Must(t, conn.Exec(t.Context(), "DROP TABLE saltline.t SYNC"))
	expect("while a shard is owed records", 10, strings.Replace(members, `"saltline":1`, `"saltline":2,"owed":[{"shard":7,"start":5,"end":10}]`, 1), 5)
	expect("once all is stored", 10, members, 8)
}
