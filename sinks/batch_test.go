package sinks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

// trial is a sink with an empty database, and the intent of one batch.
type trial struct {
	*testing.T
	sink   *ClickHouse
	intent consumers.Intent
}

func newTrial(t *testing.T, adjust ...func(*clickhouse.Options)) *trial {
	t.Parallel()
	cfg := testenv.ClickHouse(t)
	tr := &trial{T: t, intent: consumers.Intent{Batch: consumers.NewBatchID(time.Now(), 0, consumers.Topic{}, 0, 1)}}
	client, err := connect.ClickHouseOptions(cfg)
	tr.must(err)
	for _, change := range adjust {
		change(client)
	}
	tr.sink, err = New(Options{Client: client, Database: cfg.Database})
	tr.must(err)
	t.Cleanup(func() { _ = tr.sink.Close() })
	tr.must(tr.sink.Migrate(t.Context()))
	return tr
}

func (tr *trial) must(err error) {
	tr.Helper()
	if err != nil {
		tr.Fatal(err)
	}
}

// batch holds a reading for each of the devices from first up to 100, and a dead letter.
func (tr *trial) batch(first int) *batch {
	records := []*kgo.Record{kgo.StringRecord("bad")}
	for n := first; n < 100; n++ {
		records = append(records, kgo.StringRecord(fmt.Sprintf(`{"device":"d%02d","ts":1767225600,"v":1}`, n)))
	}
	builder := tr.sink.Begin()
	builder.Add(records)
	return tr.seal(builder)
}

func (tr *trial) seal(builder consumers.Builder) *batch {
	sealed, err := builder.Seal(tr.Context(), tr.intent.Batch)
	tr.must(err)
	return sealed.(*batch)
}

func (tr *trial) writer(b *batch, deadline time.Time) *shardWriter {
	return &shardWriter{sink: tr.sink, to: b.layout.Shards[0], intent: tr.intent, deadline: deadline}
}

func (tr *trial) holds(rows, letters uint64) {
	tr.Helper()
	var gotRows, gotLetters uint64
	query := fmt.Sprintf("SELECT count(), assumeNotNull((SELECT count() FROM %[1]s.dead_letters)) FROM %[1]s.readings", tr.sink.options.Database)
	tr.must(tr.sink.latest.Load().Shards[0].Conn.QueryRow(tr.Context(), query).Scan(&gotRows, &gotLetters))
	if gotRows != rows || gotLetters != letters {
		tr.Fatalf("%d rows and %d dead letters are stored, want %d and %d", gotRows, gotLetters, rows, letters)
	}
}

func TestTokensKeepOneOfManyWriters(t *testing.T) {
	tr := newTrial(t)
	var writers errgroup.Group
	for range 8 {
		b := tr.batch(0)
		writers.Go(func() error { return b.Store(t.Context(), tr.intent, time.Now()) })
	}
	tr.must(writers.Wait())
	tr.holds(100, 1)

	// An equal block of another batch is not taken for a repeat.
	tr.sink.options.Rules.KeepRepeats = true
	tr.intent.Batch = consumers.NewBatchID(time.Now(), tr.intent.Batch, consumers.Topic{}, 0, 1)
	tr.must(tr.batch(0).Store(t.Context(), tr.intent, time.Now()))
	tr.holds(200, 2)
}

func TestAStoredBatchCannotSendTheNextOnesRows(t *testing.T) {
	tr := newTrial(t)
	b := tr.batch(0)
	tr.must(b.Store(t.Context(), tr.intent, time.Now()))
	for _, write := range []func(context.Context, consumers.Intent, time.Time) error{b.Store, b.Repair} {
		if err := write(t.Context(), tr.intent, time.Now()); !errors.Is(err, errUsedUp) {
			t.Errorf("a second write gave %v", err)
		}
	}
}

