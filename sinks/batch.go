package sinks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	// insertDeadline is how long after its intent was last seen pending a block is still accepted.
	insertDeadline = time.Minute
	// stallTimeout is how long the server waits for a member that stalls between
	// sending its block, which passes the deadline, and ending the insert.
	stallTimeout = 20 * time.Second
	// InsertHorizon is how long after an intent stopped being pending one of its inserts can still land.
	InsertHorizon = insertDeadline + stallTimeout

	// concurrentInserts for each shard lets a backfill's many small pieces overlap their waits for the disk.
	concurrentInserts = 4
	// maxAttempts is far more crashes at the one bad moment than a piece can meet.
	maxAttempts = 16
)

var errUsedUp = errors.New("the batch was given to Store before: rebuild it")

// batch is a sealed batch.
type batch struct {
	sink   *ClickHouse
	id     consumers.BatchID
	terms  terms
	layout cluster.Layout
	pieces []piece
	// memory holds the pieces' rows. It is nil once Store has given it away.
	memory *columns
	// salted are the devices that have rows outside their home slot.
	salted []string

	rows, dead  int
	firstReason string
	skipped     skipped
}

func (b *batch) Terms() string { return b.terms.String() }

// Store hands the batch's memory on as soon as its blocks are sent, long before the server has stored them.
func (b *batch) Store(ctx context.Context, intent consumers.Intent, asOf time.Time) error {
	if b.memory == nil {
		return errUsedUp
	}
	memory, unsent := b.memory, new(atomic.Int64)
	b.sink.sending.RLock()
	release := sync.OnceFunc(func() {
		b.sink.columns.give(memory)
		b.sink.sending.RUnlock()
	})
	defer func() {
		release()
		b.memory = nil
	}()
	unsent.Store(int64(len(b.pieces)))
	return b.write(ctx, consumers.Entry{Intent: intent}, asOf, func(w pieceWriter, ctx context.Context) error {
		return w.insert(ctx, 0, func() {
			if unsent.Add(-1) == 0 {
				release()
			}
		})
	})
}

func (b *batch) Repair(ctx context.Context, intent consumers.Intent, asOf time.Time) error {
	if b.memory == nil {
		return errUsedUp
	}
	return b.write(ctx, consumers.Entry{Intent: intent}, asOf, pieceWriter.repair)
}

func (b *batch) write(ctx context.Context, entry consumers.Entry, asOf time.Time, put func(pieceWriter, context.Context) error) error {
	deadline := asOf.Add(insertDeadline)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := b.sink.note(ctx, b.layout, entry, b.salted); err != nil {
		return err
	}
	// Pieces are not cancelled when one fails: each that lands is one less to repair.
	var inserts errgroup.Group
	inserts.SetLimit(max(concurrentInserts, b.terms.ways) * len(b.layout.Shards))
	for _, p := range b.pieces {
		w := pieceWriter{piece: p, sink: b.sink, to: b.layout.Shard(p.shard), intent: entry.Intent, deadline: deadline}
		inserts.Go(func() error { return put(w, ctx) })
	}
	if err := inserts.Wait(); err != nil {
		return err
	}
	b.sink.metrics.stored(b)
	if b.dead > 0 {
		b.sink.log.Warn("records became dead letters; see 'saltline dead list'", "count", b.dead, "first_reason", b.firstReason)
	}
	return nil
}

// pieceWriter puts one piece on its shard.
type pieceWriter struct {
	piece
	sink     *ClickHouse
	to       *cluster.Shard
	intent   consumers.Intent
	deadline time.Time
}

// query sends the piece under a token that is the same for everyone who makes
// this attempt, so that the server keeps one of them.
func (w pieceWriter) query(attempt int) ch.Query {
	input := w.columns(w.intent.Topic)
	token := fmt.Sprintf("%s/%s/%s/%d", w.intent.Topic.ID, w.intent.Batch, w.name, attempt)
	return ch.Query{
		Body:  fmt.Sprintf("INSERT INTO %s.%s %s VALUES", w.sink.options.Database, w.table, input.Columns()),
		Input: slices.Clone(input),
		Settings: []ch.Setting{
			{Key: "async_insert", Value: "0", Important: true},
			{Key: "insert_deduplicate", Value: "1", Important: true},
			{Key: "deduplicate_insert", Value: "enable"}, // Overrides the one above on the servers that know it.
			{Key: "insert_deduplication_token", Value: token, Important: true},
			{Key: "max_insert_block_size", Value: strconv.Itoa(w.rows + 1), Important: true},
			{Key: "log_comment", Value: schema.DeadlineComment(w.to.ServerTime(w.deadline)), Important: true},
			{Key: "receive_timeout", Value: strconv.Itoa(int(stallTimeout.Seconds())), Important: true},
		},
	}
}

// insert calls sent when the block has left, unless it fails before.
func (w pieceWriter) insert(ctx context.Context, attempt int, sent func()) error {
	w.sink.log.Debug("inserting piece", "batch", w.intent.Batch, "shard", w.to.Addr, "piece", w.name, "attempt", attempt)
	query := w.query(attempt)
	query.OnInput = func(context.Context) error {
		sent()
		query.Input[0].Data = new(proto.ColStr) // The client would send the block again if it still had rows.
		return io.EOF
	}
	err := w.to.Insert(ctx, query)
	if err == nil {
		w.sink.metrics.inserted(w.to, w.rows)
		w.sink.log.Debug("piece inserted", "batch", w.intent.Batch, "shard", w.to.Addr, "piece", w.name, "attempt", attempt, "rows", w.rows)
	}
	return err
}

// repair inserts the piece unless it is there. A server that crashed after
// logging a token, and before committing the part, drops every later insert
// with that token and reports success. So success is checked, and the next
// attempt is made if the rows are still absent.
func (w pieceWriter) repair(ctx context.Context) error {
	for attempt := range maxAttempts {
		found, err := w.has(ctx, w.probe)
		if err == nil && !found && attempt > 0 && w.table == schema.ReadingsTable {
			// The token may be that of an heir who got fewer records, as retention had moved on.
			found, err = w.has(ctx, w.anyRow())
		}
		if err != nil {
			return err
		}
		if found {
			return w.to.AwaitQuorum(ctx, w.table) // The insert that left the rows may have reached no other replica.
		}
		if w.to.IsReplicated() {
			// Keeper commits a token and its part together, so absent rows are at worst late. Another token could double them.
			attempt = 0
		}
		if err := w.insert(ctx, attempt, func() {}); err != nil {
			return err
		}
	}
	return &consumers.StopError{Err: w.to.WrapError(fmt.Errorf(
		"%s reported success for %d inserts whose rows are not there: does a row policy or a TTL hide them?", w.table, maxAttempts))}
}

func (w pieceWriter) has(ctx context.Context, p probe) (bool, error) {
	var rows []batchRow
	query := fmt.Sprintf("SELECT batch AS id FROM %s.%s WHERE %s LIMIT 1", w.sink.options.Database, w.table, p.condition)
	err := selectFrom(ctx, w.to, w.table, &rows, query, p.arguments...)
	return len(rows) > 0, err
}

// anyRow is a probe for all that a piece of readings could hold. It reads far more than the piece's own.
func (w pieceWriter) anyRow() probe {
	slots := slices.Compact(slices.Sorted(slices.Values(w.slots)))
	return probe{"batch = ? AND slot IN ? AND " + w.sink.partitioning.PartitionSQL() + " = ?", []any{uint64(w.intent.Batch), slots, w.partition}}
}
