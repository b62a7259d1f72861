package reshard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// Kind is what a move is for.
type Kind string

// The kinds of move. Each ends with the slots divided by the weights in the cluster's definition.
const (
	// Add gives slots to the named shards or, with no names, to all that have none.
	Add Kind = "add"
	// Drain takes all slots from the named shards.
	Drain Kind = "drain"
	// Rebalance keeps to the shards that have slots.
	Rebalance Kind = "rebalance"
)

// Request is what an operator asked for.
type Request struct {
	Kind Kind `json:"kind"`
	// Shards are each an address, an id, or a place in the cluster's definition, counted from 1.
	Shards []string `json:"shards"`
}

func (r Request) String() string {
	return strings.Join(append([]string{string(r.Kind)}, r.Shards...), " ")
}

// Plan is what a request would move.
type Plan struct {
	Shards []ShardPlan
	Slots  int
	// Rows move, out of AllRows.
	Rows, AllRows uint64
	// moving is the map that begins the move.
	moving *shardmap.Map
}

// ShardPlan is one shard's part in a plan. Bytes that move are estimated from the source's mean.
type ShardPlan struct {
	Addr                    string
	Weight                  int
	SlotsBefore, SlotsAfter int
	RowsIn, RowsOut         uint64
	BytesIn                 uint64
	Usage

	id shardmap.ShardID
	// aliases are all that a request may call it.
	aliases []string
}

// NeededBytes is the free disk that the shard needs. Deleting and merging both
// write a partition anew, and keep the old parts for some minutes.
func (s ShardPlan) NeededBytes() uint64 {
	if s.RowsOut > 0 {
		return 2 * s.LargestPartitionBytes
	}
	return s.BytesIn + s.BytesIn/2
}

// CheckDisk fails if a shard has too little free disk for the move.
func (p Plan) CheckDisk() error {
	var errs []error
	for _, s := range p.Shards {
		if s.NeededBytes() > s.FreeBytes {
			errs = append(errs, fmt.Errorf("%s needs %s of free disk for this move, and has %s: make room, or pass --skip-disk-check",
				s.Addr, humanize.Bytes(s.NeededBytes()), humanize.Bytes(s.FreeBytes)))
		}
	}
	return errors.Join(errs...)
}

// weights decides which shards are to hold slots.
func (r Request) weights(shards []ShardPlan) (shardmap.Weights, error) {
	named := map[shardmap.ShardID]bool{}
	for _, name := range r.Shards {
		i := slices.IndexFunc(shards, func(s ShardPlan) bool { return slices.Contains(s.aliases, name) })
		switch {
		case i < 0:
			return nil, fmt.Errorf("the cluster has no shard %q: give a number, an address or an id from 'saltline shards list'", name)
		case r.Kind == Add && shards[i].Weight == 0:
			return nil, fmt.Errorf("%s has a weight of 0 in remote_servers, so it can get no slots", shards[i].Addr)
		}
		named[shards[i].id] = true
	}
	weights := shardmap.Weights{}
	for _, s := range shards {
		joins := r.Kind == Add && (named[s.id] || len(named) == 0)
		leaves := r.Kind == Drain && named[s.id]
		if (s.SlotsBefore > 0 || joins) && !leaves && s.Weight > 0 {
			weights[s.id] = s.Weight
		}
	}
	if len(weights) == 0 {
		return nil, errors.New("no shard would be left to hold the slots: add one first")
	}
	return weights, nil
}

// Plan says what a request would move. It changes nothing.
func (m *Mover) Plan(ctx context.Context, request Request) (Plan, error) {
	survey, err := m.survey(ctx)
	if err != nil {
		return Plan{}, err
	}
	last, err := lastEntry(ctx, m.Cluster.Database, survey.Reached)
	if err != nil {
		return Plan{}, err
	}
	if last.isUnfinished() {
		return Plan{}, errUnfinished(last)
	}
	if survey.Map.Version+2 > uint16(consumers.MaxEpoch) {
		return Plan{}, fmt.Errorf("the shard map is at version %d, and a batch id can tell none above %d", survey.Map.Version, consumers.MaxEpoch)
	}
	var plan Plan
	for i, member := range survey.Members {
		s := ShardPlan{Addr: member.Addr, Weight: member.Weight, id: member.ID(), aliases: []string{strconv.Itoa(i + 1), member.ID().String()}}
		if survey.Errors[i] != nil {
			s.id = shardmap.ShardID(i + 1) // Stands in for the id that a new server has yet to draw.
		}
		for _, replica := range member.Replicas {
			s.aliases = append(s.aliases, replica.Addr)
		}
		if s.Usage, err = measure(ctx, m.Cluster.Database, member.Shard); err != nil {
			return Plan{}, err
		}
		s.SlotsBefore = len(survey.Map.SlotsOf(s.id))
		plan.Shards, plan.AllRows = append(plan.Shards, s), plan.AllRows+s.Rows
	}
	weights, err := request.weights(plan.Shards)
	if err != nil {
		return Plan{}, err
	}
	if left, err := schema.Unconverted(ctx, m.Cluster, survey.Members); err != nil || left > 0 {
		return plan, cmp.Or(err, errors.New("ingest has yet to convert the rows of the release before: wait until 'saltline status' shows none left"))
	}
	plan.moving = survey.Map.Rebalance(weights)
	return plan, plan.count(ctx, m.Cluster.Database, survey.Members)
}

// count fills in how much moves.
func (p *Plan) count(ctx context.Context, database string, members []cluster.Member) error {
	place, after := map[shardmap.ShardID]int{}, p.moving.Switched()
	for i, s := range p.Shards {
		place[s.id], p.Shards[i].SlotsAfter = i, len(after.SlotsOf(s.id))
	}
	for _, transfer := range p.moving.Transfers() {
		source, from, to := members[place[transfer.From]], &p.Shards[place[transfer.From]], &p.Shards[place[transfer.To]]
		var rows uint64
		query := fmt.Sprintf("SELECT count() FROM %s.%s WHERE %s", database, schema.ReadingsTable, schema.SlotIn(transfer.Slots))
		if err := source.Conn.QueryRow(ctx, query).Scan(&rows); err != nil {
			return source.WrapError(err)
		}
		from.RowsOut += rows
		to.RowsIn += rows
		to.BytesIn += uint64(float64(rows) / float64(max(from.Rows, rows, 1)) * float64(from.Bytes))
		p.Slots, p.Rows = p.Slots+len(transfer.Slots), p.Rows+rows
	}
	p.AllRows = max(p.AllRows, p.Rows) // Rows came in since they were measured.
	return nil
}
