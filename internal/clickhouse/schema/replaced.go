package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

// Mutating ends a mutation that reads other tables, and waits for it. Replicas
// may see those at different moments, which does no harm to any that uses it.
const Mutating = " SETTINGS mutations_sync = 2, allow_nondeterministic_mutations = 1"

// HasReplaced reports whether [MarkReplaced] has work on any of the shards.
func HasReplaced(ctx context.Context, database string, shards ...*cluster.Shard) (has bool, err error) {
	for i := 0; i < len(shards) && !has && err == nil; i++ {
		err = shards[i].WrapError(shards[i].Conn.QueryRow(ctx, fmt.Sprintf("SELECT toBool(count()) FROM %s.%s", database, ReplacedTable)).Scan(&has))
	}
	return has, err
}

// MarkReplaced marks the values that a shard lists as replaced in their rows, and takes those off the list
// that have been on it for a while. It changes no answer, and may be stopped at any moment. None of
// the shard's rows may be on their way to another. While some are not converted, the list stays.
func MarkReplaced(ctx context.Context, database string, shard *cluster.Shard) error {
	if has, err := HasReplaced(ctx, database, shard); err != nil || !has {
		return err
	}
	// listedFor is longer than an insert into the list can take, so the mutation has seen all that are older.
	const listedFor = 2 * time.Minute
	before := shard.ServerTime(time.Now()).Add(-listedFor)
	server, err := shard.Synced(ctx, ReplacedTable, ReadingsTable)
	if err != nil {
		return err
	}
	if converting, err := isConverting(ctx, database, shard, server); err != nil {
		return err
	} else if converting {
		before = time.Unix(0, 0)
	}
	w := newViewWriter(database, replacing)
	marked := w.execute("marked metrics")
	if w.err != nil {
		return w.err
	}
	return server.Exec(ctx,
		fmt.Sprintf("ALTER TABLE %[1]s.%[2]s UPDATE metrics = %[4]s WHERE (device, ts) IN (SELECT device, ts FROM %[1]s.%[3]s) AND metrics != %[4]s",
			database, ReadingsTable, ReplacedTable, marked)+Mutating,
		fmt.Sprintf("ALTER TABLE %s.%s DELETE WHERE noted <= %d", database, ReplacedTable, before.Unix())+Mutating)
}
