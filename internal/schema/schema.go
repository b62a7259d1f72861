// Package schema creates and upgrades saltline's tables and views in ClickHouse.
package schema

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/saltline/saltline/internal/cluster"
	"github.com/saltline/saltline/internal/shardmap"
)

//go:embed migrations
var migrations embed.FS

// ErrNewer means that a later release has migrated the database.
var ErrNewer = errors.New("upgrade this program")

// Partitioning is the span of time that one table partition covers.
type Partitioning string

// The ways to partition, fixed when the tables are created.
const (
	ByDay   Partitioning = "day"
	ByMonth Partitioning = "month"
)

func (p Partitioning) key() string {
	if p == ByMonth {
		return "toYYYYMM(ts)"
	}
	return "toDate(ts)"
}

// Partition numbers the table partition that holds a time, given in Unix nanoseconds.
func (p Partitioning) Partition(nanos int64) int32 {
	if p == ByMonth {
		year, month, _ := time.Unix(0, nanos).UTC().Date()
		return int32(year*100 + int(month))
	}
	return int32(nanos / int64(24*time.Hour))
}

// DeadlineComment is the log_comment with which the tables refuse an insert
// that arrives after the given time on the server's clock.
func DeadlineComment(deadline time.Time) string {
	return "saltline deadline " + strconv.FormatInt(deadline.Unix(), 10)
}

// Migrate brings every shard to the current version, and stores the first shard
// map if there is none. It returns the partitioning in force, which is wanted
// only for a new database. Any number of processes may call it at once.
func Migrate(ctx context.Context, c *cluster.Cluster, wanted Partitioning) (Partitioning, error) {
	members, err := c.Members(ctx)
	if err != nil {
		return "", err
	}
	partitioning, err := storedPartitioning(ctx, c.Database, members, wanted)
	if err != nil {
		return "", err
	}
	for _, member := range members {
		if err := migrateShard(ctx, c.Database, member.Shard, partitioning); err != nil {
			return "", member.Blame(err)
		}
	}
	if _, err := c.Current(ctx); !errors.Is(err, cluster.ErrNoMap) {
		return partitioning, err
	}
	weights := shardmap.Weights{}
	for _, member := range members {
		weights[member.ID()] = member.Weight
	}
	for _, member := range members {
		if err := c.Publish(ctx, member.Shard, shardmap.First(weights)); err != nil {
			return "", err
		}
	}
	return partitioning, nil
}

func storedPartitioning(ctx context.Context, database string, members []cluster.Member, otherwise Partitioning) (Partitioning, error) {
	for _, member := range members {
		var key string
		const query = "SELECT any(partition_key) FROM system.tables WHERE database = ? AND name = 'readings_local'"
		if err := member.Conn.QueryRow(ctx, query, database).Scan(&key); err != nil {
			return "", member.Blame(err)
		}
		for _, p := range []Partitioning{ByDay, ByMonth} {
			if key == p.key() {
				return p, nil
			}
		}
		if key != "" {
			return "", member.Blame(fmt.Errorf("%s.readings_local is partitioned by %s, so saltline did not create it", database, key))
		}
	}
	return otherwise, nil
}

// parameters are what a migration's template sees.
type parameters struct {
	Database, PartitionKey string
	// NewShardID becomes the shard's id if it has none.
	NewShardID uint32
	settings   []string
}

// Has reports whether the server knows a MergeTree setting.
func (p parameters) Has(setting string) bool { return slices.Contains(p.settings, setting) }

func migrateShard(ctx context.Context, database string, shard *cluster.Shard, partitioning Partitioning) error {
	files, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	version, err := storedVersion(ctx, database, shard)
	if err != nil || version == len(files) {
		return err
	}
	if version > len(files) {
		return fmt.Errorf("database %s has schema version %d, and this release knows up to %d: %w", database, version, len(files), ErrNewer)
	}
	p := parameters{Database: database, PartitionKey: partitioning.key(), NewShardID: 1 + rand.Uint32N(math.MaxUint32)} //nolint:gosec // An id, not a secret.
	if err := shard.Conn.QueryRow(ctx, "SELECT groupArray(name) FROM system.merge_tree_settings").Scan(&p.settings); err != nil {
		return err
	}
	for ; version < len(files); version++ {
		statements, err := render(files[version], p)
		if err != nil {
			return err
		}
		done := fmt.Sprintf("INSERT INTO %s.schema_versions (version) SETTINGS async_insert = 0 VALUES (%d)", database, version+1)
		for _, statement := range append(statements, done) {
			if err := shard.Conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("migrate to schema version %d: %w", version+1, err)
			}
		}
	}
	return nil
}

func storedVersion(ctx context.Context, database string, shard *cluster.Shard) (int, error) {
	// Asking first lets a user with no right to create anything run on a migrated database.
	var exists, version uint8
	if err := shard.Conn.QueryRow(ctx, fmt.Sprintf("EXISTS TABLE %s.schema_versions", database)).Scan(&exists); err != nil {
		return 0, err
	}
	if exists == 1 {
		err := shard.Conn.QueryRow(ctx, fmt.Sprintf("SELECT max(version) FROM %s.schema_versions", database)).Scan(&version)
		return int(version), err
	}
	if err := shard.Conn.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+database); err != nil {
		return 0, err
	}
	return 0, shard.Conn.Exec(ctx, fmt.Sprintf(
		"CREATE TABLE IF NOT EXISTS %s.schema_versions (version UInt8, applied DateTime('UTC') DEFAULT now()) ENGINE = MergeTree ORDER BY version", database))
}

func render(file string, p parameters) ([]string, error) {
	parsed, err := template.ParseFS(migrations, file, "migrations/shared.tmpl")
	if err != nil {
		return nil, err
	}
	var sql strings.Builder
	if err := parsed.ExecuteTemplate(&sql, path.Base(file), p); err != nil {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(sql.String(), ";\n"), ";\n"), nil
}
