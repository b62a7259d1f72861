package cluster

import (
	"context"
	"errors"
	"fmt"
)

// DetachedParts are parts of one table that a server keeps on disk, but leaves out of every query.
type DetachedParts struct {
	Server string `json:"server"`
	Table  string `json:"table" ch:"table"`
	Count  uint64 `json:"count" ch:"parts"`
	// Broken is set if the server detached them because it could not read them.
	Broken bool `json:"broken" ch:"broken"`
}

// String says what is wrong and what to do.
func (d DetachedParts) String() string {
	if d.Broken {
		return fmt.Sprintf("ClickHouse at %s has broken parts of table %s (%d), so rows may be missing. "+
			"Run 'saltline verify', and follow \"Broken parts\" in docs/operations.md.", d.Server, d.Table, d.Count)
	}
	return fmt.Sprintf("ClickHouse at %s has detached parts of table %s (%d), which queries leave out. "+
		"Attach or drop them: system.detached_parts lists them.", d.Server, d.Table, d.Count)
}

// DetachedParts asks every replica of every shard. If some cannot answer, it returns
// what the others said together with the error.
func (c *Cluster) DetachedParts(ctx context.Context) ([]DetachedParts, error) {
	// The other reasons are steps of work under way, or parts whose rows another part holds.
	const query = `SELECT table, startsWith(ifNull(reason, ''), 'broken') AS broken, count() AS parts FROM system.detached_parts
		WHERE database = ? AND ifNull(reason, '') NOT IN ('attaching', 'deleting', 'tmp-fetch', 'ignored', 'covered-by-broken', 'clone')
		GROUP BY table, broken ORDER BY table, broken`
	members, err := c.Members(ctx)
	if err != nil {
		return nil, err
	}
	var (
		all      []DetachedParts
		failures []error
	)
	for _, member := range members {
		for _, server := range member.Replicas {
			var found []DetachedParts
			if err := server.Conn.Select(ctx, &found, query, c.Database); err != nil {
				failures = append(failures, server.WrapError(fmt.Errorf("list detached parts: %w", err)))
			}
			for _, parts := range found {
				parts.Server = server.Addr
				all = append(all, parts)
			}
		}
	}
	return all, errors.Join(failures...)
}
