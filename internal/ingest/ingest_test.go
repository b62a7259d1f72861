package ingest_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

// start runs a member until the test ends, and returns once it is ready.
func start(t *testing.T, cfg config.Config) {
	t.Helper()
	service, err := ingest.New(cfg, nil, slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- service.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
		_ = service.Close()
	})
	testenv.Eventually(t, func() error { return service.Ready(t.Context()) })
}

func produce(t *testing.T, cfg config.Config, records ...*kgo.Record) {
	t.Helper()
	client := testenv.KafkaClient(t, cfg.Kafka, kgo.DefaultProduceTopic(cfg.Kafka.Topic))
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

// expect waits until a query with one string column gives these rows.
func expect(t *testing.T, conn driver.Conn, query string, want ...string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		var got []string
		if err := conn.QueryRow(context.Background(), "SELECT groupArray(*) FROM ("+query+")").Scan(&got); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s\n got %q\nwant %q", query, got, want)
		}
		return nil
	})
}

func TestRecordsBecomeRowsAndDeadLetters(t *testing.T) {
	t.Parallel()
	cfg := testenv.Config(t)
	start(t, cfg)
	arrival := time.Now().Truncate(time.Millisecond)
	produce(t, cfg,
		kgo.StringRecord(`{"device":"a","ts":"2025-12-30T23:59:59.999999999Z","values":{"rpm":1450,"mode":"eco","on":true,"x":null},"tags":{"z":"1","site":"n'"}}`),
		kgo.StringRecord(`{"device":"a","ts":1767139200,"values":{"count":9007199254740993,"empty":""}}`),
		&kgo.Record{Value: []byte(`{"device":"b","v":1}`), Timestamp: arrival},
		kgo.StringRecord(`{"device":"a","ts":"2026-13-45","v":1}`),
		&kgo.Record{Value: []byte("\xff\x00"), Headers: []kgo.RecordHeader{{Key: reading.HeaderError, Value: []byte("binary")}, {Key: reading.HeaderSource, Value: []byte("a/b")}}},
		&kgo.Record{Value: []byte(`{"device":"c","v":1}`), Headers: []kgo.RecordHeader{{Key: reading.HeaderVersion, Value: []byte("2")}}},
		&kgo.Record{}, kgo.StringRecord(""),
	)
	conn, db := testenv.ClickHouseConn(t, cfg.ClickHouse), cfg.ClickHouse.Database
	expect(t, conn, "SELECT toString((metric, ts, value, text, tags)) FROM "+db+".readings WHERE device = 'a' ORDER BY metric",
		`('count','2025-12-31 00:00:00.000000000',9007199254740992,'9007199254740993',{})`,
		`('empty','2025-12-31 00:00:00.000000000',NULL,'',{})`,
		`('mode','2025-12-30 23:59:59.999999999',NULL,'eco',{'site':'n\'','z':'1'})`,
		`('on','2025-12-30 23:59:59.999999999',1,'',{'site':'n\'','z':'1'})`,
		`('rpm','2025-12-30 23:59:59.999999999',1450,'',{'site':'n\'','z':'1'})`)
	expect(t, conn, "SELECT toString(toUnixTimestamp64Nano(ts)) FROM "+db+".readings WHERE device != 'a'", fmt.Sprint(arrival.UnixNano()))
	expect(t, conn, "SELECT concat(left(reason, 17), '|', source, '|', payload) AS s FROM "+db+".dead_letters ORDER BY s",
		"binary|a/b|\xff\x00", `the record has fo||{"device":"c","v":1}`, `time "2026-13-45"||{"device":"a","ts":"2026-13-45","v":1}`)
}

// The dictionaries here outgrow 8-bit and 16-bit keys, which would wrap with no error.
func TestEveryCellOfAMixedBatchKeepsItsRow(t *testing.T) {
	t.Parallel()
	cfg := testenv.Config(t)
	start(t, cfg)
	const readings = 70_000
	random := rand.New(rand.NewPCG(1, 2))
	var records []*kgo.Record
	for _, n := range random.Perm(readings) {
		records = append(records, kgo.StringRecord(fmt.Sprintf(
			`{"device":"d%d","ts":%d,"values":{"text":"t%d","m%d":%d},"tags":{"n":"%d"}}`, n%66_000, 1_700_000_000+n*2, n, n%300, n, n)))
	}
	produce(t, cfg, records...)
	expect(t, testenv.ClickHouseConn(t, cfg.ClickHouse), `WITH toUInt32(tags['n']) AS n
		SELECT toString((count(), uniqExact(n, metric), countIf(device = concat('d', n % 66000) AND toUnixTimestamp(ts) = 1700000000 + n * 2
			AND if(metric = 'text', text = concat('t', n) AND value IS NULL, metric = concat('m', n % 300) AND value = n AND text = ''))))
		FROM `+cfg.ClickHouse.Database+".readings", "(140000,140000,140000)")
}

func TestMembersMayStartAtOnce(t *testing.T) {
	t.Parallel()
	cfg := testenv.Config(t)
	cfg.Storage.PartitionBy = "month"
	results := make(chan error)
	for range 4 {
		go func() {
			service, err := ingest.New(cfg, nil, slog.New(slog.DiscardHandler))
			if err == nil {
				defer service.Close()
				err = service.Prepare(t.Context())
			}
			results <- err
		}()
	}
	for range 4 {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
	cfg.Storage.PartitionBy = "day" // Too late to matter.
	start(t, cfg)
	start(t, cfg)
	var records []*kgo.Record
	for day := range 59 {
		records = append(records, kgo.KeyStringRecord(fmt.Sprint(day), fmt.Sprintf(`{"device":"a","ts":%d,"v":1}`, 1735689600+day*86400)))
	}
	produce(t, cfg, records...)
	expect(t, testenv.ClickHouseConn(t, cfg.ClickHouse),
		"SELECT concat(_partition_id, ':', count()) FROM "+cfg.ClickHouse.Database+".readings_wide_local GROUP BY _partition_id ORDER BY 1", "202501:31", "202502:28")
}
