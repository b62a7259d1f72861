package schema

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// Router finds the cheapest way to read one device. It is safe for concurrent use.
type Router struct {
	cluster *cluster.Cluster
	survey  atomic.Pointer[cluster.Survey]
}

// NewRouter returns a router for a cluster.
func NewRouter(c *cluster.Cluster) *Router { return &Router{cluster: c} }

// Route is a way to read. It is to be used at once, and not kept.
type Route struct {
	Conn driver.Conn
	// Shard is the one shard that is read, or nil if the rows are gathered from all.
	Shard *cluster.Shard

	database string
	owners   *shardmap.Map
}

// Table returns the name under which a view is read on the route's connection.
func (r Route) Table(view View) string {
	if r.Shard == nil {
		return r.database + "." + string(view)
	}
	return r.database + "." + view.own(r.owners)
}

// All is the route to all devices.
func (r *Router) All() Route { return Route{Conn: r.cluster.Conn(), database: r.cluster.Database} }

// Device returns a route to all rows of one device, and to other devices' too.
// That is the device's home shard alone, unless it was ever salted or its slot
// is moving. Once the router knows the shard map, only that shard is asked.
func (r *Router) Device(ctx context.Context, device string) (Route, error) {
	if r.cluster.Name == "" {
		return r.All(), nil
	}
	if survey := r.survey.Load(); survey != nil {
		if route, current, err := r.route(ctx, survey, device); current && err == nil {
			return route, nil
		}
	}
	survey, err := r.cluster.Survey(ctx)
	if err != nil {
		return Route{}, err
	}
	if survey.Map == nil {
		return r.All(), nil // Whatever is amiss, the query will name it.
	}
	r.survey.Store(&survey)
	route, _, err := r.route(ctx, &survey, device)
	return route, err
}

// route also reports whether the survey is still current. If not, the route is to all shards, which is always right.
func (r *Router) route(ctx context.Context, survey *cluster.Survey, device string) (route Route, current bool, err error) {
	slot := shardmap.HomeSlot(device)
	place := slices.IndexFunc(survey.Reached, func(s *cluster.Shard) bool { return s.ID() == survey.Map.Owners[slot] })
	if place < 0 {
		return r.All(), false, nil
	}
	home := survey.Reached[place]
	var (
		newest uint16
		salted uint64
	)
	// A shard gets the map that begins a move before any shard gets the one that
	// ends it. So if this one knows no move of the slot, it is the slot's owner.
	query := fmt.Sprintf("SELECT max(version), assumeNotNull((SELECT count() FROM %[1]s.salted_devices WHERE device = ?)) FROM %[1]s.shard_maps", r.cluster.Database)
	var server *cluster.Server
	err = home.Watch(ctx, func(ctx context.Context) (err error) {
		if server, err = home.Synced(ctx, "shard_maps", "salted_devices"); err != nil {
			return err
		}
		return server.WrapError(server.Conn.QueryRow(ctx, query, device).Scan(&newest, &salted))
	})
	if err != nil {
		return Route{}, false, err
	}
	current = newest <= survey.Map.Version
	if !current || salted > 0 || survey.Map.Targets[slot] != 0 {
		return r.All(), current, nil
	}
	return Route{Conn: server.Conn, Shard: home, database: r.cluster.Database, owners: survey.Map}, true, nil
}
