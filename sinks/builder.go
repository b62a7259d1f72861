package sinks

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/deletion"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

const (
	maxSegments = 16
	// splitValues is the fewest values for which a piece is worth an insert, and a server core, of its own.
	splitValues = 1_000_000
	// maxBatchBytes keeps a block well under the gigabyte that a server takes in one compressed frame.
	maxBatchBytes = 1 << 30
	// maxBuilderAge keeps the terms' idea of now close to the truth while a write is held up.
	maxBuilderAge = time.Minute
)

// builder is a batch that is still being decoded.
type builder struct {
	sink      *ClickHouse
	terms     terms
	deletions *deletion.Filter
	begun     time.Time
	// isNext is set for the batch that a session stores next.
	isNext bool
	// segmentOf deals the partitions out in turn, as a member may hold every second one.
	segmentOf map[int32]*segment
	*workspace
}

// workspace is the memory that a batch needs until it is sealed.
type workspace struct {
	segments []*segment
	sorted   []entry
}

func (s *ClickHouse) newBuilder(t terms, deletions *deletion.Filter) *builder {
	b := &builder{sink: s, terms: t, deletions: deletions, begun: time.Now(), segmentOf: map[int32]*segment{}, workspace: s.workspaces.take()}
	for len(b.segments) < s.cores {
		b.segments = append(b.segments, new(segment))
	}
	for _, next := range b.segments {
		next.reset(t, deletions)
	}
	return b
}

// Add decodes in the background. A partition stays with one segment, which keeps its devices in order of arrival.
func (b *builder) Add(records []*kgo.Record) {
	if len(records) == 0 {
		return
	}
	s := b.segmentOf[records[0].Partition]
	if s == nil {
		s = b.segments[len(b.segmentOf)%len(b.segments)]
		b.segmentOf[records[0].Partition] = s
	}
	s.decoding.Wait()
	s.decoding.Go(func() { s.add(records) })
}

func (b *builder) Full() bool {
	var size, blockSize int64
	for _, s := range b.segments {
		size, blockSize = size+s.size.Load(), blockSize+s.blockSize.Load()
	}
	if layout := b.sink.latest.Load(); layout != nil && slices.ContainsFunc(layout.Shards, (*cluster.Shard).Compresses) {
		size += 2 * blockSize
	}
	return size >= min(b.sink.options.Memory/batchShare, maxBatchBytes) || time.Since(b.begun) > maxBuilderAge
}

func (b *builder) Discard() {
	if b.workspace == nil {
		return
	}
	for _, s := range b.segments {
		s.decoding.Wait()
		s.trim()
	}
	b.sink.workspaces.give(b.workspace)
	b.workspace = nil
}

func (b *builder) Seal(ctx context.Context, id consumers.BatchID) (consumers.Batch, error) {
	defer b.Discard()
	layout, err := b.sink.layoutOf(ctx, id)
	if err != nil {
		return nil, err
	}
	sealed, f := b.sort(id, layout)
	// The other members must be able to know that a device roams before any of its rows can race with theirs.
	if f.shards, err = b.sink.pollAll(ctx, f.shards, noticeAge); err != nil {
		return nil, err
	}
	unnoted, _ := b.sink.notices.markRoaming(id, f.facts)
	if f.shards, err = b.sink.noteRoaming(ctx, f.shards, id, unnoted); err != nil {
		return nil, err
	}
	if f.rows.assignSequences(); b.isNext {
		sealed.pendingWrite = &pendingWrite{done: make(chan struct{})}
		err = f.foldNext(ctx, sealed.pendingWrite, b.deletions.Generation())
	} else {
		err = f.foldRebuilt(ctx, func([]entry) bool { return true })
	}
	if err != nil {
		return nil, err
	}
	b.encode(sealed, f, b.cut(f.rows.entries, layout))
	return sealed, nil
}

