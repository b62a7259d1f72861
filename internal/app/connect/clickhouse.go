package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

// ClickHouseOptions returns the DSN's options with the password and TLS settings applied.
// The default database stays the DSN's, as cfg.Database may not exist yet.
func ClickHouseOptions(cfg config.ClickHouse) (*clickhouse.Options, error) {
	// This refuses the DSNs that ParseDSN would quote, password and all.
	if err := cfg.Validate(); err != nil {
		return nil, fmt.Errorf("clickhouse.%w", err)
	}
	options, err := clickhouse.ParseDSN(cfg.DSN.Reveal())
	if err != nil {
		return nil, fmt.Errorf("clickhouse.dsn: %w", err)
	}
	if cfg.Password != "" {
		options.Auth.Password = cfg.Password.Reveal()
	}
	if cfg.TLS == (config.TLS{}) {
		return options, nil
	}
	dial, err := cfg.TLS.Dialer(cmp.Or(options.DialTimeout, dialTimeout))
	if err != nil {
		return nil, fmt.Errorf("clickhouse.tls.%w", err)
	}
	options.DialContext = func(ctx context.Context, address string) (net.Conn, error) { return dial(ctx, "tcp", address) }
	return options, nil
}

// ClickHouse returns a pool that has reached the server, or an error that says
// which settings to check.
func ClickHouse(ctx context.Context, cfg config.ClickHouse) (driver.Conn, error) {
	options, err := ClickHouseOptions(cfg)
	if err != nil {
		return nil, err
	}
	return OpenClickHouse(ctx, options)
}

// OpenClickHouse is [ClickHouse] for options that the caller has adjusted.
func OpenClickHouse(ctx context.Context, options *clickhouse.Options) (driver.Conn, error) {
	conn, err := clickhouse.Open(options)
	if err != nil {
		return nil, fmt.Errorf("clickhouse.dsn: %w", err)
	}
	if err := conn.Ping(ctx); err != nil {
		return nil, errors.Join(unreachable(options, err), conn.Close())
	}
	return conn, nil
}

// unreachable explains a failure to connect with the given options.
func unreachable(options *clickhouse.Options, err error) error {
	return fmt.Errorf("cannot connect to ClickHouse at %s (start 'saltline up', or check clickhouse.dsn and clickhouse.password): %w",
		strings.Join(options.Addr, ","), err)
}

// Cluster returns the shards of the settings, without connecting yet. The caller must close it.
func Cluster(cfg config.ClickHouse) (*cluster.Cluster, error) {
	client, err := ClickHouseOptions(cfg)
	if err != nil {
		return nil, err
	}
	return cluster.New(cluster.Options{Client: client, Database: cfg.Database, Name: cfg.Cluster})
}
