package schema_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/testenv"
)

// oldRows span three days, with texts, tags, spelled numbers, repeated readings and a metric that is sometimes text.
const oldRows = `INSERT INTO db.readings_local SELECT concat('d', toString(number % 7)), ['rpm', 'mode', 'a"b'][intDiv(number, 7) % 3 + 1],
	toDateTime64('2026-03-01 22:00:00', 9, 'UTC') + intDiv(number, 42) * 900, if(number % 11 = 0, NULL, intDiv(number, 42)) AS value,
	multiIf(number % 11 = 0, 'off', number % 13 = 0, '007', ''), if(number % 5 = 0, '{"phase":"b"}', ''), number % 7, 4097 FROM numbers(6000)`

// database is one that the first release made.
type database struct {
	*testing.T
	*cluster.Cluster
	members []cluster.Member
	// before is what the released views answered.
	before map[string][]string
}

func viewQueries() []string {
	return []string{
		"SELECT * FROM db.readings", "SELECT * FROM db.readings_distinct", "SELECT * FROM db.readings_hourly", "SELECT * FROM db.readings_stored",
		"SELECT device, metric, ts, tags FROM db.readings_latest",
	}
}

func released(t *testing.T) *database {
	t.Parallel()
	cfg := testenv.ClickHouse(t)
	conn := testenv.ClickHouseConn(t, cfg)
	dump, err := os.ReadFile("testdata/schema-v1.sql")
	testenv.Must(t, err)
	// The fixture is from the embedded engine. An older one lacks some of its tuning settings.
	var lacking []string
	testenv.Must(t, conn.QueryRow(t.Context(), `SELECT groupArray(name) FROM (
		SELECT arrayJoin(['merge_selector_base', 'materialize_projections_on_insert', 'materialize_projections_on_merge', 'auto_statistics_types']) AS name
		EXCEPT SELECT name FROM system.merge_tree_settings)`).Scan(&lacking))
	for _, setting := range lacking {
		dump = regexp.MustCompile(", "+setting+" = [^,]+").ReplaceAll(dump, nil)
	}
	testenv.Must(t, conn.Exec(t.Context(), "CREATE DATABASE "+cfg.Database))
	for statement := range strings.Lines(strings.ReplaceAll(string(dump)+strings.ReplaceAll(oldRows, "\n", " "), "db.", cfg.Database+".")) {
		testenv.Must(t, conn.Exec(t.Context(), statement))
	}
	d := &database{T: t, before: map[string][]string{}}
	for _, query := range viewQueries() {
		d.before[query], _ = ask(t, conn, cfg.Database, query)
	}
	d.Cluster, _ = migrated(t, cfg)
	d.members, err = d.Members(t.Context())
	testenv.Must(t, err)
	return d
}

func (d *database) ask(query string) []string {
	d.Helper()
	rows, _ := ask(d.T, d.Conn(), d.Database, query)
	return rows
}

func (d *database) exec(statement string) error {
	return d.Conn().Exec(d.Context(), strings.ReplaceAll(statement, "db.", d.Database+"."))
}

func (d *database) answersAsBefore(when string) {
	d.Helper()
	for query, want := range d.before {
		if got := d.ask(query); !slices.Equal(got, want) {
			d.Fatalf("%s, %s gives %d rows where it gave %d, or other ones", when, query, len(got), len(want))
		}
	}
	if got := d.ask("SELECT sum(length(arrayDistinct(mapKeys(values) || mapKeys(texts)))) FROM db.readings_wide"); got[0] != "(6001)" {
		d.Fatalf("%s, readings_wide holds %s values", when, got)
	}
}

func (d *database) convert() {
	d.Helper()
	if done, err := schema.Convert(d.Context(), d.Cluster, d.members); !done || err != nil {
		d.Fatalf("the conversion gave %t and %v", done, err)
	}
}

