package main

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	metrics = 4
	// insertValues is about what ingest puts in a batch when it has a backlog.
	insertValues = 1_000_000
)

// fleet is pumps that send four values a minute, up to now. So that the queries have something to find:
//
//   - pump-7 sent nothing from 120 to 101 minutes ago, and read 95 degrees 200 minutes ago
//   - every hundredth pump fell silent 30 minutes ago
//   - every tenth pump is in the mode "eco", and every fourth is at the site "north"
type fleet struct{ devices, minutes int }

// readingsSQL takes the devices, the newest minute counted back from now, the minutes, the time and the batch.
const readingsSQL = `WITH intDiv(number, $3) AS pump, $2 + $3 - 1 - number % $3 AS age
	SELECT concat('pump-', pump) AS device, toDateTime64($4 - age * 60, 9, 'UTC') AS ts, '' AS tags,
		concatWithSeparator(char(255), 'pressure', 'rpm', 'temperature', 'mode') AS metrics,
		arrayMap(kind -> if(pump = 7 AND kind = 3 AND age = 200, 95, 40 + round(10 * sin(age / 200 + pump) + cityHash64(pump, kind, age) % 20 / 10, 1)), [1, 2, 3]) AS numbers,
		[if(pump % 10 = 0, 'eco', 'normal')] AS texts, toUInt16(xxHash64(device) % 1024) AS slot, $5 AS batch
	FROM numbers($1 * $3)
	WHERE NOT (pump = 7 AND age BETWEEN 101 AND 120) AND NOT (pump % 100 = 99 AND age < 30)`

// store writes each shard its own rows, oldest first, and returns once the merges have ended and ingest's upkeep would have nothing to do.
func (f fleet) store(ctx context.Context, cfg config.ClickHouse) error {
	shards, err := connect.Cluster(cfg)
	if err != nil {
		return err
	}
	defer shards.Close()
	if _, err := schema.Migrate(ctx, shards, schema.ByDay); err != nil {
		return err
	}
	layout, err := shards.Current(ctx)
	if err != nil {
		return err
	}
	now, step := time.Now().Unix(), max(insertValues/f.devices/metrics, 1)
	for left := f.minutes; left > 0; left -= step {
		for _, shard := range layout.Shards {
			insert := fmt.Sprintf("INSERT INTO %s.%s (* EXCEPT arrival) %s AND %s", cfg.Database, schema.ReadingsTable, readingsSQL, schema.SlotIn(layout.SlotsOf(shard.ID())))
			if err := shard.Write(ctx, insert, f.devices, max(left-step, 0), min(step, left), now, uint64(consumers.BatchAt(time.Now()))); err != nil {
				return err
			}
		}
	}
	for _, shard := range layout.Shards {
		const sites = "INSERT INTO %s.devices_local (device, site) SELECT concat('pump-', number), if(number %% 4 = 0, 'north', 'south') FROM numbers(%d)"
		if err := shard.Write(ctx, fmt.Sprintf(sites, cfg.Database, f.devices)); err != nil {
			return err
		}
	}
	if err := awaitMerges(ctx, layout.Shards); err != nil {
		return err
	}
	if err := schema.Summarize(ctx, cfg.Database, layout.Shards, 0); err != nil {
		return err
	}
	return awaitMerges(ctx, layout.Shards)
}

// awaitMerges takes a second in which no merge or mutation was seen for the end of them.
func awaitMerges(ctx context.Context, shards []*cluster.Shard) error {
	const selectBusy = "SELECT toBool(count() OR (SELECT count() FROM system.mutations WHERE NOT is_done) > 0) FROM system.merges"
	for lastSeen := time.Now(); time.Since(lastSeen) < time.Second; time.Sleep(50 * time.Millisecond) {
		for _, shard := range shards {
			var isBusy bool
			if err := shard.Conn.QueryRow(ctx, selectBusy).Scan(&isBusy); err != nil {
				return err
			}
			if isBusy {
				lastSeen = time.Now()
			}
		}
	}
	return nil
}
