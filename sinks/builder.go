package sinks

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/cluster"
	"github.com/saltline/saltline/internal/shardmap"
)

const (
	maxSegments = 16
	// wayRows is the fewest rows for which a piece is worth an insert, and a server core, of its own.
	wayRows = 250_000
	// maxBuilderAge keeps the terms' idea of now close to the truth while a write is held up.
	maxBuilderAge = time.Minute
)

// builder is a batch that is still being decoded.
type builder struct {
	sink     *ClickHouse
	terms    terms
	begun    time.Time
	segments []*segment
}

func (s *ClickHouse) newBuilder(t terms) *builder {
	b := &builder{sink: s, terms: t, begun: time.Now()}
	for range s.cores {
		next := s.segments.Get().(*segment)
		next.reset(t)
		b.segments = append(b.segments, next)
	}
	return b
}

// Add decodes in the background. A partition stays with one segment, which keeps its devices in order of arrival.
func (b *builder) Add(records []*kgo.Record) {
	if len(records) == 0 {
		return
	}
	s := b.segments[int(records[0].Partition)%len(b.segments)]
	s.decoding.Wait()
	s.decoding.Go(func() { s.add(records) })
}

func (b *builder) Full() bool {
	var size int64
	for _, s := range b.segments {
		size += s.size.Load()
	}
	return size >= b.sink.options.Memory/batchShare || time.Since(b.begun) > maxBuilderAge
}

func (b *builder) Discard() {
	for _, s := range b.segments {
		s.decoding.Wait()
		b.sink.segments.Put(s)
	}
	b.segments = nil
}

func (b *builder) Seal(ctx context.Context, id consumers.BatchID) (consumers.Batch, error) {
	defer b.Discard()
	layout, err := b.sink.layoutOf(ctx, id)
	if err != nil {
		return nil, err
	}
	return b.seal(id, layout, func(_ *sortedRows, cuts []*pieceEntries) []*pieceEntries { return cuts }), nil
}

// seal makes pieces of the readings that sift keeps, and of all dead letters.
func (b *builder) seal(id consumers.BatchID, layout cluster.Layout, sift func(*sortedRows, []*pieceEntries) []*pieceEntries) *batch {
	sealed := &batch{sink: b.sink, id: id, layout: layout}
	var dead []deadLetter
	for _, s := range b.segments {
		s.decoding.Wait()
		dead = append(dead, s.dead...)
		sealed.rows += len(s.cells)
		sealed.skipped.records += s.skipped.records
		sealed.skipped.values += s.skipped.values
	}
	if b.terms.ways == 0 {
		// The cores of this machine stand in for those of the server, which are rarely fewer.
		b.terms.ways = max(min(sealed.rows/wayRows, b.sink.cores/2)/len(layout.Shards), 1)
	}
	sealed.terms = b.terms

	rows := sortByDevice(b.segments)
	sealed.salted = rows.assignSlots(id)
	sealed.pieces = rows.encodeAll(sift(rows, b.cut(rows.entries, layout)), id, b.sink.cores)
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

// pieceKey tells a batch's pieces of readings apart.
type pieceKey struct {
	shard     shardmap.ShardID
	partition int32
	way       uint16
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
		key := pieceKey{partition: b.sink.partitioning.Partition(e.nanos), way: e.slot % uint16(b.terms.ways)}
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

// sortedRows are a batch's readings in order of device and then time. Their
// device and tags are ranks. Their cells stay in the segments.
type sortedRows struct {
	entries  []entry
	segments []*segment

	devices, metrics, tags, texts ranking
}

// sortByDevice is a counting sort on the devices' ranks.
func sortByDevice(segments []*segment) *sortedRows {
	rankAll := func(pick func(*segment) *dictionary) ranking {
		dictionaries := make([]*dictionary, len(segments))
		for i, s := range segments {
			dictionaries[i] = pick(s)
		}
		return rank(dictionaries)
	}
	rows := &sortedRows{segments: segments}
	var ranking sync.WaitGroup
	ranking.Go(func() { rows.tags = rankAll(func(s *segment) *dictionary { return &s.tags }) })
	ranking.Go(func() { rows.texts = rankAll(func(s *segment) *dictionary { return &s.texts }) })
	rows.metrics = rankAll(func(s *segment) *dictionary { return &s.metrics })
	rows.devices = rankAll(func(s *segment) *dictionary { return &s.devices })
	ranking.Wait()

	next := make([]uint32, len(rows.devices.words)+1)
	for i, s := range segments {
		for j := range s.entries {
			next[rows.devices.ranks[i][s.entries[j].device]+1]++
		}
	}
	for device := 1; device < len(next); device++ {
		next[device] += next[device-1]
	}
	rows.entries = make([]entry, next[len(next)-1])
	for i, s := range segments {
		for _, e := range s.entries {
			e.device, e.tags, e.segment = rows.devices.ranks[i][e.device], rows.tags.ranks[i][e.tags], uint8(i)
			rows.entries[next[e.device]] = e
			next[e.device]++
		}
	}
	start := uint32(0)
	for _, end := range next[:len(next)-1] {
		if end-start > 1 {
			slices.SortFunc(rows.entries[start:end], func(a, b entry) int { return cmp.Compare(a.nanos, b.nanos) })
		}
		start = end
	}
	return rows
}

// assignSlots gives each reading its slot, and returns the devices that have salted readings.
func (rows *sortedRows) assignSlots(id consumers.BatchID) (salted []string) {
	var (
		device  uint32 // The empty string's rank, which no reading has.
		home    shardmap.Slot
		isNoted bool
	)
	for i := range rows.entries {
		e := &rows.entries[i]
		if e.device != device {
			device, home, isNoted = e.device, shardmap.HomeSlot(rows.devices.words[e.device]), false
		}
		e.slot = uint16(home)
		if e.salt != 0 {
			e.slot = uint16(shardmap.SaltedSlot(home, e.salt, uint64(id)))
			if !isNoted {
				salted, isNoted = append(salted, rows.devices.words[device]), true
			}
		}
	}
	return salted
}
