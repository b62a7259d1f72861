package sinks

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// ledgerPage is how many entries are read from a shard at a time.
const ledgerPage = 5000

// Ledger yields, in order, the batches after the given one that any shard has noted. It ends after an error.
func (s *ClickHouse) Ledger(ctx context.Context, topic consumers.Topic, after consumers.BatchID) iter.Seq2[consumers.Entry, error] {
	return func(yield func(consumers.Entry, error) bool) {
		for after := after; ; {
			page, err := s.ledgerAfter(ctx, topic, after)
			if err != nil {
				yield(consumers.Entry{}, err)
				return
			}
			for _, entry := range page {
				if after = entry.Batch; !yield(entry, nil) {
					return
				}
			}
			if len(page) < ledgerPage {
				return
			}
		}
	}
}

func (s *ClickHouse) ledgerAfter(ctx context.Context, topic consumers.Topic, after consumers.BatchID) ([]consumers.Entry, error) {
	layout, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf(`SELECT batch, partitions, starts, ends, terms, truncated FROM %s.batches FINAL
		WHERE %s AND batch > $3 ORDER BY batch LIMIT %d`, s.options.Database, s.ofTopic(), ledgerPage)
	entries := map[consumers.BatchID]consumers.Entry{}
	for _, shard := range layout.Shards {
		var rows []struct {
			Batch      uint64  `ch:"batch"`
			Partitions []int32 `ch:"partitions"`
			Starts     []int64 `ch:"starts"`
			Ends       []int64 `ch:"ends"`
			Terms      string  `ch:"terms"`
			Truncated  bool    `ch:"truncated"`
		}
		if err := selectFrom(ctx, shard, "batches", &rows, query, topic.Name, topic.ID.String(), uint64(after)); err != nil {
			return nil, err
		}
		for _, row := range rows {
			entry := consumers.Entry{Intent: consumers.Intent{Topic: topic, Batch: consumers.BatchID(row.Batch), Terms: row.Terms}, Truncated: row.Truncated}
			for i, partition := range row.Partitions {
				entry.Ranges = append(entry.Ranges, consumers.Range{Partition: partition, Start: row.Starts[i], End: row.Ends[i]})
			}
			if !entries[entry.Batch].Truncated {
				entries[entry.Batch] = entry
			}
		}
	}
	page := slices.SortedFunc(maps.Values(entries), func(a, b consumers.Entry) int { return cmp.Compare(a.Batch, b.Batch) })
	return page[:min(len(page), ledgerPage)], nil
}

// selectFrom runs a query on one table of a shard, where a missing row would decide something.
func selectFrom(ctx context.Context, shard *cluster.Shard, table string, rows any, query string, arguments ...any) error {
	tables := []string{table}
	if table == schema.ReadingsTable {
		tables = append(tables, schema.ValuesTable)
	}
	server, err := shard.Synced(ctx, tables...)
	if err != nil {
		return err
	}
	return server.WrapError(server.Conn.Select(ctx, rows, query, arguments...))
}
