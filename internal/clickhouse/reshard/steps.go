package reshard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// noteInterval spares the journal a write for each small partition.
	noteInterval = time.Second
	// queryGrace is how long the delete waits for queries that may read by the old map.
	queryGrace = 10 * time.Minute
)

// run is one attempt at a move, under the lock.
type run struct {
	*Mover
	entry   *entry
	members []cluster.Member
	// moving is the map with the double writes.
	moving *shardmap.Map
}

func (m *Mover) run(ctx context.Context, e *entry) error {
	// A server that has joined the definition meanwhile needs tables, as queries reach it too.
	if !e.Cancelled {
		if _, err := schema.Migrate(ctx, m.Cluster, schema.ByDay); err != nil {
			return err
		}
	}
	survey, err := m.survey(ctx)
	if err != nil {
		return err
	}
	before, err := m.Cluster.Map(ctx, e.Version-1, survey.Reached)
	if err != nil {
		return err
	}
	r := &run{Mover: m, entry: e, moving: &shardmap.Map{Version: e.Version, Owners: before.Owners, Targets: e.Targets}}
	for i, member := range survey.Members {
		if survey.Errors[i] == nil {
			r.members = append(r.members, member)
		}
	}
	// The journal goes first to a shard that keeps slots, so that its last entry does not leave with a drained one.
	final := r.final()
	slices.SortStableFunc(r.members, func(a, b cluster.Member) int { return len(final.SlotsOf(b.ID())) - len(final.SlotsOf(a.ID())) })
	// A cancelled move can do without its targets, which may be lost for good.
	if _, err := m.Cluster.Layout(r.moving, survey.Reached); err != nil && !e.Cancelled {
		return fmt.Errorf("every shard of a move must stay in remote_servers until that is done: %w", err)
	}
	if err := r.checkFeeds(ctx); err != nil {
		return err
	}
	if err := r.dropStaging(ctx); err != nil {
		return err
	}
	return r.takeSteps(ctx)
}

func (r *run) takeSteps(ctx context.Context) error {
	// Once the move is in the journal, no further expiry begins.
	if r.entry.Step != Done {
		if err := r.entry.record(ctx, r.Cluster.Database, r.members); err != nil {
			return err
		}
		if err := r.awaitUpkeep(ctx); err != nil {
			return err
		}
	}
	for _, step := range []struct {
		Step
		note string
		take func(context.Context) error
		next Step
	}{
		{Prepare, "clearing the new owners of stray rows", r.prepare, Announce},
		{Announce, "ingest starts to write the slots to both shards", r.announce, Copy},
		{Copy, "copying the rows that are stored", r.copy, Switch},
		{Switch, "queries start to read from the new owners", r.switchViews, Settle},
		{Settle, "ingest stops writing to both shards", r.settle, Delete},
		{Delete, "deleting the rows that shards no longer need", r.deleteMoved, Done},
	} {
		if r.entry.Step != step.Step {
			continue
		}
		if err := r.record(ctx, step.note); err != nil {
			return err
		}
		if err := step.take(ctx); err != nil {
			return fmt.Errorf("step %s: %w", step.Step, err)
		}
		r.entry.Step = step.next
	}
	return r.record(ctx, "")
}

func (r *run) record(ctx context.Context, note string) error {
	r.entry.Note = note
	if err := r.entry.record(ctx, r.Cluster.Database, r.members); err != nil {
		return err
	}
	r.Report(r.entry.Move)
	return nil
}

// progress is record for news that can be done without.
func (r *run) progress(ctx context.Context, note string) error {
	if time.Since(r.entry.Updated) >= noteInterval {
		return r.record(ctx, note)
	}
	r.entry.Note = note
	r.Report(r.entry.Move)
	return nil
}

// await polls until waitingFor returns "", and tells what it is waiting for if that takes a while.
func (r *run) await(ctx context.Context, waitingFor func() (string, error)) error {
	for {
		what, err := waitingFor()
		if what == "" || err != nil {
			return err
		}
		if note := "waiting for " + what; note != r.entry.Note && time.Since(r.entry.Updated) >= 2*noteInterval {
			if err := r.record(ctx, note); err != nil {
				return err
			}
		}
		if err := pause.For(ctx, pollInterval); err != nil {
			return err
		}
	}
}

