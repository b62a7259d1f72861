package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

func TestAnOperatorSeesAndSteersASimulatedFleet(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	cfg.Kafka = testenv.Kafka(t)
	file, list := testenv.ConfigFile(t, cfg), filepath.Join(t.TempDir(), "salts.yaml")
	run := func(wantCode int, want string, args ...string) string {
		t.Helper()
		stdout, stderr, code := testenv.Run(t, "saltline", append(args, "--config", file)...)
		if code != wantCode || !strings.Contains(stdout+stderr, want) {
			t.Fatalf("%v: want exit code %d and %q, got %d: %s%s", args, wantCode, want, code, stdout, stderr)
		}
		return stdout
	}
	run(cli.ExitFailure, "does not exist", "top")
	testenv.Start(t, "producer", "simulate", "--config", file, "--rate", "4000", "--hot", "0.5", "--hot-device", "boiler")
	testenv.Eventually(t, func() error {
		var view balance.View
		stdout, stderr, _ := testenv.Run(t, "saltline", "top", "--json", "--config", file)
		if json.Unmarshal([]byte(stdout), &view) != nil || len(view.Devices) == 0 || view.Devices[0].State != balance.StateAuto {
			return fmt.Errorf("top says %s%s", stdout, stderr)
		}
		return nil
	})
	run(cli.ExitOK, "The hottest, boiler,", "plan", "--readings", "2000")

	run(cli.ExitOK, "with 0 devices salted", "salt", "never", "boiler", "--dry-run")
	run(cli.ExitOK, "No rules", "salt", "list")
	run(cli.ExitUsage, "has 16 partitions", "salt", "pin", "boiler", "--buckets", "17")
	run(cli.ExitOK, "pin boiler to 4 buckets until", "salt", "pin", "boiler", "--buckets", "4", "--expires", "1d", "--by", "ops", "--why", "trial\x1b[2J")
	run(cli.ExitOK, `rule by ops: trial\x1b[2J`, "top", "--once")

	if err := os.WriteFile(list, []byte(run(cli.ExitOK, "buckets: 4", "salt", "export")), 0o600); err != nil {
		t.Fatal(err)
	}
	run(cli.ExitOK, "already", "salt", "apply", list)
	run(cli.ExitOK, "", "salt", "never", "fan")
	run(cli.ExitOK, "auto fan", "salt", "apply", list, "--dry-run")
	run(cli.ExitOK, "fan", "salt", "list")
	run(cli.ExitOK, "auto fan", "salt", "apply", list)
	run(cli.ExitOK, "not in the salt list", "salt", "history", "fan")
}
