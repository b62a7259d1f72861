package main

import (
	"os"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

func TestShardsCommands(t *testing.T) {
	t.Parallel()
	servers := testenv.PrivateClickHouse(t, 2)
	cfg := config.Default()
	cfg.Kafka, cfg.ClickHouse = testenv.Kafka(t), servers.Servers[0].Config()
	file := testenv.ConfigFile(t, cfg)
	expect := func(wantCode int, want, binary string, args ...string) {
		t.Helper()
		stdout, stderr, code := testenv.Run(t, binary, append(args, "--config", file)...)
		if output := strings.Join(strings.Fields(stdout+stderr), " "); code != wantCode || !strings.Contains(output, want) {
			t.Errorf("%v: exit code %d, want %d and %q in:\n%s", args, code, wantCode, want, stdout+stderr)
		}
	}
	list := []string{"shards", "list", "--sample", "0s"}
	expect(cli.ExitFailure, "run 'ingest migrate'", "saltline", list...)
	expect(cli.ExitOK, "up to date", "ingest", "migrate")
	expect(cli.ExitOK, " 1 1 1024 0 0 B ", "saltline", list...)
	expect(cli.ExitFailure, "set clickhouse.cluster", "saltline", "shards", "add")

	cfg.ClickHouse = servers.Config()
	file = testenv.ConfigFile(t, cfg)
	expect(cli.ExitOK, "To move: 512 of 1024 slots", "saltline", "shards", "add", "--dry-run")
	expect(cli.ExitOK, " 0 new", "saltline", list...)
	expect(cli.ExitUsage, "max-bandwidth", "saltline", "shards", "add", "--max-bandwidth", "fast")

	mover := testenv.Start(t, "saltline", "shards", "add", "--config", file)
	mover.WaitFor("no stalled insert can land")
	mover.Signal(os.Interrupt)
	if code := mover.Wait(); code != cli.ExitInterrupted || !strings.Contains(mover.Stdout(), "Finish it with 'saltline shards resume'.") {
		t.Errorf("an interrupted move ended with code %d:\n%s", code, mover.Output())
	}
	expect(cli.ExitOK, `"step":"settle"`, "saltline", append(list, "--json")...)
	servers.Servers[1].Kill()
	expect(cli.ExitUnavailable, "512 slots are on shards that are down", "saltline", list...)
}
