// Package testenv gives tests real servers and real binaries.
//
// By default each test binary shares one embedded broker and one embedded
// ClickHouse, and each test gets its own topic, group and database on them. To
// test against other servers, set either or both of:
//
//	SALTLINE_TEST_BROKERS         host:port,host:port
//	SALTLINE_TEST_CLICKHOUSE_DSN  clickhouse://user:password@host:9000
package testenv

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/embedded"
)

const (
	// patience is long because it only ever delays a failure.
	patience     = 3 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// Config returns the default settings with those of [Kafka] and [ClickHouse].
func Config(t testing.TB) config.Config {
	t.Helper()
	cfg := config.Default()
	cfg.Kafka, cfg.ClickHouse = Kafka(t), ClickHouse(t)
	return cfg
}

// ConfigFile writes cfg to a file, for a binary's --config, and returns its path.
func ConfigFile(t testing.TB, cfg config.Config) string {
	t.Helper()
	var text strings.Builder
	path := filepath.Join(t.TempDir(), config.FileName)
	Must(t, cfg.Export(&text))
	Must(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}

// FreeAddr returns a loopback host:port that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	return embedded.Loopback(freePort(t))
}

func freePort(t testing.TB) int {
	t.Helper()
	port, err := embedded.FreePort(t.Context())
	Must(t, err)
	return port
}

// Eventually calls check until it returns nil. If that takes too long, it fails
// the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", patience, err)
		}
		time.Sleep(pollInterval)
	}
}

// Program returns the path of an installed program. Without it the test is
// skipped, or fails if CI=true.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(t, name+" is not installed")
	}
	return path
}

// IsLong reports whether SALTLINE_TEST_LONG asks for the tests that take long.
func IsLong() bool { return os.Getenv("SALTLINE_TEST_LONG") != "" }

// Long skips a test that takes long, unless such tests were asked for.
func Long(t testing.TB) {
	t.Helper()
	if !IsLong() {
		t.Skip("set SALTLINE_TEST_LONG=1 to run this")
	}
}

func missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// uniqueName is valid as a topic, a group and a database.
func uniqueName() string { return "test_" + strings.ToLower(rand.Text()[:12]) }

// cleanup runs release after the test, when t.Context has already ended.
func cleanup(t testing.TB, release func(context.Context) error) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := release(ctx); err != nil {
			t.Logf("cleaning up: %v", err)
		}
	})
}
