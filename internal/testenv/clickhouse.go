package testenv

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv/chdbserver"
)

// chdbVariable names the folder of an older engine. scripts/old-clickhouse.sh sets it.
const chdbVariable = "SALTLINE_TEST_CHDB"

// sharedClickHouse exits with the test binary, and deletes its folder as it does.
var sharedClickHouse = sync.OnceValues(func() (config.ClickHouse, error) {
	if dsn := os.Getenv("SALTLINE_TEST_CLICKHOUSE_DSN"); dsn != "" {
		cfg := config.Default().ClickHouse
		cfg.DSN = config.DSN(dsn)
		return cfg, nil
	}
	dir, err := os.MkdirTemp("", "saltline-test-")
	if err != nil {
		return config.ClickHouse{}, err
	}
	if release := os.Getenv(chdbVariable); release != "" {
		addr, err := chdbserver.Start(release, dir)
		cfg := config.Default().ClickHouse
		cfg.DSN = config.DSN("clickhouse://" + addr)
		return cfg, err
	}
	cluster, err := startClickHouse(context.Background(), dir, 1)
	if err != nil {
		return config.ClickHouse{}, err
	}
	return cluster.Config(), nil
})

// ClickHouse returns settings for the shared server, with a database of the
// test's own. The database is not created. It is dropped after the test.
func ClickHouse(t testing.TB) config.ClickHouse {
	t.Helper()
	cfg, err := sharedClickHouse()
	Must(t, err)
	cfg.Database = uniqueName()
	cleanup(t, func(ctx context.Context) error {
		conn, err := connect.ClickHouse(ctx, cfg)
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.Exec(ctx, "DROP DATABASE IF EXISTS "+cfg.Database)
	})
	return cfg
}

// PrivateClickHouse starts an embedded cluster whose servers the test may kill
// and start again. Its Config method gives the settings.
func PrivateClickHouse(t testing.TB, shards int) *embedded.ClickHouse {
	t.Helper()
	cluster, err := startClickHouse(t.Context(), t.TempDir(), shards)
	Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// ClickHouseConn returns a connection pool that is closed after the test.
func ClickHouseConn(t testing.TB, cfg config.ClickHouse) driver.Conn {
	t.Helper()
	conn, err := connect.ClickHouse(t.Context(), cfg)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func startClickHouse(ctx context.Context, dir string, shards int) (*embedded.ClickHouse, error) {
	engine, err := embedded.Engine(ctx, os.Stderr)
	if err != nil {
		return nil, err
	}
	return embedded.StartClickHouse(ctx, embedded.ClickHouseOptions{
		Engine: engine, Dir: dir, Shards: shards, Passwords: embedded.NewPasswords(), Discard: dir,
	})
}
