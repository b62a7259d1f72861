package main

import (
	"fmt"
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
	expect("saltline|query|--site|north|--step|1h|--agg|last,twa|--wide|--format|csv", 0, "device,ts,rpm_last,rpm_twa,tags\npump-7,")
	expect("saltline|query", cli.ExitUsage, "name a device or a site")
	expect("saltline|devices|metrics|--format|csv", 0, "metric\nlog\nrpm\n")
}

func TestExportsReadBackExactly(t *testing.T) {
	t.Parallel()
	const readings = `{"device":"=a","ts":1767225600123456789,"values":{"-x":0.1,"big":9007199254740993,"quoted":"-2.50","note":"'=1,\n2"},"tags":{"k":"v","@":"é"}}
{"device":"b","ts":1767225601,"values":{"on":true,"tiny":1e-300,"fw":"1.10"},"as_text":{"fw":null}}
`
	// store sends a file to a new database, and returns a function that exports what it then holds.
	store := func(name, content string) (export func(format string) string) {
		settings, path := testenv.ConfigFile(t, testenv.Config(t)), filepath.Join(t.TempDir(), name)
		run := func(binary string, args ...string) string {
			stdout, stderr, code := testenv.Run(t, binary, append(args, "--config", settings)...)
			if code != 0 {
				t.Fatalf("%s %s: exit %d\n%s", binary, args, code, stderr)
			}
			return stdout
		}
		testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
		run("ingest", "migrate")
		run("producer", "send", path)
		member := testenv.Start(t, "ingest", "run", "--config", settings, "--listen", "127.0.0.1:0")
		defer member.Stop()
		export = func(format string) string {
			return run("saltline", "query", "=a", "b", "--from", "2026-01-01", "--timezone", "Asia/Kolkata", "--format", format)
		}
		testenv.Eventually(t, func() error {
			if got := export("json"); strings.Count(got, `"metric"`) != 7 {
				return fmt.Errorf("%s gave %s", name, got)
			}
			return nil
		})
		return export
	}
	export := store("readings.ndjson", readings)
	for _, format := range []string{"csv", "parquet"} {
		if got, want := store("export."+format, export(format))("json"), export("json"); got != want {
			t.Errorf("%s reads back as %s\nwant %s", format, got, want)
		}
	}
}