func TestRepairGetsPastATokenWithoutItsPart(t *testing.T) {
	tr := newTrial(t)
	tr.must(tr.batch(0).Store(t.Context(), tr.intent, time.Now()))
	// Deleting rows leaves their token, as a crash between the two does, for as long as the empty part stays.
	for _, table := range []string{"readings_wide_local", "dead_letters_local"} {
		tr.must(tr.sink.cluster.Conn().Exec(t.Context(), "ALTER TABLE "+tr.sink.options.Database+"."+table+" MODIFY SETTING remove_empty_parts = 0"))
	}
	tr.must(tr.sink.Delete(t.Context(), []consumers.BatchID{tr.intent.Batch}))
	tr.must(tr.batch(0).Store(t.Context(), tr.intent, time.Now()))
	tr.holds(0, 0)
	b := tr.batch(0)
	for range 2 {
		tr.must(b.Repair(t.Context(), tr.intent, time.Now()))
		tr.holds(100, 1)
	}
}

func TestNewOwnersOnEitherSideOfRetentionDoNotDouble(t *testing.T) {
	tr := newTrial(t)
	early, late := tr.batch(0), tr.batch(30)
	tr.must(late.Repair(t.Context(), tr.intent, time.Now()))
	tr.must(early.Repair(t.Context(), tr.intent, time.Now()))
	tr.holds(70, 1)
}

func TestTheServerRefusesAnInsertPastItsDeadline(t *testing.T) {
	tr := newTrial(t)
	b := tr.batch(0)
	for _, piece := range b.pieces {
		if err := tr.writer(b, time.Now().Add(-2*time.Second)).insert(t.Context(), piece, 0, func() {}); !ch.IsErr(err, proto.ErrViolatedConstraint) {
			t.Errorf("a late insert into %s gave %v", piece.table, err)
		}
	}
	tr.holds(0, 0)
	tr.must(b.Store(t.Context(), tr.intent, time.Now()))
	tr.holds(100, 1)
}

func TestTheServerGivesUpOnAMemberThatStallsAfterItsBlock(t *testing.T) {
	tr := newTrial(t)
	b := tr.batch(0)
	w := tr.writer(b, time.Now().Add(time.Hour))
	query := w.query(b.pieces[0], 0)
	query.QueryID = tr.sink.options.Database
	query.Settings[slices.IndexFunc(query.Settings, func(s ch.Setting) bool { return s.Key == "receive_timeout" })].Value = "1"
	var stalled time.Duration
	began := time.Now() // Before the server's clock starts, however late OnInput is called.
	query.OnInput = func(context.Context) error {
		testenv.Eventually(t, func() error {
			var running uint64
			err := w.to.Conn.QueryRow(t.Context(), "SELECT count() FROM system.processes WHERE query_id = ?", query.QueryID).Scan(&running)
			if err == nil && running > 0 {
				err = errors.New("the server is still waiting")
			}
			return err
		})
		stalled, query.Input[0].Data = time.Since(began), new(proto.ColStr)
		return io.EOF
	}
	if err := w.to.Insert(t.Context(), query); err == nil || stalled < time.Second/2 {
		t.Errorf("after a stall of %s, the insert gave %v", stalled, err)
	}
	tr.holds(0, 0)
}

// Each try has time for only some of the pieces, as with a reading for each day of 30 years and the whole deadline.
func TestRecoveryGetsFurtherWithEachTry(t *testing.T) {
	tr := newTrial(t)
	const days = 300
	builder := tr.sink.Begin()
	for day := range days {
		builder.Add([]*kgo.Record{kgo.StringRecord(fmt.Sprintf(`{"device":"%s","ts":%d,"v":1}`, strings.Repeat("m", 500), 1767225600-day*86400))})
	}
	b, inserts := tr.seal(builder), 0
	for tries := 1; ; tries++ {
		ctx, cancel := context.WithCancel(t.Context())
		begun := new(atomic.Int32)
		tr.sink.log = slog.New(onMessage{slog.NewTextHandler(io.Discard, &slog.HandlerOptions{Level: slog.LevelDebug}), func(message string) {
			if message == "inserting piece" && ctx.Err() == nil && begun.Add(1) == days/3 {
				cancel()
			}
		}})
		err := b.Repair(ctx, tr.intent, time.Now())
		cancel()
		if inserts += int(begun.Load()); err == nil {
			break
		}
		if tries == 6 {
			t.Fatalf("after %d tries: %v", tries, err)
		}
	}
	if tr.holds(days, 0); inserts > days+10*concurrentInserts {
		t.Errorf("%d pieces took %d inserts", days, inserts)
	}
}

