package schema

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

const (
	convertingPrefix = "shard_converting_"
	// convertingTurn is how long [Convert] goes on to further partitions, so that expiry gets its turn too.
	convertingTurn = 5 * time.Minute
	// inBackground keeps a statement over a whole partition to one core, and makes it spill to disk.
	inBackground = "SETTINGS max_threads = 1, max_insert_threads = 1, max_bytes_before_external_group_by = 200000000"
)

// Unconverted counts the values that are still in [ValuesTable]. A server that has no tables has none.
func Unconverted(ctx context.Context, c *cluster.Cluster, members []cluster.Member) (values uint64, err error) {
	for _, member := range members {
		partitions, err := listPartitions(ctx, member.Shard, c.Database, ValuesTable)
		if err != nil {
			return 0, err
		}
		for _, p := range partitions {
			values += p.Rows
		}
	}
	return values, nil
}

// Convert brings rows from [ValuesTable] into [ReadingsTable], oldest first and on
// all shards at once, and reports whether none are left. It may be stopped at any moment.
func Convert(ctx context.Context, c *cluster.Cluster, members []cluster.Member) (done bool, err error) {
	until := time.Now().Add(convertingTurn)
	var shards errgroup.Group
	for _, member := range members {
		shards.Go(func() error {
			partitions, err := listPartitions(ctx, member.Shard, c.Database, ValuesTable)
			for i := 0; err == nil && i < len(partitions) && time.Now().Before(until); i++ {
				if err = convertPartition(ctx, c.Database, member.Shard, partitions[i].ID); err != nil {
					err = fmt.Errorf("convert partition %s: %w", partitions[i].ID, err)
				}
			}
			return err
		})
	}
	if err := shards.Wait(); err != nil {
		return false, err
	}
	left, err := Unconverted(ctx, c, members)
	return left == 0 && err == nil, err
}

// conversion is that of one partition on one server.
type conversion struct {
	*cluster.Server
	database  string
	partition PartitionID
}

// convertPartition attaches the partition's readings as one part, and then drops its values. The part
// holds a marker for each day, with the number of its values, from which on the views ignore those.
func convertPartition(ctx context.Context, database string, shard *cluster.Shard, partition PartitionID) error {
	server, err := shard.Synced(ctx, ValuesTable, ReadingsTable)
	if err != nil {
		return err
	}
	c, staging := conversion{server, database, partition}, convertingPrefix+rand.Text()
	if err := CreateLike(ctx, database, server, staging, ReadingsTable); err != nil {
		return err
	}
	// Of two processes that get here at once, one drops the other's table before it looks for the markers.
	if err := DropStaging(ctx, database, server, convertingPrefix, staging); err != nil {
		return err
	}
	const marked = "toUInt64(sumIf(numbers[1], metrics = ''))"
	converted, err := c.count(ctx, ReadingsTable, marked, "device = ''")
	if err == nil && converted == 0 {
		converted, err = c.attach(ctx, staging)
	}
	if err != nil {
		return err
	}
	values, err := c.count(ctx, ValuesTable, "count()", "true")
	if err != nil {
		return err
	}
	if values != converted && values > 0 {
		return fmt.Errorf("%s has %d values of it, but %d were converted, so they are left there: were the tables restored from different backups?", ValuesTable, values, converted)
	}
	if err := shard.AwaitQuorum(ctx, ReadingsTable); err != nil {
		return err
	}
	return server.Exec(ctx, DropTable(database, staging), dropPartition(database, ValuesTable, partition))
}

// attach returns how many values it converted.
func (c conversion) attach(ctx context.Context, staging string) (values uint64, err error) {
	w := newViewWriter(c.database, replacing)
	w.Owned = c.partition.condition()
	widened := w.execute("widened")
	if w.err != nil {
		return 0, w.err
	}
	table := c.database + "." + staging
	err = c.Exec(ctx,
		fmt.Sprintf("INSERT INTO %s (device, ts, tags, metrics, numbers, texts, slot, batch) %s %s", table, widened, inBackground),
		fmt.Sprintf("INSERT INTO %s (ts, numbers, slot) SELECT toDate(ts) AS day, [count()], %d FROM %s.%s WHERE %s GROUP BY day",
			table, shardmap.Slots, c.database, ValuesTable, w.Owned),
		// A crash could leave some of several parts attached.
		"OPTIMIZE TABLE "+table+" FINAL")
	if err != nil {
		return 0, err
	}
	const checked = `toUInt64(sumIf(length(splitByChar(char(255), metrics)), metrics != '') AS held)
		+ throwIf(held != sumIf(numbers[1], metrics = ''), 'the readings do not hold all values')
		+ throwIf(uniqExact(_part) > 1, 'the readings could not be merged: is the disk nearly full?')`
	if values, err = c.count(ctx, staging, checked, "true"); err != nil {
		return 0, err
	}
	return values, c.Exec(ctx, fmt.Sprintf("ALTER TABLE %s.%s ATTACH PARTITION ID '%s' FROM %s", c.database, ReadingsTable, c.partition, table))
}

func (c conversion) count(ctx context.Context, table, aggregate, condition string) (count uint64, err error) {
	query := fmt.Sprintf("SELECT %s FROM %s.%s WHERE %s AND %s", aggregate, c.database, table, c.partition.condition(), condition)
	return count, c.WrapError(c.Conn.QueryRow(ctx, query).Scan(&count))
}

// UpgradedAt returns when a database that the first release had written to got schema version 2, in Unix seconds, or
// else 0. That release's gateways did not number equal readings, so none of their records may be taken for a resend.
func UpgradedAt(ctx context.Context, c *cluster.Cluster) (seconds int64, err error) {
	query := fmt.Sprintf(`SELECT toInt64(minIf(applied, version = 2)) * assumeNotNull((
		SELECT count() FROM (SELECT 1 FROM %[1]s.batches WHERE startsWith(terms, 'd1 ') LIMIT 1)) > 0) FROM %[1]s.schema_versions`, c.Database)
	err = c.WatchEntry(ctx, func(ctx context.Context) error { return c.Conn().QueryRow(ctx, query).Scan(&seconds) })
	return seconds, err
}
