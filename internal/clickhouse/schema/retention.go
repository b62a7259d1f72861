package schema

import (
	"context"
	"fmt"
	"slices"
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

// HasExpired reports whether all of the partition is older than what is kept.
func (id PartitionID) HasExpired(keep time.Duration, now time.Time) bool {
	_, end, ok := id.span()
	return ok && keep > 0 && !end.After(now.Add(-keep))
}

// Expired is one shard's partition of readings that has expired.
type Expired struct {
	Shard       *cluster.Shard
	ID          PartitionID
	Start, End  time.Time
	Rows, Bytes uint64
}

// FindExpired lists, oldest first, what a retention would delete now.
func FindExpired(ctx context.Context, c *cluster.Cluster, layout cluster.Layout, keep time.Duration) ([]Expired, error) {
	var expired []Expired
	for _, shard := range layout.Shards {
		var partitions []struct {
			ID    string `ch:"partition_id"`
			Rows  uint64 `ch:"all_rows"`
			Bytes uint64 `ch:"all_bytes"`
		}
		const query = `SELECT partition_id, sum(rows) AS all_rows, sum(bytes_on_disk) AS all_bytes FROM system.parts
			WHERE database = ? AND table = ? AND active AND rows > 0 GROUP BY partition_id`
		if err := shard.Conn.Select(ctx, &partitions, query, c.Database, ReadingsTable); err != nil {
			return nil, shard.WrapError(err)
		}
		for _, p := range partitions {
			// Both clocks must agree, so that one that has jumped ahead deletes nothing.
			if id, now := PartitionID(p.ID), time.Now(); id.HasExpired(keep, now) && id.HasExpired(keep, shard.ServerTime(now)) {
				start, end, _ := id.span()
				expired = append(expired, Expired{Shard: shard, ID: id, Start: start, End: end, Rows: p.Rows, Bytes: p.Bytes})
			}
		}
	}
	slices.SortStableFunc(expired, func(a, b Expired) int { return a.Start.Compare(b.Start) })
	return expired, nil
}

// AgreeRetention puts a retention in force on every shard. It deletes nothing itself.
func AgreeRetention(ctx context.Context, c *cluster.Cluster, keep time.Duration) error {
	layout, err := c.Current(ctx)
	if err != nil {
		return err
	}
	members, err := c.Members(ctx)
	if err != nil {
		return err
	}
	for _, member := range members {
		statement := fmt.Sprintf("INSERT INTO %s.retentions (sequence, seconds) VALUES (?, ?)", c.Database)
		if err := member.Write(ctx, statement, layout.Retention.Sequence+1, int64(keep/time.Second)); err != nil {
			return err
		}
	}
	return nil
}

// DropExpired deletes the partitions that have expired under the agreed retention, and returns them.
//
// This is not left to a TTL, which could remove a piece of a pending batch each
// time that recovery has inserted it, and before recovery has seen it there.
func DropExpired(ctx context.Context, c *cluster.Cluster) ([]Expired, error) {
	layout, err := c.Current(ctx)
	if err != nil || layout.Retention.Keep == 0 {
		return nil, err
	}
	expired, err := FindExpired(ctx, c, layout, layout.Retention.Keep)
	for i, p := range expired {
		statement := fmt.Sprintf("ALTER TABLE %s.%s DROP PARTITION ID ? SETTINGS max_partition_size_to_drop = 0", c.Database, ReadingsTable)
		if err := p.Shard.Conn.Exec(ctx, statement, string(p.ID)); err != nil {
			return expired[:i], p.Shard.WrapError(err)
		}
	}
	return expired, err
}