type onMessage struct {
	slog.Handler
	hear func(string)
}

func (h onMessage) Handle(_ context.Context, record slog.Record) error {
	h.hear(record.Message)
	return nil
}

// Raising decoderVersion adds a row here, and leaves the others as they are.
func TestEveryDecoderVersionGivesWhatItGave(t *testing.T) {
	tr := newTrial(t)
	stored := []string{"({},{'v':'-2.5'})", "({'v':-2.5},{'v':'-2.5'})"}
	if len(stored) != decoderVersion {
		t.Fatalf("decoder %d has no row in this test", decoderVersion)
	}
	for i, want := range stored {
		records := []*kgo.Record{kgo.StringRecord(fmt.Sprintf(`{"device":"d%d","ts":1767225600,"v":"-2.5"}`, i))}
		tr.intent.Batch = consumers.NewBatchID(time.Now(), tr.intent.Batch, consumers.Topic{}, 0, 1)
		tr.intent.Terms = fmt.Sprintf("d%d now=1798851600 ways=1 values=10000 tags=128 name=1024 depth=32 earliest=631152000 ahead=86400 keep=0", i+1)
		tr.intent.Terms += []string{"", " fold=0"}[i]
		builder, err := tr.sink.Rebuild(tr.intent.Terms)
		tr.must(err)
		builder.Add(records)
		b := tr.seal(builder)
		tr.must(b.Repair(t.Context(), tr.intent, time.Now()))
		got, err := b.layout.Shards[0].Replicas[0].Strings(t.Context(), fmt.Sprintf("SELECT (values, texts) FROM %s.readings_wide WHERE device = 'd%d'", tr.sink.options.Database, i))
		if tr.must(err); !slices.Equal(got, []string{want}) || b.Terms() != tr.intent.Terms {
			t.Errorf("decoder %d stored %q under the terms %q, want %s", i+1, got, b.Terms(), want)
		}
		inspection, err := tr.sink.Inspect(t.Context(), []consumers.BatchID{tr.intent.Batch})
		tr.must(err)
		comparison, err := inspection.Compare(consumers.Entry{Intent: tr.intent})
		tr.must(err)
		comparison.Add(records)
		d, err := comparison.End(t.Context())
		if tr.must(err); d.Want != d.Have || d.Have.Rows != 1 {
			t.Errorf("decoder %d: verify wants %+v, and finds %+v", i+1, d.Want, d.Have)
		}
	}
}

func TestTermsFormat(t *testing.T) {
	file, err := os.ReadFile("testdata/terms-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	golden := strings.TrimSpace(string(file))
	want := terms{version: 1, foldFrom: never, now: time.Unix(1798851600, 0), splits: 2, rules: reading.Rules{
		MaxValues: 10000, MaxTags: 128, MaxNameBytes: 1024, MaxDepth: 32, Earliest: time.Unix(631152000, 0), MaxAhead: 24 * time.Hour, Retention: 90 * 24 * time.Hour,
	}}
	if got, err := parseTerms(golden); got != want || err != nil || want.String() != golden {
		t.Errorf("read %+v and %v, and wrote %s", got, err, want)
	}
	if _, err := parseTerms(fmt.Sprint("d", decoderVersion+1, golden[2:])); err == nil || !strings.Contains(err.Error(), "start the release that left it") {
		t.Errorf("a newer decoder gave %v", err)
	}
}
