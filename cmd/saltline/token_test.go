package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

func TestTokenCommands(t *testing.T) {
	cfg := config.Default()
	cfg.Kafka = testenv.Kafka(t)
	file, fleet := testenv.ConfigFile(t, cfg), filepath.Join(t.TempDir(), "fleet.txt")
	if err := os.WriteFile(fleet, []byte("\ufeffmeter-1\r\n\r\nmeter-2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	token := func(wantCode int, args ...string) string {
		t.Helper()
		stdout, stderr, code := testenv.Run(t, "saltline", append([]string{"--config", file, "token"}, args...)...)
		if code != wantCode || strings.Contains(stderr, "slt_") {
			t.Fatalf("token %v: exit code %d: %s", args, code, stderr)
		}
		return stdout
	}
	secret := strings.TrimSpace(token(cli.ExitOK, "create", "--scope", "read", "--name", "grafana"))
	if lines := strings.Fields(token(cli.ExitOK, "create", "--devices", fleet)); len(lines) != 4 || lines[0] != "meter-1" || lines[1] == lines[3] {
		t.Errorf("made %q", lines)
	}
	token(cli.ExitUsage, "create")
	token(cli.ExitUsage, "create", "--device", "")
	token(cli.ExitUsage, "create", "--scope", "admin", "--prefix", "a")
	token(cli.ExitOK, "revoke", secret, "--device", "meter-1")
	token(cli.ExitFailure, "revoke", secret)
	if list := token(cli.ExitOK, "list"); !strings.Contains(list, "meter-2") || strings.Count(list, "\n") != 3 {
		t.Errorf("left with:\n%s", list)
	}
}
