package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// View is one of the views that answer for the whole cluster, on any server.
//
// On a cluster, each shard has an own view of the slots that it owns, named
// after the map's owners, and the view itself is a Distributed table over those.
// So the queried server picks one map for all shards, and no switch can make a
// query count a row twice. The other way round, a view over a Distributed table,
// would send every row to the queried server to be aggregated.
type View string

// The views.
const (
	Readings    View = "readings"
	Hourly      View = "readings_hourly"
	Latest      View = "readings_latest"
	Distinct    View = "readings_distinct"
	DeadLetters View = "dead_letters"
	// Stored is Readings with the slot and the batch, and with tags as they are stored.
	Stored View = "readings_stored"
)

// allViews ends with Readings, so a server that has that one has them all.
func allViews() []View { return []View{Stored, DeadLetters, Distinct, Latest, Hourly, Readings} }

const ownPrefix = "shard_own_"

// own names a shard's view of the slots that it owns under a map.
func (v View) own(m *shardmap.Map) string { return ownPrefix + m.Fingerprint() + "_" + string(v) }

// viewWriter writes the statements that create views.
type viewWriter struct {
	// These three are for the templates.
	Database, Owned, Gathered string

	templates *template.Template
	// create is a format that gives the start of a statement from "VIEW" or "TABLE".
	create     string
	statements []string
	err        error
}

const (
	keeping   = "CREATE %s IF NOT EXISTS"
	replacing = "CREATE OR REPLACE %s"
)

func newViewWriter(database, create string) *viewWriter {
	templates, err := template.ParseFS(sources, "views/views.sql")
	return &viewWriter{Database: database, templates: templates, create: create, err: err}
}

func (w *viewWriter) part(view View, part string) string {
	var text strings.Builder
	if w.err == nil {
		w.err = w.templates.ExecuteTemplate(&text, string(view)+"."+part, w)
	}
	return text.String()
}

func (w *viewWriter) add(kind, name string, view View, definition string) {
	w.statements = append(w.statements, fmt.Sprintf(w.create+" %s.%s (%s\n) %s", kind, w.Database, name, w.part(view, "columns"), definition))
}

func (w *viewWriter) run(ctx context.Context, server *cluster.Server) error {
	if w.err != nil {
		return w.err
	}
	return server.Exec(ctx, w.statements...)
}

// createPlainViews is for a server that is in no cluster, where all rows are its own.
func createPlainViews(ctx context.Context, database string, server *cluster.Server) error {
	w := newViewWriter(database, keeping)
	w.Owned = "true"
	for _, view := range allViews() {
		w.add("VIEW", string(view), view, "AS"+w.part(view, "own"))
	}
	return w.run(ctx, server)
}

func createOwnViews(ctx context.Context, database string, server *cluster.Server, shard shardmap.ShardID, m *shardmap.Map) error {
	w := newViewWriter(database, keeping)
	// shardCount is 0 when the view is read directly.
	w.Owned = fmt.Sprintf("%s AND NOT throwIf(shardCount() BETWEEN 1 AND %d, 'remote_servers on the queried server lacks a shard that holds readings')",
		SlotIn(m.SlotsOf(shard)), len(m.Abandoned().Shards())-1)
	for _, view := range allViews() {
		w.add("VIEW", view.own(m), view, "AS"+w.part(view, "own"))
	}
	return w.run(ctx, server)
}

func createGatheringViews(ctx context.Context, c *cluster.Cluster, server *cluster.Server, m *shardmap.Map, create string) error {
	w := newViewWriter(c.Database, create)
	for _, view := range allViews() {
		engine := fmt.Sprintf("ENGINE = Distributed('%s', '%s', '%s')", c.Name, c.Database, view.own(m))
		if w.err != nil || w.templates.Lookup(string(view)+".merge") == nil {
			w.add("TABLE", string(view), view, engine)
			continue
		}
		gathering := "shard_all_" + string(view)
		w.add("TABLE", gathering, view, engine)
		// ClickHouse sends a query's filter on to the shards only through a subquery that does not aggregate.
		w.Gathered = fmt.Sprintf("(SELECT * FROM %s.%s)", c.Database, gathering)
		w.add("VIEW", string(view), view, "AS"+w.part(view, "merge"))
	}
	return w.run(ctx, server)
}

// welcome gives the servers that have no views yet their views, and what every
// shard has a copy of. It replaces nothing: that is left to a move, or to a resume.
func welcome(ctx context.Context, c *cluster.Cluster, layout cluster.Layout, servers []*server) error {
	newcomers := slices.DeleteFunc(slices.Clone(servers), func(s *server) bool { return s.has(string(Readings)) })
	if c.Name == "" {
		if len(newcomers) == 0 {
			return nil
		}
		return createPlainViews(ctx, c.Database, newcomers[0].Server)
	}
	for _, s := range servers {
		if s.has(Readings.own(layout.Map)) {
			continue
		}
		if err := createOwnViews(ctx, c.Database, s.Server, s.shard.ID(), layout.Map); err != nil {
			return err
		}
	}
	for _, s := range newcomers {
		// Whoever published the first map may have stopped before it reached this shard.
		if err := c.Publish(ctx, s.shard, layout.Map); err != nil {
			return err
		}
		if len(newcomers) < len(servers) {
			if err := CopyShared(ctx, c, layout.Shards[0], s.shard, "shard_maps", "devices_local", "retentions"); err != nil {
				return err
			}
		}
		if err := createGatheringViews(ctx, c, s.Server, layout.Map, keeping); err != nil {
			return err
		}
	}
	return nil
}

// SwitchViews makes the views of every server read by a map's owners. Until it
// returns, the owners of both that map and the last must hold all their rows.
func SwitchViews(ctx context.Context, c *cluster.Cluster, members []cluster.Member, m *shardmap.Map) error {
	for _, member := range members {
		for _, replica := range member.Replicas {
			if err := createOwnViews(ctx, c.Database, replica, member.ID(), m); err != nil {
				return err
			}
		}
	}
	for _, member := range members {
		for _, replica := range member.Replicas {
			if err := createGatheringViews(ctx, c, replica, m, replacing); err != nil {
				return err
			}
		}
	}
	return nil
}

// DropOtherViews drops a server's own views of all maps but one. Whatever still
// reads by another then fails, rather than miss the rows that have moved.
func DropOtherViews(ctx context.Context, database string, server *cluster.Server, m *shardmap.Map) error {
	drops, err := server.Strings(ctx, `SELECT concat('DROP VIEW IF EXISTS ', database, '.', name) FROM system.tables
		WHERE database = ? AND startsWith(name, ?) AND NOT startsWith(name, ?)`, database, ownPrefix, View("").own(m))
	if err != nil {
		return err
	}
	return server.Exec(ctx, drops...)
}
