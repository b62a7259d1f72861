package sinks

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// A batch's checksum is the sum of its values' hashes, so neither their order nor
// the table's layout matters. Each hash is written twice here: for the server, and for the records.
const (
	// Adding 0 turns -0 into 0, which a server's sparse columns may do too.
	rowHashSQL = `xxHash64(concat(toString(device), '\0', toString(metric), '\0', toString(tags), '\0', toString(text), '\0',
		reinterpretAsFixedString(toUnixTimestamp64Nano(ts)), reinterpretAsFixedString(slot),
		if(value IS NULL, '', toString(reinterpretAsUInt64(assumeNotNull(value) + 0)))))`
	// The reason is left out, as its wording may change between releases.
	letterHashSQL = `xxHash64(concat(reinterpretAsFixedString(partition), reinterpretAsFixedString(offset), payload))`
)

type rowHasher struct {
	rows   *sortedRows
	buffer []byte
}

// sum adds up the hashes of one reading's values, and counts them.
func (h *rowHasher) sum(e *entry) (sum uint64, count int) {
	values := h.rows.segments[e.segment].values
	numbers, texts := values[e.start:e.textStart()], values[e.textStart():e.end]
	names := bytes.Split(h.rows.shapes.word(e.shape), []byte{schema.MetricSeparator})
	for i, name := range names {
		var text []byte
		if i >= len(names)-int(e.texts) {
			length, size := binary.Uvarint(texts)
			text, texts = texts[size:][:length], texts[size:][length:]
		}
		row := h.buffer[:0]
		for _, field := range [...][]byte{h.rows.devices.word(e.device), name, h.rows.tags.word(e.tags), text} {
			row = append(append(row, field...), 0)
		}
		row = binary.LittleEndian.AppendUint64(row, uint64(e.nanos))
		row = binary.LittleEndian.AppendUint16(row, e.slot)
		if i < int(e.numbers) {
			bits := binary.LittleEndian.Uint64(numbers[i*floatBytes:])
			if math.Float64frombits(bits) == 0 {
				bits = 0
			}
			row = strconv.AppendUint(row, bits, 10)
		}
		h.buffer, sum = row, sum+xxhash.Sum64(row)
	}
	return sum, len(names)
}

func letterHash(letter deadLetter) uint64 {
	row := binary.LittleEndian.AppendUint32(nil, uint32(letter.partition))
	row = binary.LittleEndian.AppendUint64(row, uint64(letter.offset))
	return xxhash.Sum64(append(row, letter.payload...))
}
