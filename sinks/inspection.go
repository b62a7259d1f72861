package sinks

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// inspection is what the shards held of some batches.
//
// It goes by today's map and not by the one that a batch was written under, as
// its rows may have moved since. A batch's rows of one slot and table partition
// were part of one piece and have always moved together, so under any map they
// are on a shard wholly or not at all.
type inspection struct {
	sink   *ClickHouse
	layout cluster.Layout
	// firstKept is the first table partition that retention has not dropped.
	firstKept int32
	// tallies count only the rows that their shard owns, as the views do.
	tallies map[consumers.BatchID]consumers.Tally
	slots   map[holding]heldSlots
}

// heldSlots are in order, each with the checksum of its rows.
type heldSlots struct {
	slots     []uint16
	checksums []uint64
}

func (h heldSlots) checksum(slot uint16) (checksum uint64, held bool) {
	i, held := slices.BinarySearch(h.slots, slot)
	if held {
		checksum = h.checksums[i]
	}
	return checksum, held
}

// holding is one batch's rows in one table partition of one shard.
type holding struct {
	batch     consumers.BatchID
	shard     shardmap.ShardID
	partition int32
}

// Inspect scans each shard once for all the batches.
func (s *ClickHouse) Inspect(ctx context.Context, batches []consumers.BatchID) (consumers.Inspection, error) {
	layout, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := s.pollAll(ctx, layout.Shards, 0); err != nil {
		return nil, err
	}
	i := &inspection{sink: s, layout: layout, firstKept: math.MinInt32, tallies: map[consumers.BatchID]consumers.Tally{}, slots: map[holding]heldSlots{}}
	if keep := layout.Retention.Keep; keep > 0 {
		i.firstKept = s.partitioning.Partition(time.Now().Add(-keep).UnixNano())
	}
	for _, shard := range layout.Shards {
		if err := i.scan(ctx, shard, schema.ReadingsTable, rowHashSQL, batches); err != nil {
			return nil, err
		}
		if err := i.scan(ctx, shard, schema.DeadLettersTable, letterHashSQL, batches); err != nil {
			return nil, err
		}
	}
	return i, nil
}

func (i *inspection) scan(ctx context.Context, shard *cluster.Shard, table, hash string, batches []consumers.BatchID) error {
	var owned []shardmap.Slot
	for slot, owner := range i.layout.Owners {
		if owner == shard.ID() {
			owned = append(owned, shardmap.Slot(slot))
		}
	}
	var groups []struct {
		Batch     uint64   `ch:"batch"`
		Partition int32    `ch:"table_partition"`
		Slots     []uint16 `ch:"slots"`
		Checksums []uint64 `ch:"checksums"`
		Count     uint64   `ch:"owned"`
		Checksum  uint64   `ch:"checksum"`
	}
	source, partition := i.sink.rowsOf(table)
	query := fmt.Sprintf(`SELECT batch, table_partition, arraySort(groupArray(slot)) AS slots, arraySort((sum, slot) -> slot, groupArray(hashes), groupArray(slot)) AS checksums,
			sumIf(held, %[4]s) AS owned, sumIf(hashes, %[4]s) AS checksum
		FROM (SELECT batch, %[2]s AS table_partition, slot, count() AS held, sum(%[3]s) AS hashes
			FROM %[1]s WHERE batch IN ? AND table_partition >= ? GROUP BY batch, table_partition, slot)
		GROUP BY batch, table_partition`, source, partition, hash, schema.SlotIn(owned))
	if err := selectFrom(ctx, shard, table, &groups, query, numbers(batches), i.firstKept); err != nil {
		return err
	}
	for _, group := range groups {
		id := consumers.BatchID(group.Batch)
		tally := i.tallies[id]
		if tally.Checksum += group.Checksum; group.Partition == deadPartition {
			tally.DeadLetters += int64(group.Count)
		} else {
			tally.Rows += int64(group.Count)
		}
		i.tallies[id], i.slots[holding{id, shard.ID(), group.Partition}] = tally, heldSlots{group.Slots, group.Checksums}
	}
	return nil
}

func (i *inspection) Compare(entry consumers.Entry) (consumers.Comparison, error) {
	earlier, err := parseTerms(entry.Terms)
	if err != nil {
		return nil, fmt.Errorf("batch %s: %w", entry.Batch, err)
	}
	return &comparison{builder: i.sink.newBuilder(earlier, i.sink.notices.filterFor(entry.Topic)), inspection: i, entry: entry}, nil
}

// comparison builds a batch again, with pieces that hold only what is absent.
type comparison struct {
	*builder
	inspection *inspection
	entry      consumers.Entry

	want consumers.Tally
	// absent counts the rows and dead letters that their owners lack.
	absent int
	// moving is set if something is absent from a slot that is on its way to another shard.
	moving bool
}

