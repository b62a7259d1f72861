package sinks

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/uuid"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/shardmap"
)

// piece is one insert: a block that becomes one part on one shard.
type piece struct {
	shard shardmap.ShardID
	table string
	// name tells the piece from the batch's others in the same table.
	name    string
	columns func(consumers.Topic) proto.Input
	rows    int
	// probe is a condition that some row meets if, and only if, the piece is stored.
	probe probe
	// partition and slots, which has one for each row, say where a piece of readings lies.
	partition int32
	slots     []uint16
}

type probe struct {
	condition string
	arguments []any
}

// encodeAll makes the pieces' blocks, on up to the given number of cores.
func (rows *sortedRows) encodeAll(cuts []*pieceEntries, id consumers.BatchID, cores int) []piece {
	pieces := make([]piece, len(cuts))
	var (
		taken    atomic.Int64
		encoding sync.WaitGroup
	)
	for range min(cores, len(cuts)) {
		encoding.Go(func() {
			e := newEncoder(rows)
			for i := int(taken.Add(1)) - 1; i < len(cuts); i = int(taken.Add(1)) - 1 {
				pieces[i] = e.encode(cuts[i], id)
			}
		})
	}
	encoding.Wait()
	return pieces
}

// encoder lays out blocks in the table's order of device, metric and time, which saves the server its sort.
type encoder struct {
	*sortedRows
	device, metric, tag, text lowCardinality

	nanos  []proto.DateTime64
	values proto.ColFloat64
	nulls  proto.ColUInt8
	slots  proto.ColUInt16

	// nextRow is, by metric, first how many rows the current device has and then where its next one goes.
	nextRow []uint32
	present []uint32 // The current device's metrics.
}

func newEncoder(rows *sortedRows) *encoder {
	return &encoder{
		sortedRows: rows,
		device:     newLowCardinality(rows.devices.words),
		metric:     newLowCardinality(rows.metrics.words),
		tag:        newLowCardinality(rows.tags.words),
		text:       newLowCardinality(rows.texts.words),
		nextRow:    make([]uint32, len(rows.metrics.words)),
	}
}

func (e *encoder) encode(cut *pieceEntries, id consumers.BatchID) piece {
	count := 0
	for _, place := range cut.places {
		count += int(e.entries[place].endCell - e.entries[place].firstCell)
	}
	e.nanos, e.values = make([]proto.DateTime64, count), make(proto.ColFloat64, count)
	e.nulls, e.slots = make(proto.ColUInt8, count), make(proto.ColUInt16, count)
	for _, column := range []*lowCardinality{&e.device, &e.metric, &e.tag, &e.text} {
		column.begin(count)
	}
	row := uint32(0)
	for rest := cut.places; len(rest) > 0; {
		end := 1
		for end < len(rest) && e.entries[rest[end]].device == e.entries[rest[0]].device {
			end++
		}
		row, rest = e.encodeDevice(rest[:end], row), rest[end:]
	}

	first := &e.entries[cut.places[0]]
	firstMetric := e.segments[first.segment].metrics.words[e.segments[first.segment].cells[first.firstCell].metric]
	input := proto.Input{
		{Name: "device", Data: e.device.column},
		{Name: "metric", Data: e.metric.column},
		{Name: "ts", Data: (&proto.ColDateTime64{Data: e.nanos}).WithPrecision(proto.PrecisionNano).WithLocation(time.UTC)},
		{Name: "value", Data: &proto.ColNullable[float64]{Nulls: e.nulls, Values: new(e.values)}},
		{Name: "text", Data: e.text.column},
		{Name: "tags", Data: e.tag.column},
		{Name: "slot", Data: e.slots},
		{Name: "batch", Data: proto.ColUInt64(slices.Repeat([]uint64{uint64(id)}, count))},
	}
	return piece{
		shard: cut.shard, table: "readings_local", name: fmt.Sprintf("%d.%d", cut.partition, cut.way), rows: count,
		columns: func(consumers.Topic) proto.Input { return input }, partition: cut.partition, slots: e.slots,
		probe: probe{
			// Hex keeps a name's bytes clear of any quoting.
			"device = unhex(?) AND metric = unhex(?) AND ts = fromUnixTimestamp64Nano(toInt64(?), 'UTC') AND slot = ? AND batch = ?",
			[]any{fmt.Sprintf("%x", e.devices.words[first.device]), fmt.Sprintf("%x", firstMetric), first.nanos, first.slot, uint64(id)},
		},
	}
}

