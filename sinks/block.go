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

// columns hold the blocks of a batch's readings, one after another. Each is in
// the table's order of device, metric and time, which saves the server its sort.
type columns struct {
	device, metric, tag, text wordColumn

	nanos  []proto.DateTime64
	values proto.ColFloat64
	nulls  proto.ColUInt8
	slots  proto.ColUInt16
}

func (c *columns) reset(words *sortedRows, rows int) {
	c.device.reset(words.devices.wordList, rows)
	c.metric.reset(words.metrics.wordList, rows)
	c.tag.reset(words.tags.wordList, rows)
	c.text.reset(words.texts.wordList, rows)
	c.nanos, c.values = refit(c.nanos, rows), refit(c.values, rows)
	c.nulls, c.slots = refit(c.nulls, rows), refit(c.slots, rows)
}

// stretch is some whole devices of a block.
type stretch struct {
	places   []uint32
	firstRow uint32
}

// encodeAll makes the pieces' blocks in out, on up to the given number of cores.
func (rows *sortedRows) encodeAll(cuts []*pieceEntries, id consumers.BatchID, out *columns, cores int) []piece {
	stretches, bounds := rows.layOut(cuts)
	out.reset(rows, int(bounds[len(cuts)]))
	share(len(stretches), cores, func() func(int) {
		e := &encoder{sortedRows: rows, out: out, nextRow: make([]uint32, rows.metrics.count())}
		return func(i int) { e.encode(stretches[i]) }
	})
	pieces := make([]piece, len(cuts))
	share(len(pieces), cores, func() func(int) {
		var picker wordPicker
		return func(i int) {
			start, end := bounds[i], bounds[i+1]
			pieces[i] = rows.piece(cuts[i], id, out.block(start, end, id, &picker), out.slots[start:end])
		}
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

// layOut cuts the work into stretches. Each piece's rows lie from its bound up to the next.
func (rows *sortedRows) layOut(cuts []*pieceEntries) (stretches []stretch, bounds []uint32) {
	var row, device uint32
	for _, cut := range cuts {
		bounds = append(bounds, row)
		first, firstRow := 0, row
		for i, place := range cut.places {
			e := &rows.entries[place]
			if e.device != device && row-firstRow >= stretchRows {
				stretches = append(stretches, stretch{cut.places[first:i], firstRow})
				first, firstRow = i, row
			}
			row, device = row+e.endCell-e.firstCell, e.device
		}
		stretches = append(stretches, stretch{cut.places[first:], firstRow})
	}
	return stretches, append(bounds, row)
}

// block takes the rows from start up to end, once they are filled.
func (c *columns) block(start, end uint32, id consumers.BatchID, picker *wordPicker) proto.Input {
	return proto.Input{
		{Name: "device", Data: c.device.cut(start, end, picker)},
		{Name: "metric", Data: c.metric.cut(start, end, picker)},
		{Name: "ts", Data: (&proto.ColDateTime64{Data: c.nanos[start:end]}).WithPrecision(proto.PrecisionNano).WithLocation(time.UTC)},
		{Name: "value", Data: &proto.ColNullable[float64]{Nulls: c.nulls[start:end], Values: new(c.values[start:end])}},
		{Name: "text", Data: c.text.cut(start, end, picker)},
		{Name: "tags", Data: c.tag.cut(start, end, picker)},
		{Name: "slot", Data: c.slots[start:end]},
		{Name: "batch", Data: constantColumn{uint64(id), int(end - start)}},
	}
}

func (rows *sortedRows) piece(cut *pieceEntries, id consumers.BatchID, block proto.Input, slots []uint16) piece {
	first := &rows.entries[cut.places[0]]
	firstMetric := rows.segments[first.segment].metrics.word(rows.segments[first.segment].cells[first.firstCell].metric)
	return piece{
		shard: cut.shard, table: "readings_local", name: fmt.Sprintf("%d.%d", cut.partition, cut.way), rows: len(slots),
		columns: func(consumers.Topic) proto.Input { return block }, partition: cut.partition, slots: slots,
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
	out *columns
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
		row, rest = e.encodeDevice(rest[:end], row), rest[end:]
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
func (e *encoder) encodeDevice(places []uint32, row uint32) uint32 {
	out, nextRow, present := e.out, e.nextRow, e.present[:0]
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
		out.metric.fill(row, end, metric)
		nextRow[metric], row = row, end
	}
	out.device.fill(firstRow, row, e.entries[places[0]].device)

	for _, place := range places {
		reading := e.entries[place]
		ranks := e.metrics.ranks[reading.segment]
		for _, c := range e.segments[reading.segment].cells[reading.firstCell:reading.endCell] {
			next := &nextRow[ranks[c.metric]]
			at := *next
			*next++
			out.nanos[at], out.slots[at] = proto.DateTime64(reading.nanos), reading.slot
			if math.IsNaN(c.number) {
				out.nulls[at] = 1
			} else {
				out.values[at] = c.number
			}
			if reading.tags != 0 {
				out.tag.fill(at, at+1, reading.tags)
			}
			if c.text != 0 {
				out.text.fill(at, at+1, e.texts.ranks[reading.segment][c.text])
			}
		}
	}
	for _, metric := range present {
		nextRow[metric] = 0
	}
	e.present = present
	return row
}
