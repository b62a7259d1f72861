package devices

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// Store gives every shard the devices, in place of what it knew of them, and returns
// the number of shards. With only set, it forgets all other devices. After a
// failure, calling it again brings the shards into line.
func Store(ctx context.Context, c *cluster.Cluster, devices []Device, only bool) (shards int, err error) {
	members, err := c.Members(ctx)
	if err != nil {
		return 0, schema.Explain(c.Database, err)
	}
	// All shards are asked first, so that one that is down stops the import before any differs.
	// The version beats every stored one, whatever this machine's clock says.
	version := time.Now()
	for _, member := range members {
		newest, err := newestVersion(ctx, c.Database, member.Shard)
		if err != nil {
			return 0, schema.Explain(c.Database, member.WrapError(err))
		}
		if !newest.Before(version.Truncate(time.Microsecond)) {
			version = newest.Add(time.Microsecond)
		}
	}
	for _, member := range members {
		err := insert(ctx, c.Database, member.Shard, devices, version)
		if err == nil && only {
			err = member.Write(ctx, fmt.Sprintf(`INSERT INTO %[1]s.devices_local (device, updated, removed)
				SELECT device, fromUnixTimestamp64Micro(?) AS version, true FROM %[1]s.devices_local FINAL WHERE updated < version AND NOT removed`,
				c.Database), version.UnixMicro())
		}
		if err != nil {
			return 0, fmt.Errorf("the shards may differ until the import is run again: %w", err)
		}
	}
	return len(members), nil
}

func newestVersion(ctx context.Context, database string, shard *cluster.Shard) (newest time.Time, err error) {
	server, err := shard.Synced(ctx, "devices_local")
	if err != nil {
		return newest, err
	}
	err = server.Conn.QueryRow(ctx, fmt.Sprintf("SELECT max(updated) FROM %s.devices_local", database)).Scan(&newest)
	return newest, err
}

func insert(ctx context.Context, database string, shard *cluster.Shard, devices []Device, version time.Time) error {
	durably, err := shard.Durably(ctx)
	if err != nil {
		return err
	}
	batch, err := shard.Conn.PrepareBatch(durably, fmt.Sprintf("INSERT INTO %s.devices_local (device, name, site, attributes, updated)", database))
	if err != nil {
		return shard.WrapError(err)
	}
	defer batch.Close()
	for _, d := range devices {
		if err := batch.Append(d.ID, d.Name, d.Site, d.Attributes, version); err != nil {
			return err
		}
	}
	return shard.WrapError(batch.Send())
}