// encodeDevice writes one device's readings from the given row on, and returns the row after them.
func (e *encoder) encodeDevice(places []uint32, row uint32) uint32 {
	e.present = e.present[:0]
	for _, place := range places {
		reading := &e.entries[place]
		ranks := e.metrics.ranks[reading.segment]
		for _, c := range e.segments[reading.segment].cells[reading.firstCell:reading.endCell] {
			metric := ranks[c.metric]
			if e.nextRow[metric] == 0 {
				e.present = append(e.present, metric)
			}
			e.nextRow[metric]++
		}
	}
	slices.Sort(e.present)
	firstRow := row
	for _, metric := range e.present {
		end := row + e.nextRow[metric]
		e.metric.fill(row, end, metric)
		e.nextRow[metric], row = row, end
	}
	e.device.fill(firstRow, row, e.entries[places[0]].device)

	for _, place := range places {
		reading := &e.entries[place]
		ranks := e.metrics.ranks[reading.segment]
		for _, c := range e.segments[reading.segment].cells[reading.firstCell:reading.endCell] {
			at := e.nextRow[ranks[c.metric]]
			e.nextRow[ranks[c.metric]]++
			e.nanos[at], e.slots[at] = proto.DateTime64(reading.nanos), reading.slot
			if math.IsNaN(c.number) {
				e.nulls[at] = 1
			} else {
				e.values[at] = c.number
			}
			if reading.tags != 0 {
				e.tag.fill(at, at+1, reading.tags)
			}
			if c.text != 0 {
				e.text.fill(at, at+1, e.texts.ranks[reading.segment][c.text])
			}
		}
	}
	for _, metric := range e.present {
		e.nextRow[metric] = 0
	}
	return row
}

// lowCardinality makes LowCardinality(String) columns from a batch's ranked
// words. A column's dictionary travels with its block, so it holds only the
// words in use. Key 0 is the empty string, which rows that are not filled get.
type lowCardinality struct {
	words []string
	keys  []uint32 // By rank; 0 for a word that the column does not have yet.
	used  []uint32

	index  *proto.ColStr
	column *proto.ColLowCardinalityRaw
}

func newLowCardinality(words []string) lowCardinality {
	return lowCardinality{words: words, keys: make([]uint32, len(words))}
}

func (c *lowCardinality) begin(rows int) {
	for _, rank := range c.used {
		c.keys[rank] = 0
	}
	c.used, c.index = c.used[:0], new(proto.ColStr)
	c.index.Append("")
	c.column = &proto.ColLowCardinalityRaw{Index: c.index}
	// A key that is too narrow would wrap with no error.
	switch most := min(len(c.words)-1, rows); {
	case most <= math.MaxUint8:
		c.column.Key, c.column.Keys8 = proto.KeyUInt8, make(proto.ColUInt8, rows)
	case most <= math.MaxUint16:
		c.column.Key, c.column.Keys16 = proto.KeyUInt16, make(proto.ColUInt16, rows)
	default:
		c.column.Key, c.column.Keys32 = proto.KeyUInt32, make(proto.ColUInt32, rows)
	}
}

// fill sets the rows from start up to end to a word that is not empty.
func (c *lowCardinality) fill(start, end, rank uint32) {
	key := c.keys[rank]
	if key == 0 {
		key = uint32(c.index.Rows())
		c.keys[rank], c.used = key, append(c.used, rank)
		c.index.Append(c.words[rank])
	}
	switch c.column.Key {
	case proto.KeyUInt8:
		setAll(c.column.Keys8[start:end], uint8(key))
	case proto.KeyUInt16:
		setAll(c.column.Keys16[start:end], uint16(key))
	default:
		setAll(c.column.Keys32[start:end], key)
	}
}

func setAll[T any](items []T, to T) {
	for i := range items {
		items[i] = to
	}
}

func deadLetterPiece(shard shardmap.ShardID, id consumers.BatchID, letters []deadLetter) piece {
	columns := func(topic consumers.Topic) proto.Input {
		var (
			partition                    proto.ColInt32
			offset                       proto.ColInt64
			reason, source, key, payload proto.ColStr
			received                     = new(proto.ColDateTime64).WithPrecision(proto.PrecisionMilli).WithLocation(time.UTC)
			topicName                    = new(proto.ColStr).LowCardinality()
		)
		for _, letter := range letters {
			topicName.Append(topic.Name)
			partition.Append(letter.partition)
			offset.Append(letter.offset)
			received.Data = append(received.Data, proto.DateTime64(letter.received.UnixMilli()))
			reason.Append(letter.reason)
			source.Append(letter.source)
			key.AppendBytes(letter.key)
			payload.AppendBytes(letter.payload)
		}
		return proto.Input{
			{Name: "batch", Data: proto.ColUInt64(slices.Repeat([]uint64{uint64(id)}, len(letters)))},
			{Name: "topic", Data: topicName},
			{Name: "topic_id", Data: proto.ColUUID(slices.Repeat([]uuid.UUID{topic.ID}, len(letters)))},
			{Name: "partition", Data: partition},
			{Name: "offset", Data: offset},
			{Name: "received", Data: received},
			{Name: "reason", Data: reason},
			{Name: "source", Data: source},
			{Name: "key", Data: key},
			{Name: "payload", Data: payload},
			{Name: "slot", Data: proto.ColUInt16(slices.Repeat([]uint16{uint16(shardmap.DeadLetterSlot)}, len(letters)))},
		}
	}
	return piece{
		shard: shard, table: "dead_letters_local", name: "dead", rows: len(letters), columns: columns,
		probe: probe{"batch = ?", []any{uint64(id)}},
	}
}
