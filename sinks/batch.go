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
	"github.com/saltline/saltline/internal/clickhouse/deletion"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/support/borrow"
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
	// liveBudget is how long the many pieces of a backfill may keep the next batch waiting. The rest are deferred.
	liveBudget = 1500 * time.Millisecond
)

var (
	errUsedUp   = errors.New("the batch was given to Store before: rebuild it")
	errOutdated = errors.New("readings were deleted since the batch was begun: rebuild it")
)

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
	// deletions are those that its records were decoded under.
	deletions *deletion.Filter
	// inquiry has the shards that were asked for resends. No other gets the batch's rows.
	inquiry   *inquiry
	unsettled []question
	// flight is set for a session's next batch.
	flight *flight

	counts      counts
	folds       foldTally
	dead        int
	firstReason string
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
	err := b.writeAll(ctx, consumers.Entry{Intent: intent}, asOf, func(w *shardWriter, ctx context.Context, pieces []piece) error {
		return w.insertAll(ctx, pieces, 0, func() {
			if unsent.Add(-1) == 0 {
				release()
			}
		})
	})
	if b.flight != nil {
		if deferred, ok := errors.AsType[*consumers.DeferredError](err); ok {
			b.flight.deferred = deferred.Shards
		}
		close(b.flight.landed)
	}
	return err
}

func (b *batch) Repair(ctx context.Context, intent consumers.Intent, asOf time.Time) error {
	if b.memory == nil {
		return errUsedUp
	}
	return b.writeAll(ctx, consumers.Entry{Intent: intent}, asOf, (*shardWriter).repair)
}

// putPieces writes a shard's pieces, or as many as it has time for.
type putPieces func(*shardWriter, context.Context, []piece) error

// writeAll writes to all of the batch's shards. A member's session leaves what takes long for later.
func (b *batch) writeAll(ctx context.Context, entry consumers.Entry, asOf time.Time, put putPieces) error {
	budget := insertDeadline
	if b.sink.attendance != nil {
		budget = liveBudget
	}
	err := b.write(ctx, entry, asOf, b.layout.Map.Shards(), budget, put)
	if _, deferred := errors.AsType[*consumers.DeferredError](err); err != nil && !deferred {
		return err
	}
	b.sink.metrics.stored(b)
	if b.dead > 0 {
		b.sink.log.Warn("records became dead letters; see 'saltline dead list'", "count", b.dead, "first_reason", b.firstReason)
	}
	return err
}

// write notes the batch on some shards, puts their pieces, and settles it. After the budget, it begins no more inserts.
//
// Whatever it cannot finish as the batch was built, it defers: a catch-up builds the batch again.
func (b *batch) write(ctx context.Context, entry consumers.Entry, asOf time.Time, ids []shardmap.ShardID, budget time.Duration, put putPieces) error {
	deadline := asOf.Add(insertDeadline)
	writeCtx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	// A deletion waits only for the intents that were committed before it was saved. Any later one must find it here.
	asked, err := b.sink.pollAll(writeCtx, b.sink.stillOnline(b.inquiry.shards), 0)
	if err != nil {
		return err
	}
	shards := slices.DeleteFunc(slices.Clone(asked), func(s *cluster.Shard) bool { return !slices.Contains(ids, s.ID()) })
	if shards, err = b.sink.note(writeCtx, b.layout.Version, shards, entry, b.folds, b.salted); err != nil {
		return err
	}
	if len(shards) == 0 && len(ids) == len(b.layout.Map.Shards()) {
		return errors.New("none of the batch's shards is online")
	}
	b.sink.log.Debug("batch noted", "batch", entry.Batch)
	if b.isOutdated(entry.Topic) {
		if b.sink.attendance == nil {
			return errOutdated
		}
		return deferral(ids, nil)
	}
	writers := map[*cluster.Shard]*shardWriter{}
	for _, shard := range shards {
		writers[shard] = &shardWriter{
			sink: b.sink, to: shard, intent: entry.Intent, terms: b.terms, lastStart: time.Now().Add(budget), deadline: deadline,
		}
	}
	shards, err = b.sink.onEach(writeCtx, shards, func(ctx context.Context, shard *cluster.Shard) error {
		return put(writers[shard], ctx, slices.DeleteFunc(slices.Clone(b.pieces), func(p piece) bool { return p.shard != shard.ID() }))
	})
	if err != nil {
		return err
	}
	settled, err := b.finish(ctx, b.sink.stillOnline(asked))
	if err != nil {
		return err
	}
	if b.hasRoamingUnsettled() {
		// A copy may be on any shard, so one that is down must settle the batch when it is back, even if it has its rows.
		ids = slices.DeleteFunc(b.layout.Map.Shards(), func(id shardmap.ShardID) bool { return !slices.Contains(ids, id) && hasShard(settled, id) })
	}
	return deferral(ids, slices.DeleteFunc(shards, func(s *cluster.Shard) bool { return writers[s].outOfTime || !slices.Contains(settled, s) }))
}

