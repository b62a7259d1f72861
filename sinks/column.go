package sinks

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/ClickHouse/ch-go/proto"
)

// What the native format takes for a Float64, and for each row of an array.
const (
	floatBytes  = 8
	offsetBytes = 8
)

// appendString writes a String as the native format has it.
func appendString[Text string | []byte](dst []byte, text Text) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// encodedColumn is a column that is in the native format already, and so is sent without a copy.
type encodedColumn struct {
	kind proto.ColumnType
	rows int
	data []byte
}

func (c encodedColumn) Type() proto.ColumnType { return c.kind }

func (c encodedColumn) Rows() int { return c.rows }

func (c encodedColumn) EncodeColumn(buffer *proto.Buffer) { buffer.PutRaw(c.data) }

func (c encodedColumn) WriteColumn(writer *proto.Writer) { writer.ChainWrite(c.data) }

// constantColumn is a UInt64 column of one value, which takes no memory for each row.
type constantColumn struct {
	value uint64
	rows  int
}

func (constantColumn) Type() proto.ColumnType { return proto.ColumnTypeUInt64 }

func (c constantColumn) Rows() int { return c.rows }

func (c constantColumn) EncodeColumn(buffer *proto.Buffer) { c.write(buffer.PutRaw) }

func (c constantColumn) WriteColumn(writer *proto.Writer) { c.write(writer.ChainWrite) }

func (c constantColumn) write(put func([]byte)) {
	const runRows, rowBytes = 8192, 8
	run := bytes.Repeat(binary.LittleEndian.AppendUint64(nil, c.value), min(c.rows, runRows))
	for left := c.rows; left > 0; left -= runRows {
		put(run[:min(left, runRows)*rowBytes])
	}
}

// wordColumn makes a LowCardinality(String) column whose keys are a batch's ranks.
type wordColumn struct {
	words wordList
	keys  proto.ColLowCardinalityRaw
}

func (c *wordColumn) reset(words wordList, rows int) {
	old := c.keys
	// A key that is too narrow would wrap with no error.
	switch c.words = words; {
	case words.count() <= math.MaxUint8+1:
		c.keys = proto.ColLowCardinalityRaw{Key: proto.KeyUInt8, Keys8: refit(old.Keys8, rows)}
	case words.count() <= math.MaxUint16+1:
		c.keys = proto.ColLowCardinalityRaw{Key: proto.KeyUInt16, Keys16: refit(old.Keys16, rows)}
	default:
		c.keys = proto.ColLowCardinalityRaw{Key: proto.KeyUInt32, Keys32: refit(old.Keys32, rows)}
	}
}

func (c *wordColumn) set(row int, rank uint32) {
	switch c.keys.Key {
	case proto.KeyUInt8:
		c.keys.Keys8[row] = uint8(rank)
	case proto.KeyUInt16:
		c.keys.Keys16[row] = uint16(rank)
	default:
		c.keys.Keys32[row] = rank
	}
}

// cut returns the rows from start up to end with their dictionary, which travels with each block.
func (c *wordColumn) cut(start, end int, picker *wordPicker) proto.ColInput {
	column := &proto.ColLowCardinalityRaw{Key: c.keys.Key}
	switch column.Key {
	case proto.KeyUInt8:
		column.Keys8 = c.keys.Keys8[start:end]
		column.Index = pickWords(picker, column.Keys8, &c.words)
	case proto.KeyUInt16:
		column.Keys16 = c.keys.Keys16[start:end]
		column.Index = pickWords(picker, column.Keys16, &c.words)
	default:
		column.Keys32 = c.keys.Keys32[start:end]
		column.Index = pickWords(picker, column.Keys32, &c.words)
	}
	return column
}

// wordPicker is the memory that one goroutine needs for [pickWords].
type wordPicker struct {
	places []uint32 // By rank: one more than the word's place in the index, or 0.
	picked []uint32
}

// pickWords returns a dictionary of the words in use, and turns keys from ranks into places among them.
func pickWords[Key uint8 | uint16 | uint32](p *wordPicker, keys []Key, words *wordList) *proto.ColStr {
	index := new(proto.ColStr)
	if len(p.places) < words.count() {
		p.places = make([]uint32, words.count())
	}
	places, picked, size := p.places, p.picked[:0], 0
	for i, rank := range keys {
		if places[rank] == 0 {
			picked, size = append(picked, uint32(rank)), size+len(words.word(uint32(rank)))
			places[rank] = uint32(len(picked))
		}
		keys[i] = Key(places[rank] - 1)
	}
	index.Buf, index.Pos = make([]byte, 0, size), make([]proto.Position, 0, len(picked))
	for _, rank := range picked {
		index.AppendBytes(words.word(rank))
		places[rank] = 0
	}
	p.picked = picked
	return index
}