// sort ends the decoding. It returns a batch that has no pieces yet, and its readings.
func (b *builder) sort(id consumers.BatchID, layout cluster.Layout) (*batch, *folding) {
	sealed := &batch{sink: b.sink, id: id, layout: layout, deletions: b.deletions}
	for _, s := range b.segments {
		s.decoding.Wait()
		sealed.counts.values += s.counts.values
		sealed.counts.skippedValues += s.counts.skippedValues
		sealed.counts.emptyRecords += s.counts.emptyRecords
	}
	if b.terms.splits == 0 {
		// The cores of this machine stand in for those of the server, which are rarely fewer.
		b.terms.splits = max(min(sealed.counts.values/splitValues, b.sink.cores/2)/len(layout.Map.Shards()), 1)
	}
	sealed.terms = b.terms
	rows := b.sortByDevice()
	sealed.salted = rows.assignSlots(id, b.sink.placement())
	return sealed, b.sink.newFolding(id, layout, rows)
}

// encode gives the batch pieces for those readings of the cuts that are not folded, and for all dead letters.
func (b *builder) encode(sealed *batch, f *folding, cuts []*pieceEntries) {
	sealed.lookup, sealed.unsettled, sealed.folds = f.lookup, f.unsettled, f.tally()
	cuts = slices.DeleteFunc(cuts, func(cut *pieceEntries) bool {
		var hasSlot [shardmap.Slots]bool
		cut.places = slices.DeleteFunc(cut.places, func(place uint32) bool {
			e := &f.rows.entries[place]
			if !hasSlot[e.slot] {
				hasSlot[e.slot], cut.slots = true, append(cut.slots, e.slot)
			}
			return e.folded
		})
		return len(cut.places) == 0
	})
	sealed.memory = b.sink.takeColumns()
	sealed.pieces = f.rows.encode(cuts, sealed.id, sealed.memory)
	var dead []deadLetter
	for _, s := range b.segments {
		dead = append(dead, s.dead...)
	}
	if sealed.dead = len(dead); len(dead) > 0 {
		sealed.firstReason = dead[0].reason
		for _, shard := range holders(sealed.layout, shardmap.DeadLetterSlot) {
			if shard != 0 {
				sealed.pieces = append(sealed.pieces, deadLetterPiece(shard, sealed.id, dead))
			}
		}
	}
}

// holders are a slot's owner and, while it moves, its target or else 0.
func holders(layout cluster.Layout, slot shardmap.Slot) [2]shardmap.ShardID {
	return [2]shardmap.ShardID{layout.Owners[slot], layout.Targets[slot]}
}

// pieceKey tells a batch's pieces apart.
type pieceKey struct {
	shard     shardmap.ShardID
	partition int32
	split     uint16
}

// pieceEntries are the readings of one piece, as places in the sorted entries.
type pieceEntries struct {
	pieceKey
	places []uint32
	slots  []uint16
}

// cut shares the entries out among pieces, and keeps their order within each.
func (b *builder) cut(entries []entry, layout cluster.Layout) []*pieceEntries {
	var (
		pieces []*pieceEntries
		byKey  = map[pieceKey]*pieceEntries{}
		last   = &pieceEntries{}
	)
	for place := range entries {
		e := &entries[place]
		key := pieceKey{partition: b.sink.partitioning.Partition(e.nanos), split: e.slot % uint16(b.terms.splits)}
		for _, key.shard = range holders(layout, shardmap.Slot(e.slot)) {
			if key.shard == 0 {
				continue
			}
			if key != last.pieceKey {
				if last = byKey[key]; last == nil {
					last = &pieceEntries{pieceKey: key}
					byKey[key], pieces = last, append(pieces, last)
				}
			}
			last.places = append(last.places, uint32(place))
		}
	}
	// Newest first, so that live readings do not wait behind a backfill.
	slices.SortStableFunc(pieces, func(a, b *pieceEntries) int { return cmp.Compare(b.partition, a.partition) })
	return pieces
}
