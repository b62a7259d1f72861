package sinks

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/saltline/saltline/consumers"
)

const (
	// stretchRows is about how many rows of a block one core encodes at a time.
	stretchRows = 1 << 16
	// warmReadings is as many as stay in a core's own cache.
	warmReadings = 256
)

// block is the columns of a piece of readings, in the table's order of device,
// metric and time, which saves the server its sort.
type block struct {
	*pieceEntries
	device, metric, tag, text wordColumn

	nanos  []proto.DateTime64
	values proto.ColFloat64
	nulls  proto.ColUInt8
	slots  proto.ColUInt16
}

// stretch is some whole devices of a block.
type stretch struct {
	block    *block
	places   []uint32
	firstRow uint32
}

// encodeAll makes the pieces' blocks, on up to the given number of cores.
func (rows *sortedRows) encodeAll(cuts []*pieceEntries, id consumers.BatchID, memory *blockMemory, cores int) []piece {
	var (
		blocks    = make([]block, len(cuts))
		stretches []stretch
	)
	for i, cut := range cuts {
		stretches = append(stretches, rows.layOut(&blocks[i], cut, memory)...)
	}
	share(len(stretches), cores, func() func(int) {
		e := &encoder{sortedRows: rows, nextRow: make([]uint32, rows.metrics.count())}
		return func(i int) { e.encode(stretches[i]) }
	})
	pieces := make([]piece, len(cuts))
	share(len(pieces), cores, func() func(int) {
		var words wordPicker
		return func(i int) { pieces[i] = rows.finish(&blocks[i], id, &words) }
	})
	return pieces
}

// share has up to cores workers do the tasks from 0 up to count.
func share(count, cores int, newWorker func() func(task int)) {
	var (
		taken   atomic.Int64
		working sync.WaitGroup
	)
	for range min(cores, count) {
		working.Go(func() {
			do := newWorker()
			for i := int(taken.Add(1)) - 1; i < count; i = int(taken.Add(1)) - 1 {
				do(i)
			}
		})
	}
	working.Wait()
}

// layOut gives b its columns, and cuts the work of filling them into stretches.
func (rows *sortedRows) layOut(b *block, cut *pieceEntries, memory *blockMemory) (stretches []stretch) {
	var row, firstRow, device uint32
	first := 0
	for i, place := range cut.places {
		e := &rows.entries[place]
		if e.device != device && row-firstRow >= stretchRows {
			stretches = append(stretches, stretch{b, cut.places[first:i], firstRow})
			first, firstRow = i, row
		}
		row, device = row+e.endCell-e.firstCell, e.device
	}
	count := int(row)
	*b = block{
		pieceEntries: cut,
		device:       newWordColumn(&rows.devices.wordList, count, memory),
		metric:       newWordColumn(&rows.metrics.wordList, count, memory),
		tag:          newWordColumn(&rows.tags.wordList, count, memory),
		text:         newWordColumn(&rows.texts.wordList, count, memory),
		nanos:        memory.times.cut(count),
		values:       memory.numbers.cut(count),
		nulls:        memory.uint8s.cut(count),
		slots:        memory.uint16s.cut(count),
	}
	return append(stretches, stretch{b, cut.places[first:], firstRow})
}

