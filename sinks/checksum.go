package sinks

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// A batch's checksum is the sum of its rows' hashes, so their order does not
// matter. Each hash is written twice here: for the server, and for the records.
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

// sum adds up the hashes of one reading's rows.
func (h *rowHasher) sum(e *entry) (sum uint64) {
	s := h.rows.segments[e.segment]
	for _, c := range s.cells[e.firstCell:e.endCell] {
		row := h.buffer[:0]
		for _, text := range [...][]byte{h.rows.devices.word(e.device), s.metrics.word(c.metric), h.rows.tags.word(e.tags), s.texts.word(c.text)} {
			row = append(append(row, text...), 0)
		}
		row = binary.LittleEndian.AppendUint64(row, uint64(e.nanos))
		row = binary.LittleEndian.AppendUint16(row, e.slot)
		if c.number == 0 {
			row = append(row, '0')
		} else if !math.IsNaN(c.number) {
			row = strconv.AppendUint(row, math.Float64bits(c.number), 10)
		}
		h.buffer, sum = row, sum+xxhash.Sum64(row)
	}
	return sum
}

func letterHash(letter deadLetter) uint64 {
	row := binary.LittleEndian.AppendUint32(nil, uint32(letter.partition))
	row = binary.LittleEndian.AppendUint64(row, uint64(letter.offset))
	return xxhash.Sum64(append(row, letter.payload...))
}
