// Package chclient turns the settings into clickhouse-go options and connections.
package chclient

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/config"
)

// Options returns the DSN's options with the password and TLS settings applied.
// The default database stays the DSN's, as cfg.Database may not exist yet.
func Options(cfg config.ClickHouse) (*clickhouse.Options, error) {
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
	encryption, err := cfg.TLS.Client()
	if err != nil {
		return nil, fmt.Errorf("clickhouse.tls.%w", err)
	}
	if encryption != nil {
		options.TLS = encryption
	}
	return options, nil
}

// Connect returns a pool that has reached the server, or an error that says
// which settings to check.
func Connect(ctx context.Context, cfg config.ClickHouse) (driver.Conn, error) {
	options, err := Options(cfg)
	if err != nil {
		return nil, err
	}
	return Open(ctx, options)
}

// Open is Connect for options that the caller has adjusted.
func Open(ctx context.Context, options *clickhouse.Options) (driver.Conn, error) {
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
