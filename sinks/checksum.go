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
	rowHashSQL = `xxHash64(concat(toString(device), '\0', splitByChar(char(254), toString(metric))[-1], '\0', toString(tags), '\0', toString(text), '\0',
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

// contentSQL is [sortedRows.content] for a row. A weight for each place makes the sum depend on the order.
const contentSQL = `toUInt64(xxHash64(arrayStringConcat(splitByChar(char(254), toString(metrics))))
	+ arraySum(arrayMap((number, place) -> xxHash64(number) * (4 * toUInt64(place) + 1), numbers, arrayEnumerate(numbers)))
	+ arraySum(arrayMap((text, place) -> xxHash64(text) * (4 * toUInt64(place) + 3), texts, arrayEnumerate(texts))))`

// content is the same for readings that have the same names and values.
func (rows *sortedRows) content(e *entry) uint64 {
	sum, values := rows.shapeHashes[e.shape], rows.segments[e.segment].values[e.start:e.end]
	for place := uint64(1); place <= uint64(e.numbers); place, values = place+1, values[floatBytes:] {
		sum += xxhash.Sum64(values[:floatBytes]) * (4*place + 1)
	}
	for place := uint64(1); len(values) > 0; place++ {
		length, size := binary.Uvarint(values)
		sum, values = sum+xxhash.Sum64(values[size:][:length])*(4*place+3), values[size:][length:]
	}
	return sum
}

// digestSQL is [sortedRows.digest] for a row.
const digestSQL = `xxHash64(concat(reinterpretAsFixedString(xxHash64(device)), reinterpretAsFixedString(toUnixTimestamp64Nano(ts)),
	reinterpretAsFixedString(xxHash64(toString(tags))), reinterpretAsFixedString(` + contentSQL + `)))`

// digest is the same for readings that have the same point and content.
func (rows *sortedRows) digest(e *entry) uint64 {
	return hashWords(rows.facts[e.device].hash, uint64(e.nanos), rows.tagHashes[e.tags], rows.content(e))
}

// fingerprint is the same for a reading and its resends, until the deletions are of another generation.
func (rows *sortedRows) fingerprint(e *entry, generation uint64) uint64 {
	return hashWords(rows.facts[e.device].hash, uint64(e.nanos), rows.tagHashes[e.tags], rows.shapeHashes[e.shape], e.valuesHash, uint64(e.arrival.WithSequence(0)), generation)
}

func hashWords(words ...uint64) uint64 {
	text := make([]byte, 0, 64)
	for _, word := range words {
		text = binary.LittleEndian.AppendUint64(text, word)
	}
	return xxhash.Sum64(text)
}
