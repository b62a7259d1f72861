package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// ErrNoMap means that no shard holds the shard map that was asked for.
var ErrNoMap = errors.New("no such shard map is stored")

// Survey is what the members said when they were all asked at once.
type Survey struct {
	Members []Member
	// Errors holds, for each member, why it did not answer or else nil.
	Errors []error
	// Reached are the members that answered.
	Reached []*Shard
	// Map is the newest that any of them holds, or nil.
	Map *shardmap.Map
}

// Survey identifies every member. Those that are down do not make it fail.
func (c *Cluster) Survey(ctx context.Context) (Survey, error) {
	members, err := c.Members(ctx)
	if err != nil {
		return Survey{}, err
	}
	survey := Survey{Members: members, Errors: make([]error, len(members))}
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			survey.Errors[i] = member.Watch(ctx, member.Identify)
		})
	}
	asking.Wait()
	var newest uint16
	for i, member := range members {
		if survey.Errors[i] == nil {
			survey.Reached, newest = append(survey.Reached, member.Shard), max(newest, member.MapVersion())
		}
	}
	if newest > 0 {
		survey.Map, err = c.Map(ctx, newest, survey.Reached)
	}
	return survey, err
}

// Current reads the newest shard map. It fails unless every shard of that map
// answered, since a map that is being published may be on only one of them.
func (c *Cluster) Current(ctx context.Context) (Layout, error) {
	survey, err := c.Survey(ctx)
	if err != nil {
		return Layout{}, err
	}
	failure := errors.Join(survey.Errors...)
	if survey.Map == nil {
		return Layout{}, cmp.Or(failure, ErrNoMap)
	}
	layout, err := c.Layout(survey.Map, survey.Reached)
	if err != nil {
		return Layout{}, errors.Join(failure, err)
	}
	return layout, nil
}

// At returns the layout of [Cluster.Written], on the shards that [Cluster.Current] has identified.
func (c *Cluster) At(ctx context.Context, version uint16) (Layout, error) {
	members, err := c.Members(ctx)
	if err != nil {
		return Layout{}, err
	}
	var known []*Shard
	for _, member := range members {
		if member.ID() != 0 {
			known = append(known, member.Shard)
		}
	}
	m, err := c.Written(ctx, version, known)
	if err != nil {
		return Layout{}, err
	}
	return c.Layout(m, known)
}

// Written returns the map by which a batch of a given version must be stored, from shards that have
// been identified. It leaves out the targets of a move that was cancelled, which may be lost for good.
func (c *Cluster) Written(ctx context.Context, version uint16, shards []*Shard) (*shardmap.Map, error) {
	var newest uint16
	for _, shard := range shards {
		newest = max(newest, shard.MapVersion())
	}
	// Those that hold the newest map were up a moment ago, and hold all older ones too.
	holders := slices.DeleteFunc(slices.Clone(shards), func(s *Shard) bool { return s.MapVersion() < newest })
	m, err := c.Map(ctx, version, holders)
	if err != nil || version >= newest || m.Targets == [shardmap.Slots]shardmap.ShardID{} {
		return m, err
	}
	next, err := c.Map(ctx, version+1, holders)
	if err != nil || next.Owners != m.Owners {
		return m, err
	}
	return &shardmap.Map{Version: version, Owners: m.Owners}, nil
}

// Layout finds each shard of a map among shards that have been identified.
func (c *Cluster) Layout(m *shardmap.Map, shards []*Shard) (Layout, error) {
	return c.layoutOf(m, m.Shards(), shards)
}

// PartialLayout is [Cluster.Layout] without the shards of a cluster that are not among those given, if any is left.
func (c *Cluster) PartialLayout(m *shardmap.Map, shards []*Shard) (Layout, error) {
	found := slices.DeleteFunc(m.Shards(), func(id shardmap.ShardID) bool { return Layout{Shards: shards}.Shard(id) == nil })
	if len(found) == 0 || c.Name == "" {
		return c.Layout(m, shards)
	}
	return c.layoutOf(m, found, shards)
}

func (c *Cluster) layoutOf(m *shardmap.Map, ids []shardmap.ShardID, shards []*Shard) (Layout, error) {
	layout := Layout{Map: m}
	for _, id := range ids {
		found := slices.DeleteFunc(slices.Clone(shards), func(s *Shard) bool { return s.ID() != id })
		switch len(found) {
		case 0:
			c.forgetMaps() // The database may have been replaced.
			return Layout{}, fmt.Errorf("shard %[1]s holds slots, but is down or not in the cluster (clickhouse.cluster). If it is lost for good and has no backup, "+
				"list a blank server in its place and run 'ingest resume --from earliest --replace %[1]s=HOST:PORT'", id)
		case 1:
			layout.Shards = append(layout.Shards, found[0])
			if held := found[0].state.Load().retention; held.Sequence > layout.Retention.Sequence {
				layout.Retention = held
			}
		default:
			return Layout{}, fmt.Errorf("%s and %s both say that they are shard %s: is one a copy of the other?", found[0].Addr, found[1].Addr, id)
		}
	}
	return layout, nil
}

// Map returns a version of the shard map from the first of the shards that has it.
func (c *Cluster) Map(ctx context.Context, version uint16, shards []*Shard) (*shardmap.Map, error) {
	c.mu.Lock()
	cached := c.maps[version]
	c.mu.Unlock()
	if cached != nil {
		return cached, nil
	}
	for _, shard := range shards {
		var rows []struct {
			Owners  []uint32 `ch:"owners"`
			Targets []uint32 `ch:"targets"`
		}
		query := fmt.Sprintf("SELECT DISTINCT owners, targets FROM %s.shard_maps WHERE version = ?", c.Database)
		server, err := shard.Synced(ctx, "shard_maps")
		if err != nil {
			return nil, err
		}
		if err := server.Conn.Select(ctx, &rows, query, version); err != nil {
			return nil, server.WrapError(err)
		}
		if len(rows) == 0 {
			continue
		}
		if len(rows) > 1 {
			return nil, shard.WrapError(fmt.Errorf("it holds %d different shard maps of version %d", len(rows), version))
		}
		m := &shardmap.Map{Version: version}
		for slot := range shardmap.Slots {
			m.Owners[slot], m.Targets[slot] = shardmap.ShardID(rows[0].Owners[slot]), shardmap.ShardID(rows[0].Targets[slot])
		}
		c.mu.Lock()
		c.maps[version] = m
		c.mu.Unlock()
		return m, nil
	}
	return nil, fmt.Errorf("version %d: %w", version, ErrNoMap)
}

func (c *Cluster) forgetMaps() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.maps)
}

// Publish stores a map on one shard. Doing so twice changes nothing.
func (c *Cluster) Publish(ctx context.Context, shard *Shard, m *shardmap.Map) error {
	owners, targets := make([]uint32, shardmap.Slots), make([]uint32, shardmap.Slots)
	for slot := range shardmap.Slots {
		owners[slot], targets[slot] = uint32(m.Owners[slot]), uint32(m.Targets[slot])
	}
	query := fmt.Sprintf("INSERT INTO %s.shard_maps (version, owners, targets) VALUES (?, ?, ?)", c.Database)
	return shard.Write(ctx, query, m.Version, owners, targets)
}