func (rows *sortedRows) finish(b *block, id consumers.BatchID, words *wordPicker) piece {
	first := &rows.entries[b.places[0]]
	firstMetric := rows.segments[first.segment].metrics.word(rows.segments[first.segment].cells[first.firstCell].metric)
	input := proto.Input{
		{Name: "device", Data: b.device.finish(words)},
		{Name: "metric", Data: b.metric.finish(words)},
		{Name: "ts", Data: (&proto.ColDateTime64{Data: b.nanos}).WithPrecision(proto.PrecisionNano).WithLocation(time.UTC)},
		{Name: "value", Data: &proto.ColNullable[float64]{Nulls: b.nulls, Values: new(b.values)}},
		{Name: "text", Data: b.text.finish(words)},
		{Name: "tags", Data: b.tag.finish(words)},
		{Name: "slot", Data: b.slots},
		{Name: "batch", Data: constantColumn{uint64(id), len(b.nanos)}},
	}
	return piece{
		shard: b.shard, table: "readings_local", name: fmt.Sprintf("%d.%d", b.partition, b.way), rows: len(b.nanos),
		columns: func(consumers.Topic) proto.Input { return input }, partition: b.partition, slots: b.slots,
		probe: probe{
			// Hex keeps a name's bytes clear of any quoting.
			"device = unhex(?) AND metric = unhex(?) AND ts = fromUnixTimestamp64Nano(toInt64(?), 'UTC') AND slot = ? AND batch = ?",
			[]any{fmt.Sprintf("%x", rows.devices.word(first.device)), fmt.Sprintf("%x", firstMetric), first.nanos, first.slot, uint64(id)},
		},
	}
}

// encoder fills stretches, one after another.
type encoder struct {
	*sortedRows
	// nextRow is, by metric, first how many rows the current device has and then where its next one goes.
	nextRow []uint32
	present []uint32 // The current device's metrics.
	touched uint32   // Keeps the compiler from dropping the loads of warm.
}

func (e *encoder) encode(s stretch) {
	row := s.firstRow
	for rest, cold := s.places, s.places; len(rest) > 0; {
		if len(rest) <= len(cold) {
			cold = rest[min(len(rest), warmReadings):]
			e.warm(rest[:len(rest)-len(cold)])
		}
		end := 1
		for end < len(rest) && e.entries[rest[end]].device == e.entries[rest[0]].device {
			end++
		}
		row, rest = e.encodeDevice(s.block, rest[:end], row), rest[end:]
	}
}

// warm brings readings' cells, which lie in order of arrival, into the cache. In
// a loop this short the misses overlap, where the encoding would wait for each.
func (e *encoder) warm(places []uint32) {
	for _, place := range places {
		reading := &e.entries[place]
		cells := e.segments[reading.segment].cells
		e.touched += cells[reading.firstCell].metric + cells[reading.endCell-1].metric
	}
}

// encodeDevice writes one device's readings from the given row on, and returns the row after them.
func (e *encoder) encodeDevice(b *block, places []uint32, row uint32) uint32 {
	nextRow, present := e.nextRow, e.present[:0]
	for _, place := range places {
		reading := &e.entries[place]
		ranks := e.metrics.ranks[reading.segment]
		for _, c := range e.segments[reading.segment].cells[reading.firstCell:reading.endCell] {
			metric := ranks[c.metric]
			if nextRow[metric] == 0 {
				present = append(present, metric)
			}
			nextRow[metric]++
		}
	}
	slices.Sort(present)
	firstRow := row
	for _, metric := range present {
		end := row + nextRow[metric]
		b.metric.fill(row, end, metric)
		nextRow[metric], row = row, end
	}
	b.device.fill(firstRow, row, e.entries[places[0]].device)

	for _, place := range places {
		reading := e.entries[place]
		ranks := e.metrics.ranks[reading.segment]
		for _, c := range e.segments[reading.segment].cells[reading.firstCell:reading.endCell] {
			next := &nextRow[ranks[c.metric]]
			at := *next
			*next++
			b.nanos[at], b.slots[at] = proto.DateTime64(reading.nanos), reading.slot
			if math.IsNaN(c.number) {
				b.nulls[at] = 1
			} else {
				b.values[at] = c.number
			}
			if reading.tags != 0 {
				b.tag.fill(at, at+1, reading.tags)
			}
			if c.text != 0 {
				b.text.fill(at, at+1, e.texts.ranks[reading.segment][c.text])
			}
		}
	}
	for _, metric := range present {
		nextRow[metric] = 0
	}
	e.present = present
	return row
}
