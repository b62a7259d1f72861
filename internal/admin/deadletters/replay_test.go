package deadletters

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/input/births"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

// office is a running member, with letters from MQTT topics that a mapping has since been added for.
type office struct {
	*testing.T
	Store
	cfg      config.Config
	client   *kgo.Client
	received time.Time
}

func newOffice(t *testing.T, letters int, others ...*kgo.Record) *office {
	t.Parallel()
	o := &office{T: t, cfg: testenv.Config(t), received: time.Now().Add(-time.Hour).Truncate(time.Millisecond)}
	o.cfg.Kafka.Partitions, o.cfg.Mappings = 1, []mapping.Config{{Topic: []string{"plant/{device}/{metric}"}}}
	service, err := ingest.New(o.cfg, nil, slog.New(slog.DiscardHandler))
	o.must(err)
	o.must(service.Prepare(t.Context()))
	o.client = testenv.KafkaClient(t, o.cfg.Kafka, kgo.DefaultProduceTopic(o.cfg.Kafka.Topic))
	o.Store = Store{testenv.ClickHouseConn(t, o.cfg.ClickHouse), o.cfg.ClickHouse.Database, o.cfg.Kafka.Topic}
	var records []*kgo.Record
	for n := range letters {
		records = append(records, &kgo.Record{Value: fmt.Append(nil, n), Timestamp: o.received, Headers: []kgo.RecordHeader{
			{Key: reading.HeaderError, Value: []byte("no mapping matches it")}, {Key: reading.HeaderSource, Value: []byte("mqtt:plant/pump-7/rpm")},
		}})
	}
	o.must(o.client.ProduceSync(t.Context(), append(records, others...)...).FirstErr())
	ended := make(chan error)
	go func() { ended <- service.Run(t.Context()) }()
	t.Cleanup(func() { o.must(errors.Join(<-ended, service.Close())) })
	o.holds(0)
	return o
}

func (o *office) must(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *office) replay(options ReplayOptions) (Outcome, error) {
	return o.Replay(o.Context(), o.cfg, options, slog.New(slog.DiscardHandler))
}

func (o *office) awaitIngest() {
	o.Helper()
	testenv.Eventually(o, func() error {
		_, positions, err := consumers.Source{Topic: o.Topic}.Positions(o.Context(), o.client, o.cfg.Kafka.Group)
		if err == nil && positions[0].Lag() > 0 {
			err = errors.New("the member lags")
		}
		return err
	})
}

// holds waits for the member, and checks that this many letters are stored once, at the time when they first came.
func (o *office) holds(count uint64) {
	o.Helper()
	o.awaitIngest()
	var rows, right uint64
	o.must(o.Conn.QueryRow(o.Context(), "SELECT count(), uniqExactIf(value, (device, metric, toUnixTimestamp64Milli(ts)) = ('pump-7', 'rpm', ?)) FROM "+
		o.Database+".readings", o.received.UnixMilli()).Scan(&rows, &right))
	if rows != count || right != count {
		o.Fatalf("%d rows hold %d of the letters, want %d", rows, right, count)
	}
}

func TestCommands(t *testing.T) {
	const binary = "\xff\x1b[2J\x00"
	o := newOffice(t, 3, kgo.StringRecord(binary), kgo.StringRecord(`[{"device":"a","v":1},{"device":"a","ts":"2026-13-45","v":1}]`))
	file := testenv.ConfigFile(t, o.cfg)
	for _, step := range []struct {
		args, want string
		code       int
	}{
		{"list --limit 2", "The newest 2 of 5", 0},
		{"list --reason MAPPING --since 2h --until 30m", "mqtt:plant/pump-7/rpm", 0},
		{"list --source ' --since 2h", "No dead letters", 0},
		{"show 0:3", `\xff\x1b[2J\x00`, 0},
		{"show 0:3 --raw", binary, 0},
		{"show 0:9", "there is no dead letter 0:9", 1},
		{"show nine", "partition:offset", 2},
		{"export 0:3", `"payload_base64":"/xtbMkoA"`, 0},
		{"replay --dry-run", "Would replay: 3 (readings: 3). Replayed before: 0. Still bad: 2.", 5},
		{"replay 0:1", "Replayed: 1 ", 0},
		{"replay", "Replayed: 2 (readings: 2). Replayed before: 1. Still bad: 2.", 5},
		{"replay --source plant/", "Replayed: 0 (readings: 0). Replayed before: 3.", 0},
		{"list --source plant/", "No dead letters", 0},
		{"list --all", "(replayed) no mapping", 0},
	} {
		out, errs, code := testenv.Run(t, "saltline", slices.Concat([]string{"dead", "--config", file}, strings.Fields(step.args))...)
		if !strings.Contains(out+errs, step.want) || code != step.code || strings.Contains(out, "\x1b") != (step.want == binary) {
			t.Errorf("dead %s gave code %d and %q, want %d and %q", step.args, code, out+errs, step.code, step.want)
		}
	}
	o.holds(3)
}

