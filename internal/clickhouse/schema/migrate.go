package schema

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/support/pause"
)

// Migrate brings every server to the current version, stores the first shard
// map if there is none, and creates or refreshes the views. It returns the
// partitioning in force, which is wanted only for a new database. Any number of
// processes may call it at once, and during a move.
func Migrate(ctx context.Context, c *cluster.Cluster, wanted Partitioning) (Partitioning, error) {
	members, err := c.Members(ctx)
	if err != nil {
		return "", err
	}
	var servers []*server
	for _, member := range members {
		replicas, err := inspectShard(ctx, c.Database, member.Shard)
		if err != nil {
			return "", err
		}
		servers = append(servers, replicas...)
	}
	partitioning, err := partitioningOf(servers, wanted)
	if err != nil {
		return "", err
	}
	for _, s := range servers {
		if err := s.migrate(ctx, servers, partitioning); err != nil {
			return "", err
		}
	}
	layout, err := c.Current(ctx)
	if errors.Is(err, cluster.ErrNoMap) {
		layout, err = publishFirstMap(ctx, c, members)
	}
	if err != nil {
		return "", err
	}
	return partitioning, ensureViews(ctx, c, layout, servers)
}

// Migrated returns the partitioning if some server shows that [Migrate] has brought all to the current version.
func Migrated(ctx context.Context, c *cluster.Cluster) (Partitioning, error) {
	survey, err := c.Survey(ctx)
	if err != nil {
		return "", err
	}
	for _, shard := range survey.Reached {
		servers, err := inspectShard(ctx, c.Database, shard)
		if err != nil {
			continue
		}
		// The stamp is written only after every server has its tables.
		if version, err := servers[0].storedVersion(ctx); err == nil && version == len(migrationFiles()) && servers[0].has(stampView) {
			return partitioningOf(servers, ByDay)
		}
	}
	return "", errors.New("the tables must be created or upgraded, which needs every shard")
}

func migrationFiles() []string {
	files, _ := fs.Glob(sources, "migrations/*.sql") // The pattern is valid.
	return files
}

func publishFirstMap(ctx context.Context, c *cluster.Cluster, members []cluster.Member) (cluster.Layout, error) {
	weights := shardmap.Weights{}
	for _, member := range members {
		if member.Weight > 0 {
			weights[member.ID()] = member.Weight
		}
	}
	if len(weights) == 0 {
		return cluster.Layout{}, fmt.Errorf("every shard of cluster %q has a weight of 0", c.Name)
	}
	for _, member := range members {
		if err := c.Publish(ctx, member.Shard, shardmap.First(weights)); err != nil {
			return cluster.Layout{}, err
		}
	}
	return c.Current(ctx)
}

// server is a replica as a migration found it.
type server struct {
	*cluster.Server
	shard    *cluster.Shard
	database string
	// tables are by name, and include the views.
	tables map[string]table
}

type table struct {
	Name         string `ch:"name"`
	Engine       string `ch:"engine"`
	PartitionKey string `ch:"partition_key"`
	// Definition is the engine with its arguments, or a view's query.
	Definition string `ch:"definition"`
}

func (s *server) has(name string) bool { return s.tables[name].Name != "" }

// inspectShard leaves out a replica that is down, if the shard is set up and can do without it.
func inspectShard(ctx context.Context, database string, shard *cluster.Shard) ([]*server, error) {
	var (
		reached []*server
		down    error
	)
	for _, replica := range shard.Replicas {
		var tables []table
		err := replica.Conn.Select(ctx, &tables, "SELECT name, engine, partition_key, engine_full || as_select AS definition FROM system.tables WHERE database = ?", database)
		if _, away := errors.AsType[net.Error](err); away {
			down = replica.WrapError(err)
			continue
		}
		if err != nil {
			return nil, replica.WrapError(err)
		}
		if err := replica.CheckVersion(ctx); err != nil {
			return nil, err
		}
		s := &server{Server: replica, shard: shard, database: database, tables: map[string]table{}}
		for _, t := range tables {
			s.tables[t.Name] = t
		}
		if len(shard.Replicas) > 1 && s.tables[ValuesTable].Engine == "MergeTree" {
			return nil, replica.WrapError(errors.New("its tables were made for a shard with no other replica: " +
				"list the replicas as a new shard, and move the data with 'saltline shards add' and 'saltline shards drain'"))
		}
		reached = append(reached, s)
	}
	if down != nil && !slices.ContainsFunc(reached, func(s *server) bool { return s.has(identityView) }) {
		return nil, down
	}
	return reached, nil
}

func partitioningOf(servers []*server, otherwise Partitioning) (Partitioning, error) {
	for _, s := range servers {
		if !s.has(ValuesTable) {
			continue
		}
		key := s.tables[ValuesTable].PartitionKey
		for _, p := range []Partitioning{ByDay, ByMonth} {
			if key == p.key() {
				return p, nil
			}
		}
		return "", s.WrapError(fmt.Errorf("%s.%s is partitioned by %q, so saltline did not create it", s.database, ValuesTable, key))
	}
	return otherwise, nil
}

