package schema

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// SlotIn is the condition that a row is in one of the slots.
func SlotIn(slots []shardmap.Slot) string {
	if len(slots) == 0 {
		return "slot >= " + strconv.Itoa(shardmap.Slots)
	}
	return "slot IN (" + strings.ReplaceAll(strings.Trim(fmt.Sprint(slots), "[]"), " ", ", ") + ")"
}

// OnShard is a table expression with which any server of the cluster reads
// those rows of one shard's table that meet a condition.
func OnShard(c *cluster.Cluster, shard shardmap.ShardID, table, condition string) string {
	return fmt.Sprintf(`(SELECT * FROM cluster('%[1]s', view(SELECT * FROM %[2]s.%[3]s WHERE %[4]s))
		WHERE _shard_num = (SELECT _shard_num FROM cluster('%[1]s', %[2]s.%[5]s) WHERE id = %[6]d))`,
		c.Name, c.Database, table, condition, identityView, uint32(shard))
}

// CopyShared gives a shard the rows that it lacks of tables that every shard holds in full. A repeated
// row would do no harm to an answer, but copies of copies would double such a table with each move.
func CopyShared(ctx context.Context, c *cluster.Cluster, from, to *cluster.Shard, tables ...string) error {
	for _, table := range tables {
		statement := fmt.Sprintf("INSERT INTO %[1]s.%[2]s SELECT * FROM (SELECT DISTINCT * FROM %[3]s EXCEPT SELECT * FROM %[1]s.%[2]s) SETTINGS final = 1",
			c.Database, table, OnShard(c, from.ID(), table, "true"))
		if err := to.Write(ctx, statement); err != nil {
			return fmt.Errorf("copy %s from %s: %w", table, from.Addr, err)
		}
	}
	return nil
}

// PoolShared gives each member the rows of such tables that only others have.
func PoolShared(ctx context.Context, c *cluster.Cluster, members []cluster.Member, tables ...string) error {
	for _, table := range tables {
		statement := fmt.Sprintf("INSERT INTO %[2]s.%[3]s SELECT DISTINCT * FROM cluster('%[1]s', %[2]s.%[3]s) EXCEPT SELECT * FROM %[2]s.%[3]s", c.Name, c.Database, table)
		for _, member := range members {
			if err := member.Write(ctx, statement); err != nil {
				return fmt.Errorf("copy %s from the other shards: %w", table, err)
			}
		}
	}
	return nil
}

// CreateLike creates a table whose partitions can be attached to another. It is not replicated, even if that one is.
func CreateLike(ctx context.Context, database string, server *cluster.Server, name, like string) error {
	var partitioning, sortingKey, policy, granularity string
	const query = `SELECT if(partition_key = '', '', 'PARTITION BY ' || partition_key), sorting_key, storage_policy,
		extract(engine_full, 'index_granularity = ([0-9]+)') FROM system.tables WHERE database = ? AND name = ?`
	if err := server.Conn.QueryRow(ctx, query, database, like).Scan(&partitioning, &sortingKey, &policy, &granularity); err != nil {
		return server.WrapError(err)
	}
	return server.WrapError(server.Conn.Exec(ctx, fmt.Sprintf(`CREATE TABLE %[1]s.%s AS %[1]s.%[3]s ENGINE = MergeTree %s ORDER BY (%s)
		SETTINGS storage_policy = ?, index_granularity = %s, fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1`,
		database, name, like, partitioning, sortingKey, granularity), policy))
}

// DropTable is the statement that drops a table of any size.
func DropTable(database, name string) string {
	return fmt.Sprintf("DROP TABLE IF EXISTS %s.%s SYNC SETTINGS max_table_size_to_drop = 0", database, name)
}

// DropStaging drops a server's tables whose names start with a prefix, except one. That also
// fences the process that made them: once it returns, nothing that one staged can be attached.
func DropStaging(ctx context.Context, database string, server *cluster.Server, prefix, except string) error {
	tables, err := server.Strings(ctx, "SELECT name FROM system.tables WHERE database = ? AND startsWith(name, ?) AND name != ?", database, prefix, except)
	if err != nil {
		return err
	}
	for _, table := range tables {
		stop := fmt.Sprintf("KILL QUERY WHERE startsWith(query, 'INSERT INTO %s.%s') ASYNC", database, table)
		if err := server.Exec(ctx, stop, DropTable(database, table)); err != nil {
			return err
		}
	}
	return nil
}
