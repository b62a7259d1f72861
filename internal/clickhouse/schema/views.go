package schema

import (
	"context"
	"fmt"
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
	Wide        View = "readings_wide"
	Hourly      View = "readings_hourly"
	Latest      View = "readings_latest"
	Distinct    View = "readings_distinct"
	DeadLetters View = "dead_letters"
	CatchingUp  View = "catching_up"
	// Stored is Readings with the slot and the batch, and with tags as they are stored.
	Stored View = "readings_stored"
)

// allViews ends with Readings, so a server that has that one has them all.
func allViews() []View {
	return []View{Stored, DeadLetters, CatchingUp, Distinct, Latest, Hourly, Wide, Readings}
}

const ownPrefix = "shard_own_"

// own names a shard's view of the slots that it owns under a map.
func (v View) own(m *shardmap.Map) string { return ownPrefix + m.Fingerprint() + "_" + string(v) }

// viewWriter writes the statements that create views.
type viewWriter struct {
	// These are for the templates. Listed may narrow [ReplacedTable] by a WHERE.
	Database, Owned, Gathered, Listed string
	Converting, IsOld                 bool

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
	templates, err := template.ParseFS(sources, "views/*.sql", "migrations/recency.tmpl")
	return &viewWriter{Database: database, Owned: "true", templates: templates, create: create, err: err}
}

// execute returns "" for a template that does not exist.
func (w *viewWriter) execute(name string) string {
	var text strings.Builder
	if w.err == nil && w.templates.Lookup(name) != nil {
		w.err = w.templates.ExecuteTemplate(&text, name, w)
	}
	return text.String()
}

// And is for the templates. It returns a writer whose rows must also meet the condition that a template gives.
func (w *viewWriter) And(condition string) (*viewWriter, error) {
	narrower := *w
	narrower.Owned += " AND " + narrower.execute(condition)
	return &narrower, narrower.err
}

// Only is for the templates. It returns a clause that keeps the rows for which a template's condition holds.
// An old server cannot move a query's filter past a WHERE to the table's index, but it can past an ARRAY JOIN.
func (w *viewWriter) Only(condition string) string {
	if w.IsOld {
		return "ARRAY JOIN range(" + w.execute(condition) + ") AS once"
	}
	return "WHERE " + w.execute(condition)
}

// adaptTo makes the views fit a server.
func (w *viewWriter) adaptTo(ctx context.Context, shard *cluster.Shard, server *cluster.Server) (err error) {
	if w.IsOld, err = cluster.IsOld(ctx, server.Conn); err != nil {
		return server.WrapError(err)
	}
	w.Converting, err = isConverting(ctx, w.Database, shard, server)
	return err
}

func (w *viewWriter) part(view View, part string) string { return w.execute(string(view) + "." + part) }

// add gives the hidden columns to all but the view that analysts read.
func (w *viewWriter) add(kind, name string, view View, definition string) {
	columns := w.part(view, "columns")
	if name != string(view) {
		columns += w.part(view, "hidden")
	}
	w.statements = append(w.statements, fmt.Sprintf(w.create+" %s.%s (%s\n) %s", kind, w.Database, name, columns, definition))
}

func (w *viewWriter) run(ctx context.Context, server *cluster.Server) error {
	if w.err != nil {
		return w.err
	}
	return server.Exec(ctx, w.statements...)
}

// addPlain is for a server that is in no cluster, where all rows are its own.
func (w *viewWriter) addPlain() {
	w.Owned = "true"
	for _, view := range allViews() {
		w.add("VIEW", string(view), view, "AS"+w.part(view, "own"))
	}
}

func (w *viewWriter) addOwn(shard shardmap.ShardID, m *shardmap.Map) {
	// shardCount is 0 when the view is read directly.
	w.Owned = fmt.Sprintf("%s AND NOT throwIf(shardCount() BETWEEN 1 AND %d, 'remote_servers on the queried server lacks a shard that holds readings')",
		SlotIn(m.SlotsOf(shard)), len(m.Abandoned().Shards())-1)
	for _, view := range allViews() {
		w.add("VIEW", view.own(m), view, "AS"+w.part(view, "own"))
	}
}

// addGathering takes the engine of the table over the shards' own views of [Readings].
func (w *viewWriter) addGathering(readingsEngine string) {
	for _, view := range allViews() {
		engine := "ENGINE = " + strings.Replace(readingsEngine, string(Readings)+"')", string(view)+"')", 1)
		if w.part(view, "merge") == "" {
			w.add("TABLE", string(view), view, engine)
			continue
		}
		gathering := "shard_all_" + string(view)
		w.add("TABLE", gathering, view, engine)
		// ClickHouse sends a query's filter on to the shards only through a subquery that does not aggregate.
		w.Gathered = fmt.Sprintf("(SELECT * FROM %s.%s)", w.Database, gathering)
		w.add("VIEW", string(view), view, "AS"+w.part(view, "merge"))
	}
}

func distributed(c *cluster.Cluster, m *shardmap.Map) string {
	return fmt.Sprintf("Distributed('%s', '%s', '%s')", c.Name, c.Database, Readings.own(m))
}

// ValuesOn is a table expression with a row for each value that a shard holds of any slot, replaced or not, and the columns of [Stored].
func ValuesOn(database string) (string, error) {
	w := newViewWriter(database, replacing)
	w.Converting = true
	return "(" + w.execute("values") + ")", w.err
}

// ReadingsOn is a table expression with the rows of [ReadingsTable] that meet a condition on device and ts. With converting
// set, it includes those that are still in [ValuesTable]. With withListed, the values in [ReplacedTable] are marked too.
func ReadingsOn(database, condition string, converting, withListed bool) (string, error) {
	w := newViewWriter(database, replacing)
	w.Owned, w.Converting = condition, converting
	source := "readings"
	if withListed {
		source = "marked readings"
	}
	return "(" + w.execute(source) + ")", w.err
}

// isConverting reports whether a server's views must read [ValuesTable] too. If it is empty they are quicker without.
func isConverting(ctx context.Context, database string, shard *cluster.Shard, server *cluster.Server) (converting bool, err error) {
	if err := shard.Sync(ctx, server, ValuesTable); err != nil {
		return false, err
	}
	err = server.Conn.QueryRow(ctx, fmt.Sprintf("SELECT toBool(count()) FROM %s.%s", database, ValuesTable)).Scan(&converting)
	return converting, server.WrapError(err)
}

// SwitchViews makes the views of every server read by a map's owners. Until it
// returns, the owners of both that map and the last must hold all their rows.
func SwitchViews(ctx context.Context, c *cluster.Cluster, members []cluster.Member, m *shardmap.Map) error {
	for _, member := range members {
		for _, replica := range member.Replicas {
			w := newViewWriter(c.Database, keeping)
			if err := w.adaptTo(ctx, member.Shard, replica); err != nil {
				return err
			}
			w.addOwn(member.ID(), m)
			if err := w.run(ctx, replica); err != nil {
				return err
			}
		}
	}
	w := newViewWriter(c.Database, replacing)
	w.addGathering(distributed(c, m))
	for _, server := range cluster.ServersOf(members) {
		if err := w.run(ctx, server); err != nil {
			return err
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
