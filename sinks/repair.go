package sinks

import (
	"context"
	"fmt"
	"slices"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	// maxAttempts is far more crashes at the one bad moment than a piece can meet.
	maxAttempts = 16
	// piecesInALookup keep it well within the server's max_query_size.
	piecesInALookup = 2000
)

// repair inserts those of the pieces that are absent. It looks for all of them at once, so that
// a batch with too many for one deadline gets further each time that it is recovered.
//
// A server that crashed after logging a token, and before committing the part, drops every later insert
// with that token and reports success. So success is checked, and what is still absent gets the next token.
func (w *shardWriter) repair(ctx context.Context, pieces []piece) error {
	for attempt := range maxAttempts {
		absent, err := w.absent(ctx, pieces)
		if err != nil {
			return err
		}
		if pieces = absent; len(absent) == 0 {
			// An insert that left rows may have reached no other replica.
			if err := w.to.AwaitQuorum(ctx, schema.ReadingsTable); err != nil {
				return err
			}
			return w.to.AwaitQuorum(ctx, schema.DeadLettersTable)
		}
		if w.to.IsReplicated() {
			// Keeper commits a token and its part together, so absent rows are at worst late. Another token could double them.
			attempt = 0
		}
		if err := w.insertAll(ctx, absent, attempt, func() {}); err != nil || w.outOfTime {
			return err
		}
	}
	return &consumers.StopError{Err: w.to.WrapError(fmt.Errorf(
		"%s reported success for %d inserts whose rows are not there: does a row policy or a TTL hide them?", pieces[0].table, maxAttempts))}
}

// absent returns the pieces of which the shard holds no row.
func (w *shardWriter) absent(ctx context.Context, pieces []piece) ([]piece, error) {
	server, err := w.to.Synced(ctx, schema.ReadingsTable, schema.ValuesTable, schema.DeadLettersTable)
	if err != nil {
		return nil, err
	}
	var absent []piece
	for len(pieces) > 0 {
		count := 1
		for count < min(len(pieces), piecesInALookup) && pieces[count].table == pieces[0].table {
			count++
		}
		held, err := w.heldSlots(ctx, server, pieces[:count])
		if err != nil {
			return nil, err
		}
		for _, p := range pieces[:count] {
			if !slices.ContainsFunc(p.slots, func(slot uint16) bool { return held[slotOfPartition{p.partition, slot}] }) {
				absent = append(absent, p)
			}
		}
		pieces = pieces[count:]
	}
	return absent, nil
}

type slotOfPartition struct {
	partition int32
	slot      uint16
}

// heldSlots says where the batch has rows, among those of some pieces of one table.
func (w *shardWriter) heldSlots(ctx context.Context, server *cluster.Server, pieces []piece) (map[slotOfPartition]bool, error) {
	var partitions []int32
	for _, p := range pieces {
		partitions = append(partitions, p.partition)
	}
	tables := []string{pieces[0].table}
	if pieces[0].table == schema.ReadingsTable {
		// A conversion adds to the new table before it takes from the old, so two looks in this order miss nothing.
		tables = []string{schema.ValuesTable, schema.ReadingsTable}
	}
	_, partition := w.sink.rowsOf(pieces[0].table)
	held := map[slotOfPartition]bool{}
	for _, table := range tables {
		var rows []struct {
			Partition int32  `ch:"table_partition"`
			Slot      uint16 `ch:"slot"`
		}
		query := fmt.Sprintf("SELECT DISTINCT %s AS table_partition, slot FROM %s.%s WHERE batch = ? AND table_partition IN ?", partition, w.sink.options.Database, table)
		if err := server.Conn.Select(ctx, &rows, query, uint64(w.intent.Batch), partitions); err != nil {
			return nil, server.WrapError(err)
		}
		for _, row := range rows {
			held[slotOfPartition{row.Partition, row.Slot}] = true
		}
	}
	return held, nil
}
