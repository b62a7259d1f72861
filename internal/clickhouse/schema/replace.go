package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// Replace gives the blank shard at addr the id, and so the slots, of one that is
// lost. [Migrate] then sets it up. Doing so twice changes nothing.
func Replace(ctx context.Context, c *cluster.Cluster, lost shardmap.ShardID, addr string) error {
	survey, err := c.Survey(ctx)
	if err != nil {
		return err
	}
	for _, member := range survey.Members {
		// One that is listed and down may be the very shard that is taken for lost.
		if _, err := inspectShard(ctx, c.Database, member.Shard); err != nil {
			return fmt.Errorf("every listed shard must answer, so take a lost one out of remote_servers: %w", err)
		}
	}
	place := slices.IndexFunc(survey.Members, func(m cluster.Member) bool {
		return slices.ContainsFunc(m.Replicas, func(s *cluster.Server) bool { return s.Addr == addr })
	})
	switch {
	case place < 0:
		return fmt.Errorf("%s is not in the cluster: list it in remote_servers on every server, and give its address as 'saltline shards list' shows it", addr)
	case survey.Map == nil || !slices.Contains(survey.Map.Shards(), lost):
		return fmt.Errorf("shard %s holds no slots, so there is nothing to replace: 'ingest migrate' names the one that is missing", lost)
	}
	replacement := survey.Members[place].Shard
	for _, shard := range survey.Reached {
		switch {
		case shard == replacement && shard.ID() == lost:
			return nil
		case shard == replacement && slices.Contains(survey.Map.Shards(), shard.ID()):
			return fmt.Errorf("%s is not blank: it is shard %s, which holds slots", addr, shard.ID())
		case shard.ID() == lost:
			return fmt.Errorf("shard %s is not lost: it answers at %s", lost, shard.Addr)
		}
	}
	replicas, err := inspectShard(ctx, c.Database, replacement)
	if err != nil {
		return err
	}
	for _, s := range replicas {
		if err := s.checkBlank(ctx); err != nil {
			return err
		}
	}
	for _, s := range replicas {
		if err := s.become(ctx, lost); err != nil {
			return err
		}
	}
	return nil
}

// checkBlank allows the empty tables that any start of ingest gives a listed server.
func (s *server) checkBlank(ctx context.Context) error {
	for _, table := range []string{ReadingsTable, ValuesTable, ArchiveTable, DeadLettersTable} {
		if !s.has(table) {
			continue
		}
		rows, err := s.Strings(ctx, fmt.Sprintf("SELECT slot FROM %s.%s LIMIT 1", s.database, table))
		switch {
		case err != nil:
			return err
		case len(rows) > 0:
			return fmt.Errorf("%s is not blank: %s.%s has rows", s.Addr, s.database, table)
		case s.shard.IsReplicated():
			return s.WrapError(errors.New("its empty tables are in Keeper under another shard id: drop the database on each of the new replicas first"))
		}
	}
	return nil
}

// become first clears what the server holds under an id of its own. With no ledger, members see that its rows are gone.
func (s *server) become(ctx context.Context, id shardmap.ShardID) error {
	if err := s.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+s.database); err != nil {
		return err
	}
	if err := DropOtherViews(ctx, s.database, s.Server, new(shardmap.Map)); err != nil {
		return err
	}
	return s.Exec(ctx,
		fmt.Sprintf("TRUNCATE TABLE IF EXISTS %s.batches", s.database),
		fmt.Sprintf("TRUNCATE TABLE IF EXISTS %s.shard_maps", s.database),
		fmt.Sprintf("CREATE OR REPLACE VIEW %s.%s AS SELECT toUInt32(%d) AS id", s.database, identityView, uint32(id)))
}
