package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

// PartitionID names a table partition as ClickHouse does: 20260301 for a day, and 202603 for a month.
type PartitionID string

// span returns false for the one partition of a table that is not partitioned by time.
func (id PartitionID) span() (start, end time.Time, ok bool) {
	if day, err := time.Parse("20060102", string(id)); err == nil {
		return day, day.AddDate(0, 0, 1), true
	}
	month, err := time.Parse("200601", string(id))
	return month, month.AddDate(0, 1, 0), err == nil
}

// hasExpired reports whether all of the partition is older than what is kept.
func (id PartitionID) hasExpired(keep time.Duration, now time.Time) bool {
	_, end, ok := id.span()
	return ok && keep > 0 && !end.After(now.Add(-keep))
}

func (id PartitionID) condition() string { return "_partition_id = '" + string(id) + "'" }

// Partition is a partition of one table on one shard.
type Partition struct {
	ID          PartitionID
	Rows, Bytes uint64
}

// listPartitions returns those that have rows, oldest first.
func listPartitions(ctx context.Context, shard *cluster.Shard, database, table string) ([]Partition, error) {
	var rows []struct {
		ID    string `ch:"partition_id"`
		Rows  uint64 `ch:"all_rows"`
		Bytes uint64 `ch:"all_bytes"`
	}
	const query = `SELECT partition_id, sum(rows) AS all_rows, sum(bytes_on_disk) AS all_bytes FROM system.parts
		WHERE database = ? AND table = ? AND active AND rows > 0 GROUP BY partition_id ORDER BY partition_id`
	err := shard.Conn.Select(ctx, &rows, query, database, table)
	partitions := make([]Partition, len(rows))
	for i, row := range rows {
		partitions[i] = Partition{PartitionID(row.ID), row.Rows, row.Bytes}
	}
	return partitions, shard.WrapError(err)
}

func dropPartition(database, table string, id PartitionID) string {
	return fmt.Sprintf("ALTER TABLE %s.%s DROP PARTITION ID '%s' SETTINGS max_partition_size_to_drop = 0", database, table, id)
}
