package sinks

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// Replace has the blank shard at addr take the place of one that is lost. It is
// to be followed by [ClickHouse.Migrate], and by a resume from the earliest record.
func (s *ClickHouse) Replace(ctx context.Context, lost uint32, addr string) error {
	return schema.Replace(ctx, s.cluster, shardmap.ShardID(lost), addr)
}

// Align brings each shard's ledger, shard map and views up to those of the others.
func (s *ClickHouse) Align(ctx context.Context, topic consumers.Topic, warn func(string)) error {
	layout, err := s.current(ctx)
	if err != nil {
		return err
	}
	s.notices.filterFor(topic)
	if _, err := s.pollAll(ctx, layout.Shards, 0); err != nil || s.options.Cluster == "" {
		return err
	}
	for _, shard := range layout.Shards {
		sources, err := s.gainedFrom(ctx, layout, shard)
		if err != nil {
			return err
		}
		if len(sources) > 0 {
			warn(fmt.Sprintf("%s is from before a move that gave it slots. Their rows come back only as far as Kafka holds them: "+
				"older ones need a backup of %s from before the move (see \"A backup from before a move\" in docs/operations.md)",
				shard.Addr, s.name(ctx, sources)))
		}
	}
	if err := s.levelLedgers(ctx, layout, topic); err != nil {
		return err
	}
	aligned, err := reshard.Align(ctx, s.cluster)
	if err == nil && !aligned {
		warn("a move between shards is unfinished, so the shard map and the views were left alone. If a server was restored or replaced, " +
			"run 'saltline shards resume' or 'saltline shards cancel', and then 'ingest resume --from earliest'")
	}
	return err
}

// gainedFrom lists the shards that owned some of a shard's slots under the newest map that it holds itself.
func (s *ClickHouse) gainedFrom(ctx context.Context, layout cluster.Layout, shard *cluster.Shard) (sources []shardmap.ShardID, err error) {
	// One that holds no map has no ledger either, which says enough.
	if shard.MapVersion() == 0 {
		return nil, nil
	}
	then, err := s.cluster.Map(ctx, shard.MapVersion(), []*cluster.Shard{shard})
	if err != nil {
		return nil, err
	}
	for _, slot := range layout.SlotsOf(shard.ID()) {
		if owner := then.Owners[slot]; owner != shard.ID() && !slices.Contains(sources, owner) {
			sources = append(sources, owner)
		}
	}
	return sources, nil
}

// name gives the shards' addresses, or the ids of those that have left the cluster.
func (s *ClickHouse) name(ctx context.Context, shards []shardmap.ShardID) string {
	members, _ := s.cluster.Members(ctx) // Without them, the ids will do.
	names := make([]string, len(shards))
	for i, id := range shards {
		names[i] = "shard " + id.String()
		if place := slices.IndexFunc(members, func(m cluster.Member) bool { return m.ID() == id }); place >= 0 {
			names[i] = members[place].Addr
		}
	}
	return strings.Join(names, " and ")
}

// levelLedgers extends each shard's ledger to where the longest ends, as that one may be drained one day.
// It leaves other topics alone: the gap is what makes their members stop for a resume of their own.
func (s *ClickHouse) levelLedgers(ctx context.Context, layout cluster.Layout, topic consumers.Topic) error {
	ofTopic := s.ofTopic() + " AND batch > $3"
	query := fmt.Sprintf("SELECT max(batch) AS id FROM %s.batches WHERE %s", s.options.Database, ofTopic)
	ends := make([]uint64, len(layout.Shards))
	for i, shard := range layout.Shards {
		var newest []batchRow
		if err := selectFrom(ctx, shard, "batches", &newest, query, topic.Name, topic.ID.String(), 0); err != nil {
			return err
		}
		ends[i] = newest[0].ID
	}
	furthest := slices.Max(ends)
	longest := layout.Shards[slices.Index(ends, furthest)]
	statement := fmt.Sprintf("INSERT INTO %s.batches SELECT * FROM %s SETTINGS final = 1", s.options.Database, schema.OnShard(s.cluster, longest.ID(), "batches", ofTopic))
	for i, shard := range layout.Shards {
		if ends[i] == furthest {
			continue
		}
		if err := shard.Write(ctx, statement, topic.Name, topic.ID.String(), ends[i]); err != nil {
			return fmt.Errorf("copy the ledger from %s: %w", longest.Addr, err)
		}
	}
	return nil
}
