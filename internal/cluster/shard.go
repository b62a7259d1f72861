package cluster

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/chpool"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/shardmap"
)

const (
	dialTimeout = 5 * time.Second
	// maxInserts bounds the connections for bulk inserts to one shard.
	maxInserts = 16
)

// Shard is the way to one shard.
type Shard struct {
	Addr string
	// Conn is for everything but bulk inserts.
	Conn driver.Conn

	bulk *chpool.Pool
	id   atomic.Uint32
	// clock is what the server's clock last showed.
	clock atomic.Pointer[clockReading]
}

type clockReading struct {
	server time.Time
	local  time.Time // Taken after server, and with a monotonic part.
}

func openShard(options Options, addr string) (*Shard, error) {
	client := *options.Client
	client.Addr = []string{addr}
	if client.DialTimeout == 0 {
		client.DialTimeout = dialTimeout
	}
	conn, err := clickhouse.Open(&client)
	if err != nil {
		return nil, fmt.Errorf("ClickHouse at %s: %w", addr, err)
	}
	bulk, err := chpool.New(context.Background(), chpool.Options{MaxConns: maxInserts, ClientOptions: ch.Options{
		Address: addr, User: client.Auth.Username, Password: client.Auth.Password, Database: client.Auth.Database, TLS: client.TLS,
		DialTimeout: client.DialTimeout, HandshakeTimeout: client.DialTimeout, ClientName: "saltline", Compression: compressionFor(addr),
	}})
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("ClickHouse at %s: %w", addr, err)
	}
	return &Shard{Addr: addr, Conn: conn, bulk: bulk}, nil
}

// compressionFor saves bandwidth across a network. On loopback it would only cost time.
func compressionFor(addr string) ch.Compression {
	host, _, _ := net.SplitHostPort(addr)
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return ch.CompressionDisabled
	}
	return ch.CompressionLZ4
}

func (s *Shard) close() error {
	s.bulk.Close()
	return s.Conn.Close()
}

// ID is the shard's stored id, or 0 if it has not been reached yet.
func (s *Shard) ID() shardmap.ShardID { return shardmap.ShardID(s.id.Load()) }

// Insert sends one native block.
func (s *Shard) Insert(ctx context.Context, query ch.Query) error {
	return s.Blame(s.bulk.Do(ctx, query))
}

// Blame names the shard in an error that is not nil.
func (s *Shard) Blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ClickHouse at %s: %w", s.Addr, err)
}

// ServerTime tells what the server's clock showed at a local moment, erring
// early. The shard must be part of a [Layout].
func (s *Shard) ServerTime(local time.Time) time.Time {
	clock := s.clock.Load()
	return clock.server.Add(local.Sub(clock.local))
}

// Identify reads the shard's id, its clock, and the newest version of the shard map that it holds.
func (s *Shard) Identify(ctx context.Context, database string) (newest uint16, err error) {
	var (
		id  uint32
		now time.Time
	)
	query := fmt.Sprintf("SELECT (SELECT id FROM %[1]s.shard_identity), now64(), max(version) FROM %[1]s.shard_maps", database)
	if err := s.Conn.QueryRow(ctx, query).Scan(&id, &now, &newest); err != nil {
		return 0, s.Blame(err)
	}
	s.clock.Store(&clockReading{server: now, local: time.Now()})
	s.id.Store(id)
	return newest, nil
}