// parameters are what a migration's template sees.
type parameters struct {
	Database, PartitionKey string
	// Replica is the server's name in Keeper, or empty if its shard has no other.
	Replica  string
	shard    shardmap.ShardID
	settings []string
}

// Has reports whether the server knows a MergeTree setting.
func (p parameters) Has(setting string) bool { return slices.Contains(p.settings, setting) }

// Engine returns an engine of the MergeTree family, replicated if the shard is.
// The path in Keeper holds the shard's id, so the server needs no macros.
func (p parameters) Engine(table, engine string, arguments ...string) string {
	if p.Replica != "" {
		keeperPath := fmt.Sprintf("'/saltline/%s/%s/%s'", p.Database, p.shard, table)
		engine, arguments = "Replicated"+engine, append([]string{keeperPath, "'" + p.Replica + "'"}, arguments...)
	}
	return engine + "(" + strings.Join(arguments, ", ") + ")"
}

// migrate asks before it creates anything, so that a user with no right to do so can run on a migrated database.
func (s *server) migrate(ctx context.Context, all []*server, partitioning Partitioning) error {
	files := migrationFiles()
	version, err := s.storedVersion(ctx)
	if err != nil || version == len(files) {
		return err
	}
	if version > len(files) {
		return s.WrapError(fmt.Errorf("database %s has schema version %d, and this release knows up to %d: %w", s.database, version, len(files), ErrNewer))
	}
	p := parameters{Database: s.database, PartitionKey: partitioning.key()}
	if len(s.shard.Replicas) > 1 {
		p.Replica = url.QueryEscape(s.Addr)
	}
	if p.shard, err = s.takeIdentity(ctx, all); err != nil {
		return err
	}
	if p.settings, err = s.Strings(ctx, "SELECT name FROM system.merge_tree_settings"); err != nil {
		return err
	}
	for ; version < len(files); version++ {
		statements, err := render(files[version], p)
		if err != nil {
			return err
		}
		done := fmt.Sprintf("INSERT INTO %s.schema_versions (version) SETTINGS async_insert = 0 VALUES (%d)", s.database, version+1)
		err = s.Exec(ctx, statements...)
		if err == nil && s.has(string(Readings)) {
			err = s.awaitInserts(ctx)
		}
		if err == nil {
			err = s.Exec(ctx, done)
		}
		if err != nil {
			return fmt.Errorf("migrate to schema version %d: %w", version+1, err)
		}
	}
	return nil
}

// awaitInserts waits for the inserts that members of an earlier release began before a migration fenced them.
func (s *server) awaitInserts(ctx context.Context) error {
	for {
		running, err := s.Strings(ctx, "SELECT query_id FROM system.processes WHERE startsWith(query, ?)", fmt.Sprintf("INSERT INTO %s.%s ", s.database, ValuesTable))
		if err != nil || len(running) == 0 {
			return err
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

func (s *server) storedVersion(ctx context.Context) (int, error) {
	if s.has("schema_versions") {
		var version uint8
		err := s.Conn.QueryRow(ctx, fmt.Sprintf("SELECT max(version) FROM %s.schema_versions", s.database)).Scan(&version)
		return int(version), s.WrapError(err)
	}
	return 0, s.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+s.database, fmt.Sprintf(
		"CREATE TABLE IF NOT EXISTS %s.schema_versions (version UInt8, applied DateTime('UTC') DEFAULT now()) ENGINE = MergeTree ORDER BY version", s.database))
}

// takeIdentity gives the server its shard's id. If no replica has one yet, the
// first draws it: of several processes that try at once, one creates the view.
func (s *server) takeIdentity(ctx context.Context, all []*server) (shardmap.ShardID, error) {
	replicas := slices.DeleteFunc(slices.Clone(all), func(other *server) bool { return other.shard != s.shard })
	idSource := replicas[max(slices.IndexFunc(replicas, func(other *server) bool { return other.has(identityView) }), 0)]
	id := 1 + rand.Uint32N(math.MaxUint32) // An id, not a secret.
	for _, replica := range []*server{idSource, s} {
		view := s.database + "." + identityView
		if err := replica.Exec(ctx, fmt.Sprintf("CREATE VIEW IF NOT EXISTS %s AS SELECT toUInt32(%d) AS id", view, id)); err != nil {
			return 0, err
		}
		if err := replica.Conn.QueryRow(ctx, "SELECT id FROM "+view).Scan(&id); err != nil {
			return 0, replica.WrapError(err)
		}
	}
	return shardmap.ShardID(id), nil
}

func render(file string, p parameters) ([]string, error) {
	parsed, err := template.ParseFS(sources, file, "migrations/*.tmpl")
	if err != nil {
		return nil, err
	}
	var sql strings.Builder
	if err := parsed.ExecuteTemplate(&sql, path.Base(file), p); err != nil {
		return nil, err
	}
	text := sql.String()
	if !p.Has("merge_selector_base") {
		// Migration 001 sets this without asking, and is released. It only tunes merges.
		text = strings.Replace(text, ", merge_selector_base = 24", "", 1)
	}
	return strings.Split(strings.TrimSuffix(text, ";\n"), ";\n"), nil
}
