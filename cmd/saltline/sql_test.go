package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/testenv"
)

func sqlSettings(t *testing.T) (config.Config, string) {
	t.Parallel()
	cfg := config.Default()
	cfg.ClickHouse = testenv.ClickHouse(t)
	return cfg, testenv.ConfigFile(t, cfg)
}

func TestSQLCommandLines(t *testing.T) {
	cfg, file := sqlSettings(t)
	for _, test := range []struct {
		args []string
		want string
		code int
	}{
		{[]string{"-"}, "from standard input\n", cli.ExitOK},
		{[]string{"--format=table", "SELECT 7 AS n"}, "n\n─\n7\n", cli.ExitOK},
		{[]string{"CREATE DATABASE " + cfg.ClickHouse.Database}, "", cli.ExitOK},
		{[]string{"CREATE TABLE t (a UInt8, b String) ENGINE = Memory"}, "", cli.ExitOK},
		{[]string{"INSERT INTO t FORMAT CSV 1,inline"}, "", cli.ExitOK},
		{[]string{"SELECT * FROM t"}, "1\tinline\n", cli.ExitOK},
		{[]string{"INSERT INTO t (a, b) VALUES"}, "put the rows in", cli.ExitUsage},
		{[]string{"INSERT INTO t FORMAT CSV"}, "put the rows in", cli.ExitUsage},
		{[]string{"SELECT 1 FORMAT JSON"}, "use --format", cli.ExitUsage},
		{[]string{"--format=xml", "SELECT 1"}, "table or tsv", cli.ExitUsage},
		{[]string{" "}, "is empty", cli.ExitUsage},
		{[]string{"SELECT nothing"}, "code: 47", cli.ExitFailure},
	} {
		command := testenv.Command(t, "saltline", append([]string{"sql", "--config", file}, test.args...)...)
		command.Stdin = strings.NewReader("SELECT 'from standard input'")
		if stdout, stderr, code := testenv.RunCommand(t, command); code != test.code || !strings.Contains(stdout+stderr, test.want) {
			t.Errorf("%q: exit code %d, %s%s", test.args, code, stdout, stderr)
		}
	}
}

func TestSQLSaysThatAShardIsCatchingUp(t *testing.T) {
	cfg, file := sqlSettings(t)
	shards, err := connect.Cluster(cfg.ClickHouse)
	testenv.Must(t, err)
	defer shards.Close()
	_, err = schema.Migrate(t.Context(), shards, schema.ByDay)
	testenv.Must(t, err)
	for _, isCatchingUp := range []bool{false, true} {
		stdout, stderr, code := testenv.Run(t, "saltline", "sql", "--config", file, "SELECT count() FROM readings")
		if code != cli.ExitOK || stdout != "0\n" || strings.Contains(stderr, "catching up") != isCatchingUp {
			t.Errorf("catching up is %t: exit code %d, %s%s", isCatchingUp, code, stdout, stderr)
		}
		testenv.Must(t, shards.Conn().Exec(t.Context(), "INSERT INTO "+shards.Database+".catch_ups SELECT now() + 3600"))
	}
}

func TestInterruptingSQLEndsTheQuery(t *testing.T) {
	cfg, file := sqlSettings(t)
	query := "SELECT count() FROM numbers() WHERE sleepEachRow(0.05) SETTINGS max_block_size = 1 -- " + cfg.ClickHouse.Database
	conn := testenv.ClickHouseConn(t, cfg.ClickHouse)
	awaitRunning := func(want uint64) {
		testenv.Eventually(t, func() error {
			var running uint64
			if err := conn.QueryRow(t.Context(), "SELECT count() FROM system.processes WHERE query = ?", query).Scan(&running); err != nil || running != want {
				return fmt.Errorf("it runs %d times: %w", running, err)
			}
			return nil
		})
	}
	sql := testenv.Start(t, "saltline", "sql", "--config", file, query)
	awaitRunning(1)
	sql.Signal(os.Interrupt)
	if code := sql.Wait(); code != cli.ExitInterrupted {
		t.Errorf("exit code %d", code)
	}
	awaitRunning(0)
}
