package schema

import (
	"context"
	"fmt"
	"strconv"
	"strings"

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

// MarkReplaced marks the values that a shard lists as replaced in their rows, and takes them off the list. It changes no answer,
// and may be stopped at any moment. None of the shard's rows may be on their way to another. While some are not converted, it does nothing.
func MarkReplaced(ctx context.Context, database string, shard *cluster.Shard) error {
	// valuesAtOnce bounds the memory of a mutation, to about 200 MB.
	const valuesAtOnce = 2_000_000
	server, err := shard.Synced(ctx, ReplacedTable, ReadingsTable)
	if err != nil {
		return err
	}
	if converting, err := isConverting(ctx, database, shard, server); err != nil || converting {
		return err
	}
	var listings []struct {
		ID     uint64 `ch:"listing"`
		Values uint64 `ch:"listed"`
	}
	if err := server.Conn.Select(ctx, &listings, fmt.Sprintf("SELECT listing, count() AS listed FROM %s.%s GROUP BY listing ORDER BY listing", database, ReplacedTable)); err != nil {
		return server.WrapError(err)
	}
	for len(listings) > 0 {
		var ids []string
		for values := uint64(0); len(listings) > 0 && values < valuesAtOnce && len(ids) < idsInAMutation; listings = listings[1:] {
			ids, values = append(ids, strconv.FormatUint(listings[0].ID, 10)), values+listings[0].Values
		}
		w := newViewWriter(database, replacing)
		w.Listed = " WHERE listing IN (" + strings.Join(ids, ", ") + ")"
		mark := fmt.Sprintf("ALTER TABLE %[1]s.%[2]s UPDATE metrics = %[4]s WHERE (device, ts) IN (SELECT device, ts FROM %[1]s.%[3]s%[5]s)",
			database, ReadingsTable, ReplacedTable, w.execute("marked metrics"), w.Listed)
		if w.err != nil {
			return w.err
		}
		if err := server.Exec(ctx, mark+Mutating, fmt.Sprintf("ALTER TABLE %s.%s DELETE%s", database, ReplacedTable, w.Listed)+Mutating); err != nil {
			return err
		}
	}
	return nil
}

// idsInAMutation keep it within the server's max_query_size.
const idsInAMutation = 2000
