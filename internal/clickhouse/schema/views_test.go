package schema_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

func migrated(t *testing.T, cfg config.ClickHouse) (*cluster.Cluster, cluster.Layout) {
	t.Helper()
	c, err := connect.Cluster(cfg)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	_, err = schema.Migrate(t.Context(), c, schema.ByDay)
	testenv.Must(t, err)
	layout, err := c.Current(t.Context())
	testenv.Must(t, err)
	return c, layout
}

// ask returns a query's rows as sorted text, and how many rows the servers read. "db." stands for the database.
func ask(t *testing.T, conn driver.Conn, database, query string) (rows []string, read uint64) {
	t.Helper()
	var progress atomic.Uint64
	ctx := clickhouse.Context(t.Context(), clickhouse.WithProgress(func(p *clickhouse.Progress) { progress.Add(p.Rows) }))
	result, err := conn.Query(ctx, "SELECT toString(tuple(*)) FROM ("+strings.ReplaceAll(query, "db.", database+".")+")")
	testenv.Must(t, err)
	for result.Next() {
		var row string
		testenv.Must(t, result.Scan(&row))
		rows = append(rows, row)
	}
	testenv.Must(t, result.Err())
	slices.Sort(rows)
	return rows, progress.Load()
}

const fleetRows = 600_000

// storeFleet gives every shard all rows, as if all slots were being copied, so that only the ownership filter keeps answers right.
// The device "hot" is salted, and its rows of 23:00 come late, in a part that has no projection yet.
func storeFleet(t *testing.T, c *cluster.Cluster, layout cluster.Layout) {
	t.Helper()
	var homes []uint16
	for n := range 100 {
		homes = append(homes, uint16(shardmap.HomeSlot(fmt.Sprint("d", n))))
	}
	for _, shard := range layout.Shards {
		insert := "INSERT INTO " + testenv.ValueTable(t, shard.Conn, c.Database) + " "
		testenv.Must(t, shard.Write(t.Context(), insert+`SELECT concat('d', number % 100), 'rpm', toDateTime64('2026-03-01 20:00:00', 9, 'UTC') + intDiv(number, 100),
			number % 1000, '', '', ?[number % 100 + 1], 1 FROM numbers(?)`, homes, fleetRows))
		testenv.Must(t, shard.Replicas[0].Exec(t.Context(), "OPTIMIZE TABLE "+c.Database+".readings_wide_local FINAL", "SYSTEM STOP MERGES "+c.Database+".readings_wide_local"))
		testenv.Must(t, shard.Write(t.Context(), insert+`VALUES
			('hot', 'x', '2026-03-01 23:10:00', 1, '', '', 0, 1), ('hot', 'x', '2026-03-01 23:10:00', 1, '', '', 1023, 1),
			('hot', 'x', '2026-03-01 23:20:00', NULL, 'off', '', 500, 1), ('hot', 'x', '2026-03-01 23:05:00', 7, '', '', 1023, 2),
			('hot', 'x', '2026-03-01 23:01:00', 9, '', '{"phase":"b"}', 0, 2), ('d1', 'rpm', '2026-03-01 20:30:00', 5000, '', '', ?, 2)`, homes[1]))
		testenv.Must(t, shard.Write(t.Context(), "INSERT INTO "+c.Database+".salted_devices VALUES ('hot')"))
		testenv.Must(t, shard.Write(t.Context(), "INSERT INTO "+c.Database+".dead_letters_local (reason) VALUES ('bad')"))
		for _, site := range []string{"south", "north"} {
			testenv.Must(t, shard.Write(t.Context(), "INSERT INTO "+c.Database+".devices_local (device, site) VALUES ('hot', ?)", site))
		}
	}
}

