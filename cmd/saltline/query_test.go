package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/testenv"
)

func TestQueryAndDevices(t *testing.T) {
	cfg := testenv.Config(t)
	settings, inventory := testenv.ConfigFile(t, cfg), filepath.Join(t.TempDir(), "devices.csv")
	if err := os.WriteFile(inventory, []byte("device;site\npump-7;north\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect := func(line string, code int, want string) {
		t.Helper()
		args := strings.Split(line, "|")
		stdout, stderr, got := testenv.Run(t, args[0], append(args[1:], "--config", settings)...)
		if got != code || !strings.Contains(stdout+stderr, want) {
			t.Errorf("%s: exit %d\n%s%s\nwant exit %d and %q", args, got, stdout, stderr, code, want)
		}
	}
	expect("saltline|query|pump-7", cli.ExitUnavailable, "ingest migrate")
	expect("ingest|migrate", 0, "")
	expect("saltline|sql|INSERT INTO "+testenv.ValueTable(t, testenv.ClickHouseConn(t, cfg.ClickHouse), cfg.ClickHouse.Database)+" (device, metric, ts, value, text) VALUES "+
		`('pump-7', 'rpm', now() - 60, 1450, ''), ('pump-7', 'log', '2026-03-01 08:00:00', NULL, '\e[2J')`, 0, "")
	expect("saltline|query|pump-7|--metric|rpm|--from|-5m|--step|1m|--format|csv", 0, ":00Z,1,1450,1450,1450,\n")
	expect("saltline|query|pump-7|--latest", 0, `\x1b[2J`)
	expect("saltline|query|pump-7|--metric|log|--format|json", 0, "[\n]\nNo readings in that time. The last of \"log\" is from 2026-03-01T08:00:00Z")
	expect("saltline|query|pump-8", 0, "saltline devices list")
	expect("saltline|query|pump-7|--from|yesterday", cli.ExitUsage, "such as -1h")
	expect("saltline|devices|import|"+inventory, 0, "Imported 1 device to 1 shard.")
	expect("saltline|devices|import|"+inventory+"|--id-column|serial", cli.ExitData, "nothing was imported")
	expect("saltline|devices|list|NORTH|--format|csv", 0, "device,name,site,attributes\npump-7,,north,\n")
	expect("saltline|devices|metrics|--format|csv", 0, "metric\nlog\nrpm\n")
}
