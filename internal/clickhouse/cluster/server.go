package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/chpool"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

const (
	// DialTimeout bounds a connection and its handshake, unless the DSN sets dial_timeout.
	DialTimeout = 5 * time.Second
	// maxInserts bounds the connections for bulk inserts to one server.
	maxInserts = 16
	// bulkLifetime is short because a connection that compresses keeps buffers for the largest block that it has sent.
	bulkLifetime = 30 * time.Second
)

// Server is the way to one replica of a shard.
type Server struct {
	Addr string
	Conn driver.Conn

	// client and native say how the two drivers reach it.
	client clickhouse.Options
	native ch.Options
	// sequential is Conn for lookups in shared tables.
	sequential driver.Conn
	bulk       *chpool.Pool
}

// openPool connects to the first of the addresses that answers, each time that it needs a connection.
func openPool(options Options, addrs ...string) (driver.Conn, error) {
	client := *options.Client
	client.Addr = addrs
	return clickhouse.Open(&client)
}

func openServer(options Options, addr string) (*Server, error) {
	client := *options.Client
	client.Addr = []string{addr}
	server := &Server{Addr: addr, client: client}
	var err error
	if server.Conn, err = openPool(options, addr); err != nil {
		return nil, server.WrapError(err)
	}
	encryption, dialer := client.TLS, ch.Dialer(nil)
	if client.DialContext != nil { // As in clickhouse-go, it then does any encrypting.
		encryption, dialer = nil, dialFunc(client.DialContext)
	}
	if server.sequential, err = openSequential(client); err != nil {
		return nil, server.WrapError(errors.Join(err, server.Conn.Close()))
	}
	server.native = ch.Options{
		Address: addr, User: client.Auth.Username, Password: client.Auth.Password, Database: client.Auth.Database, TLS: encryption, Dialer: dialer,
		DialTimeout: client.DialTimeout, HandshakeTimeout: client.DialTimeout, ClientName: "saltline", Compression: compressionFor(addr),
	}
	server.bulk, err = chpool.New(context.Background(), chpool.Options{
		MaxConns: maxInserts, MaxConnLifetime: bulkLifetime, HealthCheckPeriod: bulkLifetime / 3,
		ClientOptions: server.native,
	})
	if err != nil {
		return nil, server.WrapError(errors.Join(err, server.Conn.Close(), server.sequential.Close()))
	}
	return server, nil
}

// dialFunc gives ch-go a dial function of clickhouse-go.
type dialFunc func(ctx context.Context, addr string) (net.Conn, error)

func (f dialFunc) DialContext(ctx context.Context, _, addr string) (net.Conn, error) {
	return f(ctx, addr)
}

// compressionFor saves bandwidth across a network. On loopback it would only cost time.
func compressionFor(addr string) ch.Compression {
	host, _, _ := net.SplitHostPort(addr)
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return ch.CompressionDisabled
	}
	return ch.CompressionLZ4
}

func (s *Server) close() error {
	s.bulk.Close()
	return errors.Join(s.Conn.Close(), s.sequential.Close())
}

// Exec runs statements in order, up to the first that fails.
func (s *Server) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := s.Conn.Exec(ctx, statement); err != nil {
			return s.WrapError(err)
		}
	}
	return nil
}

// Strings returns the rows of a query that has one column of text.
func (s *Server) Strings(ctx context.Context, query string, args ...any) ([]string, error) {
	var rows []string
	err := s.Conn.QueryRow(ctx, "SELECT groupArray(toString(*)) FROM ("+query+")", args...).Scan(&rows)
	return rows, s.WrapError(err)
}

// WrapError adds the server's address to an error. It returns nil for nil.
func (s *Server) WrapError(err error) error { return wrapError(s.Addr, err) }

func wrapError(addr string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ClickHouse at %s: %w", addr, err)
}
