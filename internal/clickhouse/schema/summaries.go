package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

// unsummarizedRows is about how many rows a query aggregates in 50 ms.
const unsummarizedRows = 200_000

// Summarize has each shard build the hourly figures and latest values of its rows, if many lack them in parts
// of at least some age. It changes no answer, and does not wait for the work.
//
// Merges build those projections. They wait for many parts, so the last parts of an import or a backlog would lack them for days.
func Summarize(ctx context.Context, database string, shards []*cluster.Shard, age time.Duration) error {
	const selectDue = `SELECT toBool(sum(rows) >= $1 AND (SELECT count() FROM system.mutations WHERE database = $2 AND table = $3 AND NOT is_done) = 0)
		FROM system.parts WHERE database = $2 AND table = $3 AND active AND NOT hasAll(projections, ['hourly', 'latest']) AND modification_time <= now() - $4`
	for _, shard := range shards {
		var isDue bool
		err := shard.Conn.QueryRow(ctx, selectDue, unsummarizedRows, database, ReadingsTable, int(age.Seconds())).Scan(&isDue)
		if err == nil && isDue {
			// One mutation for all partitions, since each visits all of the table's parts. It only links those that have both.
			err = shard.Conn.Exec(ctx, fmt.Sprintf("ALTER TABLE %s.%s MATERIALIZE PROJECTION hourly, MATERIALIZE PROJECTION latest", database, ReadingsTable))
		}
		if err != nil {
			return shard.WrapError(err)
		}
	}
	return nil
}