func checkViews(t *testing.T, conn driver.Conn, database string, shards uint64) {
	t.Helper()
	const few = 6 * 8192 // Granules of one device, or all of the projection.
	for _, c := range []struct {
		query   string
		want    []string
		maxRead uint64 // On each shard.
	}{
		{"SELECT count(), sum(value) FROM db.readings", []string{"(600006,299705018)"}, 2 * fleetRows},
		{"SELECT count() FROM db.readings WHERE device = 'd7'", []string{"(6000)"}, few},
		{"SELECT count, min, max, avg, numbers, last_ts, tags FROM db.readings_hourly WHERE device = 'hot'", []string{
			"(1,9,9,9,1,'2026-03-01 23:01:00.000000000',{'phase':'b'})", "(4,1,7,3,3,'2026-03-01 23:20:00.000000000',{})"}, few},
		{"SELECT count, max FROM db.readings_hourly WHERE device = 'd1' AND hour = '2026-03-01 20:00:00'", []string{"(3601,5000)"}, few},
		{"SELECT sum(count), count() FROM db.readings_hourly", []string{"(600006,202)"}, 1000},
		{"SELECT ts, value, text, tags FROM db.readings_latest WHERE device = 'hot'", []string{
			"('2026-03-01 23:01:00.000000000',9,'',{'phase':'b'})", "('2026-03-01 23:20:00.000000000',NULL,'off',{})"}, few},
		{"SELECT ts, value FROM db.readings_latest WHERE device = 'd1'", []string{"('2026-03-01 21:39:59.000000000',901)"}, few},
		{"SELECT count(), sum(value) FROM db.readings_latest", []string{"(102,94959)"}, 1000},
		{"SELECT count() FROM db.readings_distinct WHERE device = 'hot'", []string{"(4)"}, few},
		{"SELECT count() FROM db.readings WHERE tags['phase'] = 'b'", []string{"(1)"}, 2 * fleetRows},
		{"SELECT site, count() FROM db.readings AS r JOIN db.devices AS d USING (device) GROUP BY site", []string{"('north',5)"}, 2 * fleetRows},
		{"SELECT values['x'], values['y'], texts FROM db.readings_wide WHERE device = 'hot' AND ts > '2026-03-01 23:04:00'", []string{
			"(1,NULL,{})", "(1,NULL,{})", "(7,NULL,{})", "(NULL,NULL,{'x':'off'})"}, few},
		{"SELECT reason FROM db.dead_letters", []string{"('bad')"}, few},
		{"SELECT table, name FROM system.columns WHERE database || '.' = 'db.' AND comment = '' AND table IN " +
			"('readings', 'readings_hourly', 'readings_latest', 'readings_distinct', 'readings_wide', 'dead_letters', 'devices')", nil, few},
	} {
		got, read := ask(t, conn, database, c.query)
		if !slices.Equal(got, c.want) || read == 0 || read > c.maxRead*shards {
			t.Errorf("%s\n got %q, reading %d rows\nwant %q, reading at most %d", c.query, got, read, c.want, c.maxRead*shards)
		}
	}
}

func TestViewsOnOneServer(t *testing.T) {
	t.Parallel()
	c, layout := migrated(t, testenv.ClickHouse(t))
	storeFleet(t, c, layout)
	checkViews(t, c.Conn(), c.Database, 1)
}

func TestPartsThatMergesLeaveAloneAreSummarized(t *testing.T) {
	t.Parallel()
	c, layout := migrated(t, testenv.ClickHouse(t))
	shard := layout.Shards[0]
	testenv.Must(t, shard.Write(t.Context(), "INSERT INTO "+c.Database+`.readings_wide_local (device, ts, metrics, numbers)
		SELECT 'p', toDateTime64('2026-03-01', 9, 'UTC') + toIntervalMillisecond(number * 333), 'rpm', [number] FROM numbers(260000)`))
	testenv.Must(t, schema.Summarize(t.Context(), c.Database, layout.Shards, time.Hour))
	if begun, _ := ask(t, c.Conn(), c.Database, "SELECT command FROM system.mutations WHERE database || '.' = 'db.'"); begun != nil {
		t.Errorf("parts that a merge may yet take got %q", begun)
	}
	testenv.Must(t, schema.Summarize(t.Context(), c.Database, layout.Shards, 0))
	for query, want := range map[string]string{
		"SELECT sum(count), max(max) FROM db.readings_hourly": "(260000,259999)",
		"SELECT value FROM db.readings_latest":                "(259999)",
	} {
		testenv.Eventually(t, func() error {
			got, read := ask(t, c.Conn(), c.Database, query)
			if !slices.Equal(got, []string{want}) {
				t.Fatalf("%s gave %q, want %s", query, got, want)
			}
			if read > 100 {
				return fmt.Errorf("%s reads %d rows", query, read)
			}
			return nil
		})
	}
}