func TestTheViewsAnswerAlikeAllThroughAConversion(t *testing.T) {
	d := released(t)
	d.answersAsBefore("before the conversion")
	if err := d.exec(oldRows); err == nil || !strings.Contains(err.Error(), "upgrade_this_member") {
		t.Errorf("a member of the release before could still insert: %v", err)
	}
	// Each try is cut off later than the last, so together they stop at most steps.
	for limit := 10 * time.Millisecond; ; limit += limit / 2 {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		done, err := schema.Convert(ctx, d.Cluster, d.members)
		cancel()
		if d.answersAsBefore(fmt.Sprintf("after a try of %s", limit)); done {
			break
		}
		if limit > time.Minute {
			t.Fatal(err)
		}
	}
	_, err := schema.Migrate(t.Context(), d.Cluster, schema.ByDay)
	testenv.Must(t, err)
	d.answersAsBefore("with the views made anew")
	if left := d.ask("SELECT name FROM system.tables WHERE database || '.' = 'db.' AND (position(as_select, '.readings_local') > 0 OR name LIKE 'shard_converting%')"); left != nil {
		t.Errorf("%s are left of the conversion", left)
	}
}

func TestValuesThatOutliveTheirConversionCountOnce(t *testing.T) {
	d := released(t)
	testenv.Must(t, errors.Join(d.exec("CREATE TABLE db.kept AS db.readings_local"), d.exec("ALTER TABLE db.kept ATTACH PARTITION ID '20260302' FROM db.readings_local")))
	d.convert()
	// This is how a crash between the attach and the drop leaves it.
	const back = "ALTER TABLE db.readings_local ATTACH PARTITION ID '20260302' FROM db.kept"
	testenv.Must(t, d.exec(back))
	d.answersAsBefore("with a day in both tables")
	d.convert()
	d.answersAsBefore("after that")

	testenv.Must(t, errors.Join(d.exec(back), d.exec(back)))
	if _, err := schema.Convert(t.Context(), d.Cluster, d.members); err == nil || !strings.Contains(err.Error(), "they are left there") {
		t.Errorf("values that were never converted: got %v", err)
	}
}

func TestConversionsAtOnceDoNotDouble(t *testing.T) {
	d := released(t)
	var converting errgroup.Group
	for range 4 {
		converting.Go(func() error {
			_, err := schema.Convert(t.Context(), d.Cluster, d.members)
			return err
		})
	}
	_ = converting.Wait() // They drop each other's tables.
	d.convert()
	d.answersAsBefore("after them")
}

func TestHourlyFiguresOutliveTheirReadings(t *testing.T) {
	d := released(t)
	const hourly = "SELECT * FROM db.readings_hourly"
	layout, err := d.Current(t.Context())
	testenv.Must(t, err)
	expire := func(keep schema.Retention, wantReadings string, wantHourly []string) {
		t.Helper()
		_, err := schema.DropExpired(t.Context(), d.Cluster, layout, keep)
		testenv.Must(t, err)
		if got, hours := d.ask("SELECT count() FROM db.readings"), d.ask(hourly); got[0] != wantReadings || !slices.Equal(hours, wantHourly) {
			t.Fatalf("%s values and %d hourly rows are left, want %s and %d, unchanged", got, len(hours), wantReadings, len(wantHourly))
		}
	}
	day := schema.Retention{Readings: 24 * time.Hour}
	expire(day, "(6001)", d.before[hourly]) // Nothing expires before it is converted.
	d.convert()
	testenv.Must(t, errors.Join(d.exec("CREATE TABLE db.kept AS db.readings_wide_local"), d.exec("INSERT INTO db.kept SELECT * FROM db.readings_wide_local")))
	expire(day, "(0)", d.before[hourly])

	// All of the readings come back, as from a backup, and then some, as from a recovery.
	for _, which := range []string{"true", "toMinute(ts) = 15"} {
		testenv.Must(t, d.exec("INSERT INTO db.readings_wide_local SELECT * FROM db.kept WHERE "+which))
		if !slices.Equal(d.ask(hourly), d.before[hourly]) {
			t.Fatalf("readings that are back where %s changed their hourly figures", which)
		}
		expire(day, "(0)", d.before[hourly])
	}
	expire(schema.Retention{Readings: day.Readings, Rollup: day.Readings}, "(0)", nil)
}
