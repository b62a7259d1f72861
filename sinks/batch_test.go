package sinks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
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

func (tr *trial) writer(b *batch, piece int, deadline time.Time) pieceWriter {
	return pieceWriter{piece: b.pieces[piece], sink: tr.sink, to: b.layout.Shards[0], intent: tr.intent, deadline: deadline}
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

	// The same readings in another batch are not taken for a repeat.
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
	// Deleting rows leaves their token, as a crash between the two does.
	tr.must(tr.sink.Delete(t.Context(), []consumers.BatchID{tr.intent.Batch}))
	tr.must(tr.batch(0).Store(t.Context(), tr.intent, time.Now()))
	tr.holds(0, 0)
	b := tr.batch(0)
	for range 2 {
		tr.must(b.Repair(t.Context(), tr.intent, time.Now()))
		tr.holds(100, 1)
	}
}

func TestHeirsOnEitherSideOfRetentionDoNotDouble(t *testing.T) {
	tr := newTrial(t)
	early, late := tr.batch(0), tr.batch(30)
	tr.must(late.Repair(t.Context(), tr.intent, time.Now()))
	tr.must(early.Repair(t.Context(), tr.intent, time.Now()))
	tr.holds(70, 1)
}

func TestTheServerRefusesAnInsertPastItsDeadline(t *testing.T) {
	tr := newTrial(t)
	b := tr.batch(0)
	for piece := range b.pieces {
		if err := tr.writer(b, piece, time.Now().Add(-2*time.Second)).insert(t.Context(), 0, func() {}); !ch.IsErr(err, proto.ErrViolatedConstraint) {
			t.Errorf("a late insert into %s gave %v", b.pieces[piece].table, err)
		}
	}
	tr.holds(0, 0)
	tr.must(b.Store(t.Context(), tr.intent, time.Now()))
	tr.holds(100, 1)
}

func TestTheServerGivesUpOnAMemberThatStallsAfterItsBlock(t *testing.T) {
	tr := newTrial(t)
	w := tr.writer(tr.batch(0), 0, time.Now().Add(time.Hour))
	query := w.query(0)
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

func TestTermsFormat(t *testing.T) {
	file, err := os.ReadFile("testdata/terms-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	golden := strings.TrimSpace(string(file))
	want := terms{now: time.Unix(1798851600, 0), ways: 2, rules: reading.Rules{
		MaxValues: 10000, MaxTags: 128, MaxNameBytes: 1024, MaxDepth: 32, Earliest: time.Unix(631152000, 0), MaxAhead: 24 * time.Hour, Retention: 90 * 24 * time.Hour,
	}}
	if got, err := parseTerms(golden); got != want || err != nil || want.String() != golden {
		t.Errorf("read %+v and %v, and wrote %s", got, err, want)
	}
	if _, err := parseTerms("d2" + golden[2:]); err == nil || !strings.Contains(err.Error(), "start the release that left it") {
		t.Errorf("a newer decoder gave %v", err)
	}
}