// isOutdated reports whether a deletion that bears on the batch has come since it was begun.
func (b *batch) isOutdated(topic consumers.Topic) bool {
	now := b.sink.notices.filterFor(topic)
	for device := 1; now != b.deletions && device < b.inquiry.devices.count(); device++ {
		if !now.Agrees(b.deletions, borrow.String(b.inquiry.devices.word(uint32(device)))) {
			return true
		}
	}
	return b.dead > 0 && now.Generation() != b.deletions.Generation()
}

// deferral is the error for the shards that are not done, or nil.
func deferral(ids []shardmap.ShardID, done []*cluster.Shard) error {
	var deferred consumers.DeferredError
	for _, id := range ids {
		if !hasShard(done, id) {
			deferred.Shards = append(deferred.Shards, consumers.Shard(id))
		}
	}
	if len(deferred.Shards) > 0 {
		return &deferred
	}
	return nil
}

// shardWriter puts a batch's pieces on one shard.
type shardWriter struct {
	terms  terms
	sink   *ClickHouse
	to     *cluster.Shard
	intent consumers.Intent
	// No further insert begins after lastStart, which sets outOfTime. The server refuses any after the deadline.
	lastStart, deadline time.Time
	outOfTime           bool
}

// query sends the piece under a token that is the same for everyone who makes
// this attempt, so that the server keeps one of them.
func (w *shardWriter) query(p piece, attempt int) ch.Query {
	input := p.columns(w.intent.Topic)
	token := fmt.Sprintf("%s/%s/%s/%d", w.terms.tokenScope(w.intent.Topic), w.intent.Batch, p.name(), attempt)
	return ch.Query{
		Body:  fmt.Sprintf("INSERT INTO %s.%s %s VALUES", w.sink.options.Database, p.table, input.Columns()),
		Input: slices.Clone(input),
		Settings: []ch.Setting{
			{Key: "async_insert", Value: "0", Important: true},
			{Key: "insert_deduplicate", Value: "1", Important: true},
			{Key: "deduplicate_insert", Value: "enable"}, // Overrides the one above on the servers that know it.
			{Key: "insert_deduplication_token", Value: token, Important: true},
			{Key: "max_insert_block_size", Value: strconv.Itoa(p.rows + 1), Important: true},
			{Key: "log_comment", Value: schema.DeadlineComment(w.to.ServerTime(w.deadline)), Important: true},
			{Key: "receive_timeout", Value: strconv.Itoa(int(stallTimeout.Seconds())), Important: true},
		},
	}
}

// insertAll goes on when an insert fails, as each piece that lands is one less to repair.
func (w *shardWriter) insertAll(ctx context.Context, pieces []piece, attempt int, sent func()) error {
	var inserts errgroup.Group
	concurrency := max(concurrentInserts, w.terms.splits)
	inserts.SetLimit(concurrency)
	for i, p := range pieces {
		if w.outOfTime = i >= concurrency && time.Now().After(w.lastStart); w.outOfTime {
			break
		}
		inserts.Go(func() error { return w.insert(ctx, p, attempt, sent) })
	}
	return inserts.Wait()
}

// insert calls sent when the block has left, unless it fails before.
func (w *shardWriter) insert(ctx context.Context, p piece, attempt int, sent func()) error {
	w.sink.log.Debug("inserting piece", "batch", w.intent.Batch, "shard", w.to.Addr, "piece", p.name(), "attempt", attempt)
	query := w.query(p, attempt)
	query.OnInput = func(context.Context) error {
		sent()
		query.Input[0].Data = new(proto.ColStr) // The client would send the block again if it still had rows.
		return io.EOF
	}
	err := w.to.Insert(ctx, query)
	if err == nil {
		w.sink.metrics.inserted(w.to, p.rows)
		w.sink.log.Debug("piece inserted", "batch", w.intent.Batch, "shard", w.to.Addr, "piece", p.name(), "attempt", attempt, "rows", p.rows)
	}
	return err
}
