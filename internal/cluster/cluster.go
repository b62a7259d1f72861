// Package cluster finds the ClickHouse shards, holds the connections to them,
// and keeps the shard map that is stored on each. A single server is a cluster of one.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/saltline/saltline/internal/shardmap"
)

// Options say where the cluster is.
type Options struct {
	// Client reaches one server. Its user and TLS settings serve for all.
	Client *clickhouse.Options
	// Database must be a plain identifier.
	Database string
	// Name is the cluster in that server's remote_servers. Empty means that server alone.
	Name string
}

// Cluster is safe for concurrent use.
type Cluster struct {
	Options
	seed *Shard

	mu     sync.Mutex
	byAddr map[string]*Shard
	maps   map[uint16]*shardmap.Map
}

// New returns a cluster that has not connected yet.
func New(options Options) (*Cluster, error) {
	if options.Client.Protocol != clickhouse.Native {
		return nil, errors.New("saltline inserts over ClickHouse's native protocol, not HTTP")
	}
	if len(options.Client.Addr) != 1 {
		// Each would hold some of the rows, and recovery would look on the wrong one.
		return nil, errors.New("clickhouse.dsn must name one server; name the others through clickhouse.cluster")
	}
	seed, err := openShard(options, options.Client.Addr[0])
	if err != nil {
		return nil, err
	}
	return &Cluster{Options: options, seed: seed, byAddr: map[string]*Shard{seed.Addr: seed}, maps: map[uint16]*shardmap.Map{}}, nil
}

// Close closes every connection.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, shard := range c.byAddr {
		errs = append(errs, shard.close())
	}
	return errors.Join(errs...)
}

// Member is a shard as the cluster's definition lists it.
type Member struct {
	*Shard
	Weight int
}

// Members reads the cluster's definition afresh. It lists shards that hold no slots too.
func (c *Cluster) Members(ctx context.Context) ([]Member, error) {
	if c.Name == "" {
		return []Member{{c.seed, 1}}, nil
	}
	var rows []struct {
		Host    string `ch:"host_name"`
		Port    uint16 `ch:"port"`
		Weight  uint32 `ch:"shard_weight"`
		Replica uint32 `ch:"replica_num"`
	}
	const query = "SELECT host_name, port, shard_weight, replica_num FROM system.clusters WHERE cluster = ? ORDER BY shard_num, replica_num"
	if err := c.seed.Conn.Select(ctx, &rows, query, c.Name); err != nil {
		return nil, c.seed.Blame(err)
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("the server at %s has no cluster %q in remote_servers (clickhouse.cluster)", c.seed.Addr, c.Name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var members []Member
	for _, row := range rows {
		if row.Replica > 1 {
			return nil, fmt.Errorf("cluster %q has a shard with several replicas", c.Name)
		}
		addr := net.JoinHostPort(row.Host, strconv.Itoa(int(row.Port)))
		if c.byAddr[addr] == nil {
			shard, err := openShard(c.Options, addr)
			if err != nil {
				return nil, err
			}
			c.byAddr[addr] = shard
		}
		members = append(members, Member{c.byAddr[addr], int(row.Weight)})
	}
	return members, nil
}

// Layout is a shard map with the way to each of its shards.
type Layout struct {
	*shardmap.Map
	// Shards are in order of id.
	Shards []*Shard
}

// Shard returns one of the layout's shards, or nil.
func (l Layout) Shard(id shardmap.ShardID) *Shard {
	if i := slices.IndexFunc(l.Shards, func(s *Shard) bool { return s.ID() == id }); i >= 0 {
		return l.Shards[i]
	}
	return nil
}
