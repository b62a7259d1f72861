package schema_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/testenv"
)

var update = flag.Bool("update", false, "write the fixture of the current schema version; never for one that was released")

const (
	columnsQuery = "SELECT table, name, type FROM system.columns WHERE database || '.' = 'db.'"
	// fixtureRows follow a fixture's tables and views. Shard 7 owns every slot.
	fixtureRows = `INSERT INTO db.schema_versions (version) SELECT %d;
INSERT INTO db.shard_maps SELECT 1, arrayWithConstant(1024, 7), arrayWithConstant(1024, 0);
INSERT INTO db.readings_wide_local (device, metrics, ts, numbers, tags, slot, batch) SELECT 'pump-7', 'rpm', '2026-03-01 10:30:00.5', [1450], '{"site":"north"}', 5, 4097;
`
)

// A database of every earlier version must migrate to what a new one gets, and keep its rows.
func TestSavedSchemasStillOpen(t *testing.T) {
	t.Parallel()
	fresh, _ := migrated(t, testenv.ClickHouse(t))
	want, _ := ask(t, fresh.Conn(), fresh.Database, columnsQuery)
	var version uint8
	testenv.Must(t, fresh.Conn().QueryRow(t.Context(), "SELECT max(version) FROM "+fresh.Database+".schema_versions").Scan(&version))
	if *update {
		var dump string
		testenv.Must(t, fresh.Conn().QueryRow(t.Context(), `SELECT arrayStringConcat(groupArray(create_table_query || ';\n')) FROM (SELECT create_table_query FROM system.tables
			WHERE database = ? AND name != 'shard_identity' ORDER BY engine = 'View', name)`, fresh.Database).Scan(&dump))
		dump = strings.ReplaceAll(dump, fresh.Database+".", "db.") + "CREATE VIEW db.shard_identity AS SELECT toUInt32(7) AS id;\n" + fmt.Sprintf(fixtureRows, version)
		testenv.Must(t, os.WriteFile(fmt.Sprintf("testdata/schema-v%d.sql", version), []byte(dump), 0o600))
	}
	files, err := filepath.Glob("testdata/schema-v*.sql")
	if testenv.Must(t, err); len(files) != int(version) {
		t.Fatalf("schema version %d has %d fixtures: write the new one with -update", version, len(files))
	}
	for _, file := range files {
		cfg := testenv.ClickHouse(t)
		dump, err := os.ReadFile(file)
		testenv.Must(t, err)
		testenv.Must(t, fresh.Conn().Exec(t.Context(), "CREATE DATABASE "+cfg.Database))
		for statement := range strings.Lines(strings.ReplaceAll(string(dump), "db.", cfg.Database+".")) {
			testenv.Must(t, fresh.Conn().Exec(t.Context(), statement))
		}
		opened, layout := migrated(t, cfg)
		if got, _ := ask(t, opened.Conn(), cfg.Database, columnsQuery); !slices.Equal(got, want) {
			t.Errorf("%s migrates to other columns than a new database has: add a migration, or if this version was never released, run this test with -update", file)
		}
		got, _ := ask(t, opened.Conn(), cfg.Database, "SELECT device, hour, avg, tags FROM db.readings_hourly")
		if !slices.Equal(got, []string{"('pump-7','2026-03-01 10:00:00',1450,{'site':'north'})"}) || layout.Shards[0].ID() != 7 {
			t.Errorf("%s: shard %s holds %q", file, layout.Shards[0].ID(), got)
		}
	}
}

func TestANewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	c, layout := migrated(t, testenv.ClickHouse(t))
	testenv.Must(t, layout.Shards[0].Write(t.Context(), "INSERT INTO "+c.Database+".schema_versions (version) VALUES (200)"))
	if _, err := schema.Migrate(t.Context(), c, schema.ByDay); !errors.Is(err, schema.ErrNewer) || !strings.Contains(err.Error(), "version 200") {
		t.Errorf("got %v", err)
	}
}