func (c *comparison) End(ctx context.Context) (consumers.Difference, error) {
	defer c.Discard()
	id := c.entry.Batch
	lacking, f := c.sort(id, c.inspection.layout)
	c.sink.notices.markRoaming(id, f.facts)
	f.rows.assignSequences()
	f.view = expectsAll
	// Where the rows differ from the records, those that are not there may have been resends.
	differing := c.differingSlots(f.rows)
	err := f.foldRebuilt(ctx, func(run []entry) bool {
		return slices.ContainsFunc(run, func(e entry) bool { return differing[c.slotOf(&e)] })
	})
	if err != nil {
		return consumers.Difference{}, err
	}
	// A shard from a backup may have lost the listing of a value that a row on another shard replaces.
	for i := range f.rows.entries {
		if e := &f.rows.entries[i]; f.facts[e.device].roams && e.mayResend() && !differing[c.slotOf(e)] && len(lacking.layout.Shards) > 1 {
			f.unsettled = append(f.unsettled, f.rows.probe(e))
		}
	}
	c.encode(lacking, f, c.keepAbsent(f.rows, c.cut(f.rows.entries, c.inspection.layout)))
	for _, s := range c.segments {
		for _, letter := range s.dead {
			c.want.DeadLetters++
			c.want.Checksum += letterHash(letter)
		}
	}
	lacking.dead = 0 // They were reported when they were first stored.
	lacking.pieces = slices.DeleteFunc(lacking.pieces, func(p piece) bool {
		return p.table == schema.DeadLettersTable && !c.lacks(p.shard, deadPartition, shardmap.DeadLetterSlot, p.rows)
	})
	return consumers.Difference{Want: c.want, Have: c.inspection.tallies[id], Restore: func(ctx context.Context, asOf time.Time) (int, error) {
		return c.absent, c.restore(ctx, lacking, asOf)
	}}, nil
}

func (c *comparison) slotOf(e *entry) slotOfPartition {
	return slotOfPartition{c.sink.partitioning.Partition(e.nanos), e.slot}
}

// differingSlots says where the rows on some shard are not those that the records give if none is folded.
func (c *comparison) differingSlots(rows *sortedRows) map[slotOfPartition]bool {
	hasher, checksums := rowHasher{rows: rows}, map[slotOfPartition]uint64{}
	for i := range rows.entries {
		sum, _ := hasher.sum(&rows.entries[i])
		checksums[c.slotOf(&rows.entries[i])] += sum
	}
	differing := map[slotOfPartition]bool{}
	for where, want := range checksums {
		for _, shard := range holders(c.inspection.layout, shardmap.Slot(where.slot)) {
			if have, _ := c.inspection.slots[holding{c.entry.Batch, shard, where.partition}].checksum(where.slot); shard != 0 && have != want {
				differing[where] = where.partition >= c.inspection.firstKept
			}
		}
	}
	return differing
}

// keepAbsent tallies the batch's readings, and keeps those that a shard lacks.
func (c *comparison) keepAbsent(rows *sortedRows, cuts []*pieceEntries) []*pieceEntries {
	hasher := rowHasher{rows: rows}
	return slices.DeleteFunc(cuts, func(cut *pieceEntries) bool {
		if cut.partition < c.inspection.firstKept {
			return true
		}
		cut.places = slices.DeleteFunc(cut.places, func(place uint32) bool {
			e := &rows.entries[place]
			if e.folded {
				return true
			}
			sum, count := hasher.sum(e)
			if c.inspection.layout.Owners[e.slot] == cut.shard {
				c.want.Rows += int64(count)
				c.want.Checksum += sum
			}
			return !c.lacks(cut.shard, cut.partition, shardmap.Slot(e.slot), count)
		})
		return len(cut.places) == 0
	})
}

// lacks reports whether a shard is without the batch's rows of a slot, and counts them if so.
func (c *comparison) lacks(shard shardmap.ShardID, partition int32, slot shardmap.Slot, rows int) bool {
	layout, id := c.inspection.layout, c.entry.Batch
	owns := layout.Owners[slot] == shard
	// A move copies the batches of earlier maps itself.
	copied := layout.Targets[slot] != 0 && uint16(id.Epoch()) < layout.Version
	if _, held := c.inspection.slots[holding{id, shard, partition}].checksum(uint16(slot)); held || copied && !owns {
		return false
	}
	if c.moving = c.moving || copied; owns {
		c.absent += rows
	}
	return true
}

func (c *comparison) restore(ctx context.Context, lacking *batch, asOf time.Time) error {
	switch {
	case c.moving:
		return errors.New("it lacks rows in slots that are moving, whose copy may be past them: run 'saltline shards cancel' or 'saltline shards resume' first")
	case len(lacking.pieces) == 0:
		_, err := c.sink.onEach(ctx, lacking.layout.Shards, func(ctx context.Context, shard *cluster.Shard) error {
			return c.sink.noteSalted(ctx, lacking.layout.Version, shard, lacking.salted)
		})
		if err == nil {
			_, err = lacking.finish(ctx, lacking.layout.Shards)
		}
		return err
	}
	return lacking.writeAll(ctx, c.entry, asOf, (*shardWriter).repair)
}