func TestViewsOnACluster(t *testing.T) {
	t.Parallel()
	servers := testenv.PrivateClickHouse(t, 3)
	var starting errgroup.Group
	for _, server := range servers.Servers {
		cfg := server.Config()
		cfg.Cluster = embedded.ClusterName
		member, err := connect.Cluster(cfg)
		testenv.Must(t, err)
		defer member.Close()
		starting.Go(func() error {
			_, err := schema.Migrate(t.Context(), member, schema.ByDay)
			return err
		})
	}
	testenv.Must(t, starting.Wait())
	c, layout := migrated(t, servers.Config())
	storeFleet(t, c, layout)
	analyst := testenv.ClickHouseConn(t, servers.AnalystConfig())

	t.Run("any shard answers as one server would", func(t *testing.T) {
		checkViews(t, analyst, c.Database, 3)
		checkViews(t, testenv.ClickHouseConn(t, servers.Servers[2].Config()), c.Database, 3)
	})

	t.Run("the shards aggregate", func(t *testing.T) {
		for _, query := range []string{"SELECT device, avg(value) FROM saltline.readings GROUP BY device", "SELECT * FROM saltline.readings_hourly"} {
			var received atomic.Int64
			ctx := clickhouse.Context(t.Context(), clickhouse.WithProfileEvents(func(events []clickhouse.ProfileEvent) {
				for _, event := range events {
					if event.Name == "NetworkReceiveBytes" {
						received.Add(event.Value)
					}
				}
			}))
			testenv.Must(t, analyst.Exec(ctx, query))
			if got := received.Load(); got == 0 || got > fleetRows/2 {
				t.Errorf("%s: %d bytes crossed the network for %d rows", query, got, fleetRows)
			}
		}
	})

	t.Run("the analyst is the analyst on every shard", func(t *testing.T) {
		if users, _ := ask(t, analyst, c.Database, "SELECT DISTINCT materialize(currentUser()), getSetting('readonly') FROM db.readings"); !slices.Equal(users, []string{"('analyst',2)"}) {
			t.Errorf("the shards ran the query as %v", users)
		}
		for _, statement := range []string{
			"INSERT INTO saltline.readings (device) VALUES ('x')", "INSERT INTO FUNCTION cluster(saltline, saltline.salted_devices, 1) VALUES ('x')",
			"TRUNCATE TABLE saltline.readings",
		} {
			if err := analyst.Exec(t.Context(), statement); err == nil || !strings.Contains(err.Error(), "Not enough privileges") && !strings.Contains(err.Error(), "readonly") {
				t.Errorf("%s: got %v, want a refusal", statement, err)
			}
		}
	})

	t.Run("a server whose definition lacks a shard refuses", func(t *testing.T) {
		route, err := schema.NewRouter(c).Device(t.Context(), "d1")
		testenv.Must(t, err)
		query := fmt.Sprintf("SELECT count() FROM remote('%s', %s, 'saltline', ?)", route.Shard.Addr, route.Table(schema.Readings))
		if err := c.Conn().Exec(t.Context(), query, c.Client.Auth.Password); err == nil || !strings.Contains(err.Error(), "lacks a shard") {
			t.Errorf("got %v", err)
		}
	})

	down := servers.Servers[1]
	down.Kill()

	t.Run("with a shard down, a query fails and names it", func(t *testing.T) {
		for _, view := range []string{"readings", "readings_hourly", "readings_latest", "readings_distinct", "dead_letters"} {
			if err := analyst.Exec(t.Context(), "SELECT count() FROM saltline."+view); err == nil || !strings.Contains(err.Error(), down.Addr()) {
				t.Errorf("%s: got %v, want an error that names %s", view, err, down.Addr())
			}
		}
	})

	t.Run("a device that was never salted needs only its home shard", func(t *testing.T) {
		router := schema.NewRouter(c)
		for n := range 20 {
			device := fmt.Sprint("d", n+2)
			count, err := countDevice(t.Context(), router, device)
			if layout.Shard(layout.Owners[shardmap.HomeSlot(device)]).Addr == down.Addr() {
				if err == nil || !strings.Contains(err.Error(), down.Addr()) {
					t.Errorf("%s, whose home is down: got %d, %v", device, count, err)
				}
			} else if count != fleetRows/100 || err != nil {
				t.Errorf("%s: got %d, %v", device, count, err)
			}
		}
		if count, err := countDevice(t.Context(), router, "hot"); err == nil {
			t.Errorf("got %d rows of a salted device with a shard down", count)
		}
		testenv.Must(t, down.Start(t.Context()))
		if count, err := countDevice(t.Context(), router, "hot"); count != 5 || err != nil {
			t.Errorf("the salted device: got %d, %v", count, err)
		}
	})
}

func countDevice(ctx context.Context, router *schema.Router, device string) (count uint64, err error) {
	route, err := router.Device(ctx, device)
	if err != nil {
		return 0, err
	}
	err = route.Conn.QueryRow(ctx, "SELECT count() FROM "+route.Table(schema.Readings)+" WHERE device = ?", device).Scan(&count)
	return count, err
}

// These are the steps of docs/shards.md, under which no query fails.
func TestAServerIsSetUpBeforeTheOthersListIt(t *testing.T) {
	t.Parallel()
	servers := testenv.PrivateClickHouse(t, 2)
	old, added := servers.Servers[0], servers.Servers[1]
	testenv.Redefine(t, old, testenv.Shard{Weight: 1, Replicas: servers.Servers[:1]})
	c, layout := migrated(t, servers.Config())
	storeFleet(t, c, layout)

	// The first address is one that is down.
	cfg := servers.Config()
	cfg.DSN = config.DSN(fmt.Sprintf("clickhouse://%s@%s,%s", embedded.WriterUser, testenv.FreeAddr(t), added.Addr()))
	throughAdded, _ := migrated(t, cfg)
	checkViews(t, throughAdded.Conn(), c.Database, 1)
	checkViews(t, c.Conn(), c.Database, 1)
}
