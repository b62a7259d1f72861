package stack

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
)

const month = 30 * 24 * time.Hour

func logStart(t *testing.T, admin *kadm.Client, topic string) int64 {
	t.Helper()
	starts, err := admin.ListStartOffsets(t.Context(), topic)
	testenv.Must(t, err)
	return starts[topic][0].Offset
}

func TestSweep(t *testing.T) {
	t.Parallel()
	_, cfg := testenv.PrivateKafka(t)
	client := testenv.KafkaClient(t, cfg)
	admin, now := kadm.NewClient(client), time.Now()
	testenv.Must(t, sweep(t.Context(), admin, cfg.Group, now))

	cases := map[string]struct {
		retention    time.Duration
		commit, want int64
		mark         string
	}{
		"partly-expired": {retention: month + time.Hour, want: 2},
		"all-expired":    {retention: time.Hour, want: 3},
		"all-stored":     {retention: time.Hour, commit: 4, want: 3},
		"not-yet-stored": {retention: time.Hour, commit: 1, want: 1},
		"still-owed":     {retention: time.Hour, commit: 4, mark: `{"saltline":2,"owed":[{"shard":7,"start":2,"end":4}]}`, want: 2},
		"kept-forever":   {commit: 4},
	}
	for name, test := range cases {
		_, err := topic.Ensure(t.Context(), client, topic.Spec{Name: name, Partitions: 1, Retention: test.retention})
		testenv.Must(t, err)
		for _, age := range []time.Duration{3 * month, 2 * month, month, month} {
			testenv.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: name, Timestamp: now.Add(-age)}).FirstErr())
		}
		if test.commit > 0 {
			testenv.Must(t, admin.CommitAllOffsets(t.Context(), cfg.Group, kadm.OffsetsList{{Topic: name, At: test.commit, LeaderEpoch: -1, Metadata: test.mark}}.Offsets()))
		}
	}
	for range 2 {
		testenv.Must(t, sweep(t.Context(), admin, cfg.Group, now))
		for name, test := range cases {
			if got := logStart(t, admin, name); got != test.want {
				t.Errorf("%s starts at %d, want %d", name, got, test.want)
			}
		}
	}
}

func TestAStackGoesOnAfterItsRecordsExpired(t *testing.T) {
	t.Parallel()
	cfg, options := config.Default(), Options{Dir: t.TempDir(), Progress: io.Discard}
	cfg.Kafka.Partitions, cfg.Gateway.Listen, cfg.MQTT.Listen = 1, "127.0.0.1:0", "off"
	for start := range int64(2) {
		testenv.Must(t, Run(t.Context(), cfg, options, slog.New(slog.DiscardHandler), func(ctx context.Context, s *Stack) error {
			gateway, want := s.Addresses[len(s.Addresses)-1].At, 3*(start+1)
			for range 3 {
				answer, err := http.Post(gateway+"/v1/readings", "application/json", strings.NewReader(`{"device":"d","values":{"v":1}}`))
				testenv.Must(t, err)
				testenv.Must(t, answer.Body.Close())
			}
			conn, admin := testenv.ClickHouseConn(t, s.Config.ClickHouse), kadm.NewClient(testenv.KafkaClient(t, s.Config.Kafka))
			testenv.Eventually(t, func() error {
				var rows int64
				testenv.Must(t, conn.QueryRow(ctx, "SELECT toInt64(count()) FROM saltline.readings").Scan(&rows))
				testenv.Must(t, sweep(ctx, admin, cfg.Kafka.Group, time.Now().Add(month)))
				if first := logStart(t, admin, cfg.Kafka.Topic); rows != want || first != want-1 {
					return fmt.Errorf("%d of %d rows are stored, and the log starts at %d", rows, want, first)
				}
				return nil
			})
			return nil
		}))
	}
}
