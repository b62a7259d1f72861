package sqltext_test

import (
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/query/sqltext"
	"github.com/saltline/saltline/internal/testenv"
)

func TestStatements(t *testing.T) {
	cfg := testenv.ClickHouse(t)
	run := func(statement string, format sqltext.Format) (string, error) {
		conn, err := sqltext.Connect(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		var out strings.Builder
		err = sqltext.Run(t.Context(), conn, statement, format, &out)
		return out.String(), err
	}

	for _, step := range []struct{ statement, want string }{
		{"CREATE DATABASE " + cfg.Database, ""},
		{"CREATE TABLE t (n Nullable(Float64), s LowCardinality(Nullable(String))) ENGINE = Memory", ""},
		{"INSERT INTO t VALUES (1450, 'eco'), (NULL, NULL)", ""},
		{"INSERT INTO t SELECT 0.1, '?'", ""},
		{"SELECT * FROM " + cfg.Database + ".t ORDER BY n DESC;", "1450\teco\n0.1\t?\n\\N\t\\N\n"},
		{"SHOW TABLES", "t\n"},
		{"SELECT 1 WHERE 0", ""},
		{"SELECT NULL, [], '$1 @a {b:c}'", "\\N\t[]\t$1 @a {b:c}\n"},
		{`SELECT 'a\tb\n\\', ['it''s', NULL], map('b', 2, 'a', 1), true`, `a\tb\n\\` + "\t" + `['it\'s',NULL]` + "\t{'a':1,'b':2}\ttrue\n"},
		{"SELECT 1e6, 1e21, 1.5e-9, toFloat32(0.1), nan, -inf, 18446744073709551615", "1000000\t1e21\t1.5e-09\t0.1\tnan\t-inf\t18446744073709551615\n"},
		{"SELECT toDecimal64('1.25', 2), [toInt256(-7)], toIPv4('127.0.0.1'), toUUID('00000000-0000-0000-0000-00000000000a')",
			"1.25\t[-7]\t127.0.0.1\t00000000-0000-0000-0000-00000000000a\n"},
		{"SELECT toDate('2026-12-30'), toDateTime(0, 'Asia/Tokyo'), toDateTime64('2026-12-30 10:00:00.5', 9, 'UTC')",
			"2026-12-30\t1970-01-01 09:00:00\t2026-12-30 10:00:00.500000000\n"},
		{`SELECT (1, 'a'), 5::Dynamic, '{"a":1}'::JSON`, "[1,'a']\t5\t{\"a\":1}\n"},
		{"SELECT number % 2 AS odd, count() FROM numbers(5) GROUP BY odd WITH TOTALS ORDER BY odd", "0\t3\n1\t2\n0\t5\n"},
	} {
		if got, err := run(step.statement, sqltext.TSV); err != nil || got != step.want {
			t.Errorf("%s\n got %q, %v\nwant %q", step.statement, got, err, step.want)
		}
	}

	if got, err := run(`SELECT 7 AS rpm, '\x1b[2J' AS text`, sqltext.Table); err != nil || got != "rpm  text\n───  ───────\n  7  \\x1b[2J\n" {
		t.Errorf("got %v and\n%s", err, got)
	}
	if got, err := run("SELECT number FROM numbers(25000)", sqltext.Table); err != nil || strings.Count(got, "\n") != 25000+3*2 {
		t.Errorf("a long table has %d lines, %v", strings.Count(got, "\n"), err)
	}
	for _, failing := range []string{
		"SELEC 1", "SELECT throwIf(number = 5) FROM numbers(9) SETTINGS max_block_size = 1", "INSERT INTO t VALUES ('x')",
		"INSERT INTO t SELECT throwIf(number = 5), '' FROM numbers(9)",
	} {
		if _, err := run(failing, sqltext.TSV); err == nil {
			t.Errorf("%s succeeded", failing)
		}
	}
}
