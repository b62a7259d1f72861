package sinks

import (
	"context"
	"fmt"
)

// Parts tells how well a shard's merges keep up with its inserts.
type Parts struct {
	Shard string `json:"shard"`
	// Active counts the parts of the readings, and Busiest those of the table partition that has most.
	Active  uint64 `json:"active"`
	Busiest uint64 `json:"busiest_partition"`
	Rows    uint64 `json:"rows"`
	Bytes   uint64 `json:"bytes"`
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
	const query = `SELECT sum(parts), max(parts), sum(held), sum(size),
			assumeNotNull((SELECT sum(free_space) FROM system.disks)), assumeNotNull((SELECT sum(total_space) FROM system.disks))
		FROM (SELECT count() AS parts, sum(rows) AS held, sum(bytes_on_disk) AS size FROM system.parts
			WHERE database = ? AND table = 'readings_local' AND active GROUP BY partition_id)`
	all := make([]Parts, len(layout.Shards))
	for i, shard := range layout.Shards {
		p := &all[i]
		p.Shard = shard.Addr
		if err := shard.Conn.QueryRow(ctx, query, s.options.Database).Scan(&p.Active, &p.Busiest, &p.Rows, &p.Bytes, &p.DiskFree, &p.DiskTotal); err != nil {
			return nil, shard.WrapError(fmt.Errorf("count parts: %w", err))
		}
	}
	return all, nil
}
