package sinks

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// concurrentInserts for each shard lets a backfill's many small pieces overlap their waits for the disk.
const concurrentInserts = 4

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
