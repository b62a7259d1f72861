package sinks

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// Parts tells how well a shard's merges keep up with its inserts.
type Parts struct {
	Shard string `json:"shard"`
	// Active counts the parts of the readings, and Busiest those of the table partition that has most.
	Active  uint64 `json:"active"`
	Busiest uint64 `json:"busiest_partition"`
	Rows    uint64 `json:"rows"`
	Bytes   uint64 `json:"bytes"`
	// Unconverted counts the values that are still stored as the release before left them.
	Unconverted uint64 `json:"unconverted"`
	// DiskFree and DiskTotal are the bytes of the server's disks.
	DiskFree  uint64 `json:"disk_free"`
	DiskTotal uint64 `json:"disk_total"`
}

// Parts describes each shard that holds slots.
func (s *ClickHouse) Parts(ctx context.Context) ([]Parts, error) {
	layout, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	const query = `SELECT sum(parts), max(parts), sum(held), sum(size), sum(unconverted),
			assumeNotNull((SELECT sum(free_space) FROM system.disks)), assumeNotNull((SELECT sum(total_space) FROM system.disks))
		FROM (SELECT count() AS parts, sumIf(rows, table = $2) AS held, sum(bytes_on_disk) AS size, sumIf(rows, table = $3) AS unconverted FROM system.parts
			WHERE database = $1 AND table IN ($2, $3, $4) AND active GROUP BY partition_id)`
	all := make([]Parts, len(layout.Shards))
	for i, shard := range layout.Shards {
		p := &all[i]
		p.Shard = shard.Addr
		if err := shard.Conn.QueryRow(ctx, query, s.options.Database, schema.ReadingsTable, schema.ValuesTable, schema.ArchiveTable).
			Scan(&p.Active, &p.Busiest, &p.Rows, &p.Bytes, &p.Unconverted, &p.DiskFree, &p.DiskTotal); err != nil {
			return nil, shard.WrapError(fmt.Errorf("count parts: %w", err))
		}
	}
	return all, nil
}

// Folds counts the readings that were resends, and the values that corrections replaced, in the batches since a time.
func (s *ClickHouse) Folds(ctx context.Context, since time.Time) (readings, values uint64, err error) {
	query := fmt.Sprintf(`SELECT sum(readings), sum(corrected) FROM (SELECT max(folded) AS readings, max(replaced) AS corrected
		FROM %s.batches WHERE batch >= ? AND folded + replaced > 0 GROUP BY batch)`, s.options.Database)
	err = s.cluster.Conn().QueryRow(ctx, query, uint64(consumers.BatchAt(since))).Scan(&readings, &values)
	return readings, values, err
}
