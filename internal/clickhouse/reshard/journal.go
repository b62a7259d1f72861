// Package reshard moves slots between ClickHouse shards while ingest and queries go on.
//
// A move takes the steps of [Step] in order. Each may be repeated, and a journal
// on every shard says which is next, so any process can finish what another began.
package reshard

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// Step is how far a move has come.
type Step string

// The steps of a move.
const (
	// Prepare removes whatever the targets hold of the slots.
	Prepare Step = "prepare"
	// Announce has ingest write the slots to both shards, and waits until every partition does.
	Announce Step = "announce"
	// Copy brings the older rows to the targets.
	Copy Step = "copy"
	// Switch has the views read from the targets. From here on there is no way back.
	Switch Step = "switch"
	// Settle ends the double writes, and waits until none can still land.
	Settle Step = "settle"
	// Delete removes the rows that a shard holds and does not own.
	Delete Step = "delete"
	Done   Step = "done"
)

// Move is the state of one move.
type Move struct {
	// Version is that of the shard map that begins the double writes. The next one ends them.
	Version uint16  `json:"version"`
	Request Request `json:"request"`
	Slots   int     `json:"slots"`
	Step    Step    `json:"step"`
	// Cancelled moves skip to Settle, and leave the slots where they were.
	Cancelled  bool   `json:"cancelled"`
	RowsCopied uint64 `json:"rows_copied"`
	RowsToCopy uint64 `json:"rows_to_copy"`
	// Note says what the step is doing or waiting for.
	Note    string    `json:"note"`
	Started time.Time `json:"started"`
	Updated time.Time `json:"updated"`
}

// CanCancel reports whether the move has yet to switch.
func (m *Move) CanCancel() bool { return m.Step == Prepare || m.Step == Announce || m.Step == Copy }

// Advice says how to end a move that nothing is working on.
func (m *Move) Advice() string {
	if m.CanCancel() {
		return "Finish it with 'saltline shards resume', or undo it with 'saltline shards cancel'."
	}
	return "Finish it with 'saltline shards resume'."
}

const entryFormat = 1

// entry is a line of the journal.
type entry struct {
	Format   int    `json:"format"`
	Sequence uint64 `json:"sequence"`
	Move
	Targets [shardmap.Slots]shardmap.ShardID `json:"targets"`
}

func (e *entry) isUnfinished() bool { return e != nil && e.Step != Done }

func parseEntry(text string) (*entry, error) {
	var e entry
	err := json.Unmarshal([]byte(text), &e)
	if e.Format > entryFormat {
		return nil, fmt.Errorf("the journal of moves has format %d, and this release reads up to %d: upgrade this program", e.Format, entryFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal of moves: %w", err)
	}
	return &e, nil
}

// lastEntry returns the newest entry on any of the shards, or nil if there has been no move.
func lastEntry(ctx context.Context, database string, shards []*cluster.Shard) (last *entry, err error) {
	for _, shard := range shards {
		server, err := shard.Synced(ctx, "shard_moves")
		if err != nil {
			return nil, err
		}
		texts, err := server.Strings(ctx, "SELECT entry FROM "+database+".shard_moves ORDER BY sequence DESC LIMIT 1")
		if err != nil {
			return nil, err
		}
		for _, text := range texts {
			e, err := parseEntry(text)
			if err != nil {
				return nil, server.WrapError(err)
			}
			if last == nil || e.Sequence > last.Sequence {
				last = e
			}
		}
	}
	return last, nil
}

// record writes the entry to every member. A step begins only once all have it.
func (e *entry) record(ctx context.Context, database string, members []cluster.Member) error {
	e.Format, e.Updated = entryFormat, time.Now().UTC()
	e.Sequence++
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	for _, member := range members {
		if err := member.Write(ctx, "INSERT INTO "+database+".shard_moves VALUES (?, ?, ?)", e.Version, e.Sequence, string(text)); err != nil {
			return err
		}
	}
	return nil
}