func (r *run) shard(id shardmap.ShardID) *cluster.Shard {
	if i := slices.IndexFunc(r.members, func(m cluster.Member) bool { return m.ID() == id }); i >= 0 {
		return r.members[i].Shard
	}
	return nil
}

// final is the map that ends the move.
func (r *run) final() *shardmap.Map {
	if r.entry.Cancelled {
		return r.moving.Abandoned()
	}
	return r.moving.Switched()
}

func (r *run) publish(ctx context.Context, m *shardmap.Map) error {
	for _, member := range r.members {
		if err := r.Cluster.Publish(ctx, member.Shard, m); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) prepare(ctx context.Context) error {
	for _, member := range r.members {
		if incoming, _ := r.moving.Moving(member.ID()); incoming > 0 {
			if err := r.deleteUnowned(ctx, member.Shard, r.moving); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) announce(ctx context.Context) error {
	if err := r.publish(ctx, r.moving); err != nil {
		return err
	}
	return r.awaitIngest(ctx, r.moving.Version)
}

// copy ends once the targets also have the double writes that they missed, if one was down meanwhile.
func (r *run) copy(ctx context.Context) error {
	if err := r.copyAll(ctx); err != nil {
		return err
	}
	return r.awaitIngest(ctx, r.moving.Version)
}

func (r *run) switchViews(ctx context.Context) error {
	if err := r.checkDefinitions(ctx); err != nil {
		return err
	}
	return schema.SwitchViews(ctx, r.Cluster, r.members, r.final())
}

func (r *run) settle(ctx context.Context) error {
	// A cancelled move may not have published its first map everywhere, and versions must have no gaps.
	if r.entry.Cancelled {
		if err := r.publish(ctx, r.moving); err != nil {
			return err
		}
	} else if err := r.switchViews(ctx); err != nil { // For a server that has joined since the switch.
		return err
	}
	if err := r.publish(ctx, r.final()); err != nil {
		return err
	}
	if err := r.awaitIngest(ctx, r.final().Version); err != nil {
		return err
	}
	if err := r.record(ctx, fmt.Sprintf("waiting %s, after which no stalled insert can land", r.Horizon)); err != nil {
		return err
	}
	return pause.For(ctx, r.Horizon)
}

func (r *run) deleteMoved(ctx context.Context) error {
	final := r.final()
	if !r.entry.Cancelled {
		if err := r.awaitQueries(ctx); err != nil {
			return err
		}
		if err := r.checkArrived(ctx); err != nil {
			return err
		}
	}
	if err := dropOtherViews(ctx, r.Cluster.Database, r.members, final); err != nil {
		return err
	}
	for _, member := range r.members {
		if incoming, outgoing := r.moving.Moving(member.ID()); incoming+outgoing > 0 {
			if err := r.deleteUnowned(ctx, member.Shard, final); err != nil {
				return err
			}
		}
	}
	return nil
}

func dropOtherViews(ctx context.Context, database string, members []cluster.Member, m *shardmap.Map) error {
	for _, server := range cluster.ServersOf(members) {
		if err := schema.DropOtherViews(ctx, database, server, m); err != nil {
			return err
		}
	}
	return nil
}

// awaitQueries waits for the queries of readings that are running now, as some
// may have begun before the switch. One that outlasts the grace keeps the parts
// that it has opened, and fails if it opens more: it is never cut short unseen.
func (r *run) awaitQueries(ctx context.Context) error {
	const query = "SELECT query_id FROM system.processes WHERE query_id != queryID() AND multiSearchAny(query, ['readings', 'dead_letters'])"
	giveUp := time.Now().Add(queryGrace)
	for _, server := range cluster.ServersOf(r.members) {
		earlier, err := server.Strings(ctx, query)
		if err != nil {
			return err
		}
		err = r.await(ctx, func() (string, error) {
			running, err := server.Strings(ctx, query)
			earlier = slices.DeleteFunc(earlier, func(id string) bool { return !slices.Contains(running, id) })
			if len(earlier) == 0 || time.Now().After(giveUp) {
				return "", err
			}
			return fmt.Sprintf("%s on %s that may have begun before the switch", english.Plural(len(earlier), "query", "queries"), server.Addr), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
