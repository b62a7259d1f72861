package sinks

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/deletion"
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
	// lookup has the shards that were asked for resends. No other gets the batch's rows.
	lookup    *lookup
	unsettled []probe
	// pendingWrite is set for a session's next batch.
	pendingWrite *pendingWrite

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
	if b.pendingWrite != nil {
		if deferred, ok := errors.AsType[*consumers.DeferredError](err); ok {
			b.pendingWrite.deferred = deferred.Shards
		}
		close(b.pendingWrite.done)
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
	if b.sink.availability != nil {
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
	asked, err := b.sink.pollAll(writeCtx, b.sink.stillOnline(b.lookup.shards), 0)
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
		if b.sink.availability == nil {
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
	for device := 1; now != b.deletions && device < b.lookup.devices.count(); device++ {
		if !now.Agrees(b.deletions, borrow.String(b.lookup.devices.word(uint32(device)))) {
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
