package embedded_test

import (
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

func expectNumber(t *testing.T, conn driver.Conn, query string, want uint64) {
	t.Helper()
	var got uint64
	testenv.Must(t, conn.QueryRow(t.Context(), query).Scan(&got))
	if got != want {
		t.Errorf("%s = %d, want %d", query, got, want)
	}
}

func TestRowsSurviveAKillAndMoreShards(t *testing.T) {
	t.Parallel()
	engine, err := embedded.Engine(t.Context(), io.Discard)
	testenv.Must(t, err)
	options := embedded.ClickHouseOptions{Engine: engine, Dir: t.TempDir() + "/a & <b>", Shards: 1, Passwords: embedded.NewPasswords()}
	single, err := embedded.StartClickHouse(t.Context(), options)
	testenv.Must(t, err)
	defer single.Close()
	conn := testenv.ClickHouseConn(t, single.Config())
	testenv.Must(t, conn.Exec(t.Context(), "CREATE DATABASE d"))
	testenv.Must(t, conn.Exec(t.Context(), "CREATE TABLE d.t ENGINE = MergeTree ORDER BY number AS SELECT number FROM numbers(100)"))

	single.Servers[0].Kill()
	if conn.Ping(t.Context()) == nil {
		t.Fatal("a killed server answered")
	}
	testenv.Must(t, single.Servers[0].Start(t.Context()))
	expectNumber(t, conn, "SELECT count() FROM d.t", 100)
	single.Close()

	options.Shards = 2
	grown, err := embedded.StartClickHouse(t.Context(), options)
	testenv.Must(t, err)
	defer grown.Close()
	second := testenv.ClickHouseConn(t, grown.Servers[1].Config())
	testenv.Must(t, second.Exec(t.Context(), "CREATE DATABASE d"))
	testenv.Must(t, second.Exec(t.Context(), "CREATE TABLE d.t ENGINE = MergeTree ORDER BY number AS SELECT number FROM numbers(11)"))
	testenv.Must(t, second.Exec(t.Context(), "CREATE TABLE d.everything AS d.t ENGINE = Distributed(saltline, d, t)"))
	expectNumber(t, second, "SELECT count() FROM d.everything", 111)

	analyst := grown.AnalystConfig()
	analyst.DSN = config.DSN("clickhouse://analyst@" + grown.Servers[1].Addr())
	expectNumber(t, testenv.ClickHouseConn(t, analyst), "SELECT count() FROM d.everything", 111)
}

func TestUsers(t *testing.T) {
	t.Parallel()
	cluster := testenv.PrivateClickHouse(t, 1)
	writer := testenv.ClickHouseConn(t, cluster.Config())
	testenv.Must(t, writer.Exec(t.Context(), "CREATE TABLE t ENGINE = MergeTree ORDER BY number AS SELECT number FROM numbers(3)"))

	analyst := testenv.ClickHouseConn(t, cluster.AnalystConfig())
	expectNumber(t, analyst, "SELECT count() FROM t SETTINGS max_execution_time = 5", 3)
	for query, want := range map[string]string{
		"INSERT INTO t SELECT 1":                      "code: 497",
		"DROP TABLE t":                                "code: 497",
		"SELECT * FROM file('rows.csv')":              "code: 497",
		"SELECT 1 SETTINGS max_execution_time = 0":    "code: 452",
		"SELECT 1 SETTINGS max_execution_time = 3600": "code: 452",
		"SELECT 1 SETTINGS max_memory_usage = 0":      "code: 452",
		"SELECT 1 SETTINGS readonly = 0":              "code: 164",
	} {
		if err := analyst.Exec(t.Context(), query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("as the analyst, %s: got %v, want %s", query, err, want)
		}
	}

	cfg := config.Default().ClickHouse
	cfg.DSN = config.DSN("clickhouse://" + cluster.Servers[0].Addr())
	boot := testenv.ClickHouseConn(t, cfg)
	for _, query := range []string{"SELECT * FROM t", "SYSTEM STOP LISTEN HTTP", "SET readonly = 0"} {
		if boot.Exec(t.Context(), query) == nil {
			t.Errorf("the passwordless user ran %s", query)
		}
	}
	for _, user := range []string{embedded.WriterUser, embedded.AnalystUser} {
		cfg.DSN = config.DSN("clickhouse://" + user + "@" + cluster.Servers[0].Addr())
		if _, err := connect.ClickHouse(t.Context(), cfg); err == nil {
			t.Errorf("%s logged in with no password", user)
		}
	}
}

func TestABrokenEngineIsExplained(t *testing.T) {
	t.Parallel()
	_, err := embedded.StartClickHouse(t.Context(), embedded.ClickHouseOptions{Engine: t.TempDir() + "/none.so", Dir: t.TempDir(), Shards: 1})
	if err == nil || !strings.Contains(err.Error(), "load the engine") {
		t.Errorf("got %v", err)
	}
}

func TestBadClientsDoNotStopTheServer(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only the Linux engine can be made to tolerate them")
	}
	t.Parallel()
	cluster := testenv.PrivateClickHouse(t, 1)
	mistyped := cluster.Config()
	mistyped.DSN += "/no_such_database"
	for range 5 {
		if _, err := connect.ClickHouse(t.Context(), mistyped); err == nil || !strings.Contains(err.Error(), "code: 81") {
			t.Fatalf("got %v", err)
		}
		browser, err := net.Dial("tcp", cluster.Servers[0].Addr())
		testenv.Must(t, err)
		_, err = io.WriteString(browser, "GET / HTTP/1.1\r\n\r\n")
		testenv.Must(t, errors.Join(err, browser.(*net.TCPConn).SetLinger(0), browser.Close()))
		expectNumber(t, testenv.ClickHouseConn(t, cluster.Config()), "SELECT count() FROM numbers(3) WHERE NOT sleep(0.02)", 3)
	}
}
