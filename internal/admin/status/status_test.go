package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/testenv"
)

func TestStatusFollowsThePipeline(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cfg := testenv.Config(t)
	cfg.Kafka.Partitions, cfg.Ingest.Listen = 4, "127.0.0.1:0"
	service, err := ingest.New(cfg, nil, slog.New(slog.DiscardHandler))
	must(err)
	defer service.Close()
	must(service.Prepare(t.Context()))
	client := testenv.KafkaClient(t, cfg.Kafka, kgo.DefaultProduceTopic(cfg.Kafka.Topic))
	must(client.ProduceSync(t.Context(),
		&kgo.Record{Value: []byte(`{"device":"a","v":1}`), Timestamp: time.Now().Add(-time.Hour)}, kgo.StringRecord("bad")).FirstErr())
	says := func(code int, texts ...string) {
		t.Helper()
		out, _, got := testenv.Run(t, "saltline", "status", "--config", testenv.ConfigFile(t, cfg))
		for _, text := range texts {
			if got != code || !strings.Contains(out, text) {
				t.Errorf("got code %d, want %d and %q in:\n%s", got, code, text, out)
			}
		}
	}
	says(1, "No member is running", "2 records, 1h", "7.0 days")

	member := testenv.Start(t, "ingest", "run", "--config", testenv.ConfigFile(t, cfg))
	monitor, err := New(cfg)
	must(err)
	defer monitor.Close()
	testenv.Eventually(t, func() error {
		if r := monitor.Report(t.Context()); r.Flow == nil || r.Flow.LagRecords > 0 {
			return errors.New("the member lags")
		}
		return nil
	})
	says(0, "Running, but worth a look.", "warning: No gateway is running", "warning: 1 dead letter in the last hour", " 0-3 ")
	out, _, _ := testenv.Run(t, "saltline", "status", "--json", "--config", testenv.ConfigFile(t, cfg))
	var r Report
	must(json.Unmarshal([]byte(out), &r))
	if got := fmt.Sprint(len(r.Flow.Members), r.Flow.Members[0].StoreRate*60, len(r.Flow.Pending), r.Storage.DeadLetters, r.Storage.Shards[0].Rows); got != "1 2 0 1 1" {
		t.Errorf("got %s from %s", got, out)
	}

	member.Stop()
	testenv.Eventually(t, func() error {
		if r := monitor.Report(t.Context()); r.Flow == nil || len(r.Flow.Members) > 0 {
			return errors.New("the member has not left")
		}
		return nil
	})
	conn, database := testenv.ClickHouseConn(t, cfg.ClickHouse), cfg.ClickHouse.Database
	must(conn.Exec(t.Context(), "ALTER TABLE "+database+".readings_local DROP CONSTRAINT upgrade_this_member"))
	must(conn.Exec(t.Context(), "INSERT INTO "+database+".readings_local (device, metric, ts) SELECT 'a', 'v', number FROM numbers(1234)"))
	must(conn.Exec(t.Context(), "TRUNCATE TABLE "+database+".batches"))
	says(1, "Members will not start", "ingest resume", "1,234 values of the release before are left")
	cfg.ClickHouse.Database += "_mistyped"
	says(4, "Cannot read ClickHouse", "4 partitions")
}

func TestJudgingTheFlow(t *testing.T) {
	for want, partition := range map[string]Partition{
		"":                            {HasLeader: true, Load: Load{StoreRate: 100, LagRecords: 100, LagSeconds: 1}},
		"should catch up in 1m40s":    {HasLeader: true, Load: Load{StoreRate: 200, LagRecords: 10_000, LagSeconds: 100}},
		"not catching up":             {HasLeader: true, Load: Load{StoreRate: 50, LagRecords: 10_000, LagSeconds: 100}},
		"Nothing was stored":          {HasLeader: true, Load: Load{LagRecords: 10_000, LagSeconds: 100}},
		"In 10m0s, retention may":     {HasLeader: true, Load: Load{StoreRate: 200, LagRecords: 10_000, LagSeconds: 3000}},
		"has deleted 400 offsets":     {HasLeader: true, Expired: 400},
		"Partitions 0 have no leader": {},
	} {
		r := Report{Flow: &Flow{ArrivalRate: 100, Load: partition.Load, Members: []Member{{}}, Partitions: []Partition{partition}}}
		r.judgeFlow(time.Hour)
		if (want == "") != (r.Problems == nil) || want != "" && !strings.Contains(r.Problems[0].Text, want) {
			t.Errorf("got %+v, want %q first", r.Problems, want)
		}
	}
}

func TestOnlyAnInterruptedMoveIsAProblem(t *testing.T) {
	var r Report
	for _, fine := range []reshard.Status{
		{}, {Move: &reshard.Move{Step: reshard.Done}}, {Move: &reshard.Move{Step: reshard.Copy}, MoveRunning: true},
	} {
		if r.judgeShards(fine); r.Problems != nil {
			t.Errorf("%+v: %v", fine, r.Problems)
		}
	}
	r.judgeShards(reshard.Status{Move: &reshard.Move{Step: reshard.Copy}})
	if len(r.Problems) != 1 || !strings.Contains(r.Problems[0].Text, "saltline shards resume") {
		t.Errorf("an interrupted move: %v", r.Problems)
	}
}
