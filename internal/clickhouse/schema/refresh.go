package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// stampView tells which definitions a server's views were made from. It is written after them.
const stampView = "shard_views"

// ensureViews gives new servers their views and what every shard has a copy of, and makes the other
// servers' views anew if their definitions have changed. It never changes which map a server reads by:
// that is left to a move, or to a resume.
func ensureViews(ctx context.Context, c *cluster.Cluster, layout cluster.Layout, servers []*server) error {
	// Every shard's own views come first, as the others read them.
	stamps := map[*server]string{}
	for _, s := range servers {
		stamp, err := s.ensureOwnViews(ctx, c, layout.Map)
		if err != nil {
			return err
		}
		stamps[s] = stamp
	}
	isSetUp := func(s *server) bool { return s.has(string(Readings)) }
	for _, s := range servers {
		w := newViewWriter(c.Database, replacing)
		switch readings := s.tables[string(Readings)]; {
		case readings.Engine == "Distributed" && stamps[s] != "":
			w.addGathering(readings.Definition)
		case !isSetUp(s) && c.Name != "":
			// Whoever published the first map may have stopped before it reached this shard.
			if err := c.Publish(ctx, s.shard, layout.Map); err != nil {
				return err
			}
			if slices.ContainsFunc(servers, isSetUp) {
				if err := CopyShared(ctx, c, layout.Shards[0], s.shard, "shard_maps", "devices_local", "retentions", DeletionsTable); err != nil {
					return err
				}
			}
			w.create = keeping
			w.addGathering(distributed(c, layout.Map))
		}
		if stamps[s] != "" {
			w.statements = append(w.statements, fmt.Sprintf("CREATE OR REPLACE VIEW %s.%s AS SELECT '%s' AS stamp", c.Database, stampView, stamps[s]))
		}
		if err := w.run(ctx, s.Server); err != nil {
			return err
		}
	}
	return nil
}

// ensureOwnViews sees to the views that read the server's own tables. It returns their stamp if that has changed.
func (s *server) ensureOwnViews(ctx context.Context, c *cluster.Cluster, newest *shardmap.Map) (stamp string, err error) {
	w := newViewWriter(s.database, replacing)
	if err := w.adaptTo(ctx, s.shard, s.Server); err != nil {
		return "", err
	}
	w.addPlain()
	stamp = fmt.Sprintf("%016x", xxhash.Sum64String(strings.Join(w.statements, "")))
	isStale := !strings.Contains(s.tables[stampView].Definition, stamp)

	readings := s.tables[string(Readings)]
	if needsPlain := readings.Engine == "View" && isStale || readings.Name == "" && c.Name == ""; !needsPlain {
		w.statements = nil
	}
	// A move makes the views of the map that it switches to before it publishes that.
	for _, m := range []*shardmap.Map{newest, newest.Switched()} {
		if exists := s.has(Readings.own(m)); exists && isStale || !exists && m == newest && c.Name != "" {
			w.addOwn(s.shard.ID(), m)
		}
	}
	if !isStale {
		stamp = ""
	}
	return stamp, w.run(ctx, s.Server)
}