func TestASparkplugLetterIsReadByTheLastBirth(t *testing.T) {
	// The Int32 rpm has alias 1, and the letter gives that the value 7.
	const birth, data = "\x12\x09\x0a\x03rpm\x10\x01\x20\x03", "\x12\x04\x10\x01\x50\x07"
	o := newOffice(t, 0, &kgo.Record{Value: []byte(data), Headers: []kgo.RecordHeader{
		{Key: reading.HeaderError, Value: []byte("no birth")}, {Key: reading.HeaderSource, Value: []byte("mqtt:spBv1.0/g/NDATA/n")},
	}})
	if outcome, err := o.replay(ReplayOptions{}); err != nil || outcome.Refused != 1 {
		t.Errorf("before the birth: %+v and %v", outcome, err)
	}
	store, err := births.Open(o.cfg, nil, prometheus.NewRegistry(), slog.New(slog.DiscardHandler))
	o.must(err)
	defer store.Close()
	o.must(store.Await(t.Context()))
	topic, _ := sparkplug.ParseTopic("spBv1.0/g/NBIRTH/n")
	_, record := store.Decide(&births.Message{Topic: topic, Payload: []byte(birth), Arrived: time.Now()})
	o.must(store.Save(t.Context(), []*kgo.Record{record}))
	if outcome, err := o.replay(ReplayOptions{}); err != nil || outcome.Readings != 1 {
		t.Errorf("after the birth: %+v and %v", outcome, err)
	}
}

func TestReplaysAtOnceStoreOnce(t *testing.T) {
	const letters = 2*transactionLetters + 1
	o := newOffice(t, letters)
	var replays sync.WaitGroup
	for range 3 {
		replays.Go(func() {
			if _, err := o.replay(ReplayOptions{}); err != nil && !errors.Is(err, errSuperseded) {
				t.Error(err)
			}
		})
	}
	replays.Wait()
	if outcome, err := o.replay(ReplayOptions{}); err != nil || outcome.Replayed+outcome.Already != letters {
		t.Errorf("got %+v and %v", outcome, err)
	}
	o.holds(letters)
}

func TestAStalledReplayIsFenced(t *testing.T) {
	o := newOffice(t, 10, kgo.StringRecord("bad"))
	_, err := o.replay(ReplayOptions{OnRefused: func(Letter, error) {
		// The first has read its letters, and has not sent them.
		_, err := o.replay(ReplayOptions{})
		o.must(err)
	}})
	if !errors.Is(err, errSuperseded) {
		t.Errorf("the first replay gave %v", err)
	}
	o.holds(10)
}

func TestAKilledReplayStoresOnce(t *testing.T) {
	o := newOffice(t, 10)
	// This is what a replay leaves if it is killed before its commit.
	killed := testenv.KafkaClient(t, o.cfg.Kafka, kgo.TransactionalID(receiptsTopic(o.cfg.Kafka).Name))
	o.must(killed.BeginTransaction())
	o.must(killed.ProduceSync(t.Context(), &kgo.Record{Topic: o.Topic, Value: []byte(`{"device":"pump-7","rpm":1}`)}).FirstErr())
	_, err := o.replay(ReplayOptions{})
	o.must(err)

	// And this is what it leaves if it is killed just after.
	o.must(o.Conn.Exec(t.Context(), "TRUNCATE TABLE "+o.Database+".replayed_letters"))
	if outcome, err := o.replay(ReplayOptions{}); err != nil || outcome != (Outcome{Already: 10}) {
		t.Errorf("got %+v and %v", outcome, err)
	}
	if left, err := o.Count(t.Context(), Filter{}); left != 0 || err != nil {
		t.Errorf("%d letters are not marked: %v", left, err)
	}
	o.holds(10)
}

func TestReceiptsFormat(t *testing.T) {
	golden, err := os.ReadFile("testdata/receipts-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := []receipt{{uuid.MustParse("00112233-4455-6677-8899-aabbccddeeff"), 3, 1207, 1798851600123}}
	if got, err := decodeReceipts(golden); !slices.Equal(got, want) || err != nil {
		t.Errorf("read %v and %v", got, err)
	}
	if got, err := encodeReceipts(want); string(got)+"\n" != string(golden) || err != nil {
		t.Errorf("wrote %s and %v", got, err)
	}
	if _, err := decodeReceipts(json.RawMessage(`{"saltline":2,"letters":"other"}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
}
