package sinks

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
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
	sink  *ClickHouse
	terms terms
	begun time.Time
	// segmentOf deals the partitions out in turn, as a member may hold every second one.
	segmentOf map[int32]*segment
	*workspace
}

// workspace is the memory that a batch needs until it is sealed.
type workspace struct {
	segments []*segment
	sorted   []entry
}

func (s *ClickHouse) newBuilder(t terms) *builder {
	b := &builder{sink: s, terms: t, begun: time.Now(), segmentOf: map[int32]*segment{}, workspace: s.workspaces.take()}
	for len(b.segments) < s.cores {
		b.segments = append(b.segments, new(segment))
	}
	for _, next := range b.segments {
		next.reset(t)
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
	return b.seal(id, layout, func(_ *sortedRows, cuts []*pieceEntries) []*pieceEntries { return cuts }), nil
}

// seal makes pieces of the readings that keep returns, and of all dead letters.
func (b *builder) seal(id consumers.BatchID, layout cluster.Layout, keep func(*sortedRows, []*pieceEntries) []*pieceEntries) *batch {
	sealed := &batch{sink: b.sink, id: id, layout: layout}
	var dead []deadLetter
	for _, s := range b.segments {
		s.decoding.Wait()
		dead = append(dead, s.dead...)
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
	sealed.salted = rows.assignSlots(id)
	cuts := keep(rows, b.cut(rows.entries, layout))
	sealed.memory = b.sink.takeColumns()
	sealed.pieces = rows.encode(cuts, id, sealed.memory)
	if sealed.dead = len(dead); len(dead) > 0 {
		sealed.firstReason = dead[0].reason
		for _, shard := range holders(layout, shardmap.DeadLetterSlot) {
			if shard != 0 {
				sealed.pieces = append(sealed.pieces, deadLetterPiece(shard, id, dead))
			}
		}
	}
	return sealed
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
