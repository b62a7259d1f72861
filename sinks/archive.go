package sinks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	// backupSpread is how far apart in time one backup's tables are taken to be.
	backupSpread = 10 * time.Minute
	// idsInAQuery stays well within the server's max_query_size.
	idsInAQuery = 5000
)

var _ consumers.Archive = (*ClickHouse)(nil)

// Note puts an entry in the ledger of every shard that holds slots now.
func (s *ClickHouse) Note(ctx context.Context, entry consumers.Entry) error {
	layout, err := s.current(ctx)
	if err != nil {
		return err
	}
	_, err = s.note(ctx, layout.Version, layout.Shards, entry, foldTally{}, nil)
	return err
}

// Horizons goes by the shard whose ledger or rows end first. There are none if
// a shard is from before a move that gave it slots, whose rows are of any age.
func (s *ClickHouse) Horizons(ctx context.Context, topic consumers.Topic) (map[int32]consumers.BatchID, error) {
	layout, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	var horizons map[int32]consumers.BatchID
	for _, shard := range layout.Shards {
		if sources, err := s.gainedFrom(ctx, layout, shard); err != nil || len(sources) > 0 {
			return nil, err
		}
		progress, err := s.progressOf(ctx, shard, topic, 0)
		if err != nil {
			return nil, err
		}
		var newest []batchRow
		query := fmt.Sprintf("SELECT max(batch) AS id FROM (SELECT batch FROM %[1]s.%[2]s UNION ALL SELECT batch FROM %[1]s.%[3]s)",
			s.options.Database, schema.ReadingsTable, schema.ValuesTable)
		if err := selectFrom(ctx, shard, schema.ReadingsTable, &newest, query); err != nil {
			return nil, err
		}
		whole, err := s.wholeUpTo(ctx, shard, topic, consumers.BatchID(newest[0].ID))
		if err != nil {
			return nil, err
		}
		own := map[int32]consumers.BatchID{}
		for partition, p := range progress {
			own[partition] = beforeBackup(min(p.Batch, whole))
		}
		if horizons == nil {
			horizons = own
		}
		for partition, horizon := range horizons {
			horizons[partition] = min(horizon, own[partition])
		}
	}
	return horizons, nil
}

func beforeBackup(id consumers.BatchID) consumers.BatchID {
	return consumers.BatchAt(id.Time().Add(-backupSpread))
}

// wholeUpTo returns the newest batch among a shard's rows, or an earlier one if a shard was catching up from that at the time.
func (s *ClickHouse) wholeUpTo(ctx context.Context, shard *cluster.Shard, topic consumers.Topic, newest consumers.BatchID) (consumers.BatchID, error) {
	var owed []batchRow
	query := fmt.Sprintf("SELECT owed_since AS id FROM %s.batches WHERE %s AND batch >= $3 AND id > 0 ORDER BY id LIMIT 1", s.options.Database, s.ofTopic())
	if err := selectFrom(ctx, shard, "batches", &owed, query, topic.Name, topic.ID.String(), uint64(beforeBackup(newest))); err != nil || len(owed) == 0 {
		return newest, err
	}
	return min(newest, consumers.BatchID(owed[0].ID)), nil
}

type batchRow struct {
	ID uint64 `ch:"id"`
}

// Unlisted looks at readings and dead letters, and at the ledgers of all topics.
func (s *ClickHouse) Unlisted(ctx context.Context, after consumers.BatchID) ([]consumers.BatchID, error) {
	layout, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	unlisted := map[consumers.BatchID]bool{}
	for _, shard := range layout.Shards {
		for _, table := range []string{schema.ReadingsTable, schema.ValuesTable, schema.DeadLettersTable} {
			var rows []batchRow
			query := fmt.Sprintf(`SELECT id FROM (SELECT DISTINCT batch AS id FROM %[1]s.%[2]s WHERE batch > %[3]d)
				WHERE id NOT IN (SELECT batch FROM %[1]s.batches WHERE batch > %[3]d)`, s.options.Database, table, after)
			if err := selectFrom(ctx, shard, table, &rows, query); err != nil {
				return nil, err
			}
			for _, row := range rows {
				unlisted[consumers.BatchID(row.ID)] = true
			}
		}
	}
	// Another shard may list a batch, and this one may have noted it since.
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(unlisted)), idsInAQuery) {
		for _, shard := range layout.Shards {
			var rows []batchRow
			if err := selectFrom(ctx, shard, "batches", &rows, fmt.Sprintf("SELECT batch AS id FROM %s.batches WHERE batch IN ?", s.options.Database), numbers(ids)); err != nil {
				return nil, err
			}
			for _, row := range rows {
				delete(unlisted, consumers.BatchID(row.ID))
			}
		}
	}
	return slices.Sorted(maps.Keys(unlisted)), nil
}

// Delete returns once the batches' rows and dead letters are gone from every shard.
func (s *ClickHouse) Delete(ctx context.Context, batches []consumers.BatchID) error {
	layout, err := s.current(ctx)
	if err != nil {
		return err
	}
	for ids := range slices.Chunk(batches, idsInAQuery) {
		for _, shard := range layout.Shards {
			for _, table := range []string{schema.ReadingsTable, schema.ValuesTable, schema.DeadLettersTable} {
				statement := fmt.Sprintf("ALTER TABLE %s.%s DELETE WHERE batch IN ? SETTINGS mutations_sync = 2", s.options.Database, table)
				if err := shard.Conn.Exec(ctx, statement, numbers(ids)); err != nil {
					return shard.WrapError(err)
				}
			}
		}
	}
	return nil
}

// numbers keeps the driver from quoting ids as text.
func numbers(batches []consumers.BatchID) []uint64 {
	ids := make([]uint64, len(batches))
	for i, id := range batches {
		ids[i] = uint64(id)
	}
	return ids
}
