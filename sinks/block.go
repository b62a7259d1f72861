package sinks

import (
	"encoding/binary"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// columns hold the blocks of a batch's readings, one after another. Each is in
// the table's order of device and time, which saves the server its sort.
type columns struct {
	devices, numbers, texts []byte
	tags, shapes            wordColumn
	nanos                   []proto.DateTime64
	slots                   proto.ColUInt16
	arrivals                proto.ColUInt64
}

// encode makes the pieces' blocks in out. Its groups of columns are filled side by side.
func (rows *sortedRows) encode(cuts []*pieceEntries, id consumers.BatchID, out *columns) []piece {
	devices, numbers, texts := make([]proto.ColInput, len(cuts)), make([]proto.ColInput, len(cuts)), make([]proto.ColInput, len(cuts))
	var count, deviceBytes, numberBytes, textBytes int
	for _, cut := range cuts {
		count += len(cut.places)
		for _, place := range cut.places {
			e := &rows.entries[place]
			deviceBytes += len(rows.devices.word(e.device)) + binary.MaxVarintLen16
			numberBytes, textBytes = numberBytes+int(e.numbers)*floatBytes, textBytes+int(e.end-e.textStart())
		}
	}
	var filling sync.WaitGroup
	filling.Go(func() {
		out.numbers, out.texts = refit(out.numbers, count*offsetBytes+numberBytes)[:0], refit(out.texts, count*offsetBytes+textBytes)[:0]
		for i, cut := range cuts {
			numbers[i], texts[i] = rows.encodeValues(cut.places, out)
		}
	})
	out.devices, out.nanos, out.slots = refit(out.devices, deviceBytes)[:0], refit(out.nanos, count), refit(out.slots, count)
	out.arrivals = refit(out.arrivals, count)
	out.tags.reset(rows.tags.wordList, count)
	out.shapes.reset(rows.shapes.wordList, count)
	row := 0
	for i, cut := range cuts {
		start := len(out.devices)
		for _, place := range cut.places {
			e := &rows.entries[place]
			out.devices = appendString(out.devices, rows.devices.word(e.device))
			out.nanos[row], out.slots[row], out.arrivals[row] = proto.DateTime64(e.nanos), e.slot, uint64(e.arrival)
			out.tags.set(row, e.tags)
			out.shapes.set(row, e.shape)
			row++
		}
		devices[i] = encodedColumn{proto.ColumnTypeString, len(cut.places), out.devices[start:]}
	}
	filling.Wait()

	var picker wordPicker
	pieces, start := make([]piece, len(cuts)), 0
	for i, cut := range cuts {
		end := start + len(cut.places)
		block := proto.Input{
			{Name: "device", Data: devices[i]},
			{Name: "ts", Data: (&proto.ColDateTime64{Data: out.nanos[start:end]}).WithPrecision(proto.PrecisionNano).WithLocation(time.UTC)},
			{Name: "tags", Data: out.tags.cut(start, end, &picker)},
			{Name: "metrics", Data: out.shapes.cut(start, end, &picker)},
			{Name: "numbers", Data: numbers[i]},
			{Name: "texts", Data: texts[i]},
			{Name: "slot", Data: out.slots[start:end]},
			{Name: "batch", Data: constantColumn{uint64(id), end - start}},
			{Name: "arrival", Data: out.arrivals[start:end]},
		}
		pieces[i] = piece{
			pieceKey: cut.pieceKey, table: schema.ReadingsTable, rows: end - start, slots: cut.slots, columns: func(consumers.Topic) proto.Input { return block },
		}
		start = end
	}
	return pieces
}

// encodeValues appends two array columns, each of which is the rows' running counts and then their elements.
func (rows *sortedRows) encodeValues(places []uint32, out *columns) (numbers, texts proto.ColInput) {
	numbersAt, textsAt := len(out.numbers), len(out.texts)
	var numberCount, textCount uint64
	for _, place := range places {
		e := &rows.entries[place]
		numberCount, textCount = numberCount+uint64(e.numbers), textCount+uint64(e.texts)
		out.numbers, out.texts = binary.LittleEndian.AppendUint64(out.numbers, numberCount), binary.LittleEndian.AppendUint64(out.texts, textCount)
	}
	for _, place := range places {
		e := &rows.entries[place]
		values := rows.segments[e.segment].values
		out.numbers, out.texts = append(out.numbers, values[e.start:e.textStart()]...), append(out.texts, values[e.textStart():e.end]...)
	}
	return encodedColumn{proto.ColumnTypeFloat64.Array(), len(places), out.numbers[numbersAt:]},
		encodedColumn{proto.ColumnTypeString.Array(), len(places), out.texts[textsAt:]}
}
