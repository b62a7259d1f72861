// Package cluster finds the ClickHouse shards, holds the connections to them,
// and keeps the shard map that is stored on each. A single server is a cluster of one.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/clickhouse/shardmap"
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
	// seed reaches the servers of the DSN.
	seed driver.Conn

	mu      sync.Mutex
	servers map[string]*Server // By address.
	shards  map[string]*Shard  // By the addresses of all replicas.
	members []Member           // As last read.
	maps    map[uint16]*shardmap.Map
}

// New returns a cluster that has not connected yet. The caller must close it.
func New(options Options) (*Cluster, error) {
	if options.Client.Protocol != clickhouse.Native {
		return nil, errors.New("saltline inserts over ClickHouse's native protocol, not HTTP")
	}
	if len(options.Client.Addr) != 1 && options.Name == "" {
		// Each would hold some of the rows, and recovery would look on the wrong one.
		return nil, errors.New("clickhouse.dsn may name several servers only if clickhouse.cluster names their cluster")
	}
	options.Client = new(*options.Client)
	options.Client.DialTimeout = cmp.Or(options.Client.DialTimeout, DialTimeout)
	seed, err := openPool(options, options.Client.Addr...)
	if err != nil {
		return nil, fmt.Errorf("clickhouse.dsn: %w", err)
	}
	return &Cluster{
		Options: options, seed: seed,
		servers: map[string]*Server{}, shards: map[string]*Shard{}, maps: map[uint16]*shardmap.Map{},
	}, nil
}

// Close closes every connection.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	errs := []error{c.seed.Close()}
	for _, shard := range c.shards {
		errs = append(errs, shard.Conn.Close())
	}
	for _, server := range c.servers {
		errs = append(errs, server.close())
	}
	return errors.Join(errs...)
}

// Conn reaches the DSN's server, whose views answer for the whole cluster.
func (c *Cluster) Conn() driver.Conn { return c.seed }

// Member is a shard as the cluster's definition lists it.
type Member struct {
	*Shard
	Weight int
}

// listedShard is a shard in system.clusters.
type listedShard struct {
	Hosts  []string `ch:"hosts"`
	Ports  []uint16 `ch:"ports"`
	Weight uint32   `ch:"weight"`
}

// Members reads the cluster's definition afresh. It lists shards that hold no slots too.
func (c *Cluster) Members(ctx context.Context) ([]Member, error) {
	if c.Name == "" {
		shard, err := c.shard(c.Client.Addr)
		return []Member{{shard, 1}}, err
	}
	listed, err := c.definition(ctx)
	if err != nil {
		return nil, err
	}
	var members []Member
	for _, row := range listed {
		addrs := make([]string, len(row.Hosts))
		for i, host := range row.Hosts {
			addrs[i] = net.JoinHostPort(host, strconv.Itoa(int(row.Ports[i])))
		}
		shard, err := c.shard(addrs)
		if err != nil {
			return nil, err
		}
		members = append(members, Member{shard, int(row.Weight)})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = slices.Clone(members)
	return members, nil
}

// definition asks the DSN's server or, while that is away, the shards that it once named.
func (c *Cluster) definition(ctx context.Context) ([]listedShard, error) {
	const query = `SELECT groupArray(host_name) AS hosts, groupArray(port) AS ports, any(shard_weight) AS weight
		FROM (SELECT * FROM system.clusters WHERE cluster = ? ORDER BY shard_num, replica_num) GROUP BY shard_num ORDER BY shard_num`
	var listed []listedShard
	dsn := strings.Join(c.Client.Addr, ",")
	err := c.WatchEntry(ctx, func(ctx context.Context) error { return wrapError(dsn, c.seed.Select(ctx, &listed, query, c.Name)) })
	if err == nil && len(listed) == 0 {
		return nil, fmt.Errorf("the server at %s has no cluster %q in remote_servers (clickhouse.cluster)", dsn, c.Name)
	}
	if err == nil {
		return listed, nil
	}
	c.mu.Lock()
	known := c.members
	c.mu.Unlock()
	for _, member := range known {
		ask := func(ctx context.Context) error { return member.Conn.Select(ctx, &listed, query, c.Name) }
		if member.Watch(ctx, ask) == nil && len(listed) > 0 {
			return listed, nil
		}
	}
	return nil, err
}

// shard returns the one Shard that has these replicas.
func (c *Cluster) shard(addrs []string) (shard *Shard, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := strings.Join(addrs, ",")
	if shard = c.shards[key]; shard != nil {
		return shard, nil
	}
	shard = &Shard{Addr: addrs[0], database: c.Database}
	shard.state.Store(&state{})
	for _, addr := range addrs {
		if c.servers[addr] == nil {
			server, err := openServer(c.Options, addr)
			if err != nil {
				return nil, err
			}
			c.servers[addr] = server
		}
		shard.Replicas = append(shard.Replicas, c.servers[addr])
	}
	if shard.Conn, err = openPool(c.Options, addrs...); err != nil {
		return nil, shard.WrapError(err)
	}
	c.shards[key] = shard
	return shard, nil
}

// Layout is a shard map with the way to each of its shards.
type Layout struct {
	*shardmap.Map
	// Shards are in order of id.
	Shards []*Shard
	// Retention is the newest that these shards hold.
	Retention Retention
}

// Shard returns one of the layout's shards, or nil.
func (l Layout) Shard(id shardmap.ShardID) *Shard {
	if i := slices.IndexFunc(l.Shards, func(s *Shard) bool { return s.ID() == id }); i >= 0 {
		return l.Shards[i]
	}
	return nil
}
