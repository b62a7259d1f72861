package schema

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

// Retention is how long data is kept, by the readings' own time. Zero keeps it for ever.
type Retention struct {
	Readings time.Duration
	// Rollup is for the hourly figures of readings that have expired.
	Rollup time.Duration
}

// AgreedRetention returns the retention that is in force.
func AgreedRetention(ctx context.Context, c *cluster.Cluster, layout cluster.Layout) (Retention, error) {
	agreed := Retention{Readings: layout.Retention.Keep}
	for _, shard := range layout.Shards {
		var seconds uint64
		query := fmt.Sprintf("SELECT max(rollup_seconds) FROM %s.retentions WHERE sequence = ?", c.Database)
		if err := shard.Conn.QueryRow(ctx, query, layout.Retention.Sequence).Scan(&seconds); err != nil {
			return agreed, shard.WrapError(err)
		}
		agreed.Rollup = max(agreed.Rollup, time.Duration(seconds)*time.Second)
	}
	return agreed, nil
}

// AgreeRetention puts a retention in force on every shard. It deletes nothing itself.
func AgreeRetention(ctx context.Context, c *cluster.Cluster, keep Retention) error {
	layout, err := c.Current(ctx)
	if err != nil {
		return err
	}
	members, err := c.Members(ctx)
	if err != nil {
		return err
	}
	for _, member := range members {
		statement := fmt.Sprintf("INSERT INTO %s.retentions (sequence, seconds, rollup_seconds) VALUES (?, ?, ?)", c.Database)
		if err := member.Write(ctx, statement, layout.Retention.Sequence+1, int64(keep.Readings/time.Second), int64(keep.Rollup/time.Second)); err != nil {
			return err
		}
	}
	return nil
}

// Expired is a partition that has expired on one shard.
type Expired struct {
	Partition
	Shard *cluster.Shard
	// Table is [ReadingsTable], [ValuesTable] or [ArchiveTable].
	Table      string
	Start, End time.Time
}

// FindExpired lists, oldest first, what a retention would delete now.
func FindExpired(ctx context.Context, c *cluster.Cluster, layout cluster.Layout, keep Retention) ([]Expired, error) {
	var expired []Expired
	for table, keep := range map[string]time.Duration{ReadingsTable: keep.Readings, ValuesTable: keep.Readings, ArchiveTable: keep.Rollup} {
		for _, shard := range layout.Shards {
			partitions, err := listPartitions(ctx, shard, c.Database, table)
			if err != nil {
				return nil, err
			}
			for _, p := range partitions {
				// Both clocks must agree, so that one that has jumped ahead deletes nothing.
				if now := time.Now(); p.ID.hasExpired(keep, now) && p.ID.hasExpired(keep, shard.ServerTime(now)) {
					start, end, _ := p.ID.span()
					expired = append(expired, Expired{p, shard, table, start, end})
				}
			}
		}
	}
	slices.SortStableFunc(expired, func(a, b Expired) int { return a.Start.Compare(b.Start) })
	return expired, nil
}

// DropExpired deletes the partitions that have expired, and returns them. It archives the hourly figures of readings first.
//
// This is not left to a TTL, which could remove a piece of a pending batch each
// time that recovery has inserted it, and before recovery has seen it there.
func DropExpired(ctx context.Context, c *cluster.Cluster, layout cluster.Layout, keep Retention) (dropped []Expired, err error) {
	expired, err := FindExpired(ctx, c, layout, keep)
	if err != nil {
		return nil, err
	}
	for _, p := range expired {
		// Values expire once they are converted. The markers among the readings must stay until then.
		if slices.ContainsFunc(expired, func(other Expired) bool {
			return other.Table == ValuesTable && other.Shard == p.Shard && other.ID == p.ID
		}) {
			continue
		}
		server, err := p.Shard.Synced(ctx, p.Table)
		if err != nil {
			return dropped, err
		}
		// The month's archive is not made only to be dropped.
		if month := PartitionID(p.Start.Format("200601")); p.Table == ReadingsTable && !month.hasExpired(keep.Rollup, time.Now()) {
			if err := archive(ctx, c.Database, server, p); err != nil {
				return dropped, fmt.Errorf("archive the hourly figures of partition %s: %w", p.ID, err)
			}
		}
		if err := server.Exec(ctx, dropPartition(c.Database, p.Table, p.ID)); err != nil {
			return dropped, err
		}
		dropped = append(dropped, p)
	}
	return dropped, nil
}

// archive copies a partition's hourly figures, and again for as long as readings arrive meanwhile.
func archive(ctx context.Context, database string, server *cluster.Server, p Expired) error {
	w := newViewWriter(database, replacing)
	// A condition on the hour lets the projection answer.
	w.Owned = fmt.Sprintf("toStartOfHour(ts) >= %d AND toStartOfHour(ts) < %d", p.Start.Unix(), p.End.Unix())
	insert := fmt.Sprintf("INSERT INTO %s.%s %s %s", database, ArchiveTable, w.execute("hours"), inBackground)
	if w.err != nil {
		return w.err
	}
	durably, err := p.Shard.Durably(ctx)
	if err != nil {
		return err
	}
	for archived := uint64(0); ; {
		var rows uint64
		query := fmt.Sprintf("SELECT count() FROM %s.%s WHERE %s", database, ReadingsTable, p.ID.condition())
		if err := server.Conn.QueryRow(ctx, query).Scan(&rows); err != nil || rows == archived {
			return server.WrapError(err)
		}
		if err := server.Exec(durably, insert); err != nil {
			return err
		}
		archived = rows
	}
}
