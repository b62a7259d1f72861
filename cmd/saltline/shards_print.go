package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

func count(n uint64) string { return humanize.Comma(int64(n)) }

func percent(part, whole uint64) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

// printShards writes the status as a table, followed by what needs attention.
func printShards(w io.Writer, s reshard.Status) error {
	table := cli.NewTable("#", "SHARD", "ID", "REPLICAS", "WEIGHT", "SLOTS", "ROWS", "SIZE", "FREE", "ROWS/S", "STATE")
	var notes []string
	for i, shard := range s.Shards {
		row := []string{strconv.Itoa(i + 1), shard.Addr, cmp.Or(shard.ID, "-"), strconv.Itoa(shard.Replicas), strconv.Itoa(shard.Weight)}
		if shard.Error != "" {
			table.Row(append(row, "-", "-", "-", "-", "-", "down")...)
			notes = append(notes, shard.Error)
			continue
		}
		table.Row(append(row, strconv.Itoa(shard.Slots), count(shard.Rows), humanize.Bytes(shard.Bytes), humanize.Bytes(shard.FreeBytes),
			count(uint64(shard.RowsPerSecond)), shardState(shard))...)
	}
	if err := table.Print(w); err != nil {
		return err
	}
	if s.Move != nil && s.Move.Step != reshard.Done {
		notes = append(notes, fmt.Sprintf("Move %q: %s", s.Move.Request, describeMove(*s.Move)))
		if !s.MoveRunning {
			notes = append(notes, "Nothing is working on it. "+s.Move.Advice())
		}
	} else if slices.ContainsFunc(s.Shards, func(shard reshard.ShardStatus) bool { return shard.Slots == 0 && shard.Weight > 0 && shard.Error == "" }) {
		notes = append(notes, "A shard with no slots stores nothing. 'saltline shards add' gives it its share.")
	}
	for _, note := range notes {
		fmt.Fprintf(w, "\n%s\n", cli.Safe(note))
	}
	return nil
}

func shardState(s reshard.ShardStatus) string {
	switch {
	case s.Incoming > 0:
		return "taking " + english.Plural(s.Incoming, "slot", "")
	case s.Outgoing > 0:
		return "giving " + english.Plural(s.Outgoing, "slot", "")
	case s.ID == "":
		return "new"
	case s.Slots == 0:
		return "unused"
	default:
		return "ok"
	}
}

func describeMove(m reshard.Move) string {
	if m.Step == reshard.Copy && m.RowsCopied > 0 {
		return fmt.Sprintf("%-8s  %s of %s rows: %s", m.Step, percent(m.RowsCopied, m.RowsToCopy), count(m.RowsToCopy), m.Note)
	}
	return fmt.Sprintf("%-8s  %s", m.Step, m.Note)
}

// moveProgress tells an operator how a move goes.
type moveProgress struct {
	out     io.Writer
	last    reshard.Move
	printed time.Time
}

// Planned prints a plan.
func (p *moveProgress) Planned(plan reshard.Plan) {
	if plan.Slots == 0 {
		fmt.Fprintln(p.out, "Nothing to move: the slots are already divided by weight. A new server must be listed in remote_servers first.")
		return
	}
	table := cli.NewTable("#", "SHARD", "WEIGHT", "SLOTS NOW", "AFTER", "ROWS OUT", "ROWS IN", "DISK NEEDED", "FREE")
	for i, s := range plan.Shards {
		table.Row(strconv.Itoa(i+1), s.Addr, strconv.Itoa(s.Weight), strconv.Itoa(s.SlotsBefore), strconv.Itoa(s.SlotsAfter),
			count(s.RowsOut), count(s.RowsIn), humanize.Bytes(s.NeededBytes()), humanize.Bytes(s.FreeBytes))
	}
	_ = table.Print(p.out) // A move does not depend on anyone watching.
	fmt.Fprintf(p.out, "\nTo move: %d of %d slots, with %s of %s rows (%s).\n",
		plan.Slots, shardmap.Slots, count(plan.Rows), count(plan.AllRows), percent(plan.Rows, plan.AllRows))
}

// Report prints a line for a move's new state, unless it is routine and the last line is fresh.
func (p *moveProgress) Report(move reshard.Move) {
	routine := strings.HasPrefix(move.Note, "copied ")
	repeats := move.Step == p.last.Step && move.Note == p.last.Note
	if p.last = move; repeats || routine && time.Since(p.printed) < time.Second {
		return
	}
	p.printed = time.Now()
	switch {
	case move.Step != reshard.Done || move.Note != "":
		fmt.Fprintf(p.out, "%s  %s\n", p.printed.Format(time.TimeOnly), cli.Safe(describeMove(move)))
	case move.Cancelled:
		fmt.Fprintln(p.out, "Cancelled. Every slot is where it was, and the copies are deleted.")
	case move.Request.Kind == reshard.Drain:
		fmt.Fprintf(p.out, "Moved %d slots. Before you stop a drained server, take it out of remote_servers everywhere, and out of clickhouse.dsn.\n", move.Slots)
	default:
		fmt.Fprintf(p.out, "Moved %d slots.\n", move.Slots)
	}
}

// Stopped says what to do about a move that has begun and has not ended.
func (p *moveProgress) Stopped() {
	if p.last.Step != "" && p.last.Step != reshard.Done {
		fmt.Fprintln(p.out, "The move is not finished. Ingest and queries are not affected.", p.last.Advice())
	}
}
