package sinks

import (
	"bytes"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/clickhouse/deletion"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// segment holds the decoded records of some of a batch's partitions. Segments
// share nothing, so each decodes on a core of its own.
type segment struct {
	decoded
	// decoding is the one goroutine at a time that adds to the segment.
	decoding sync.WaitGroup
	// size is in bytes, and blockSize is the part of it that is sent. Both may be read while the segment is being added to.
	size, blockSize atomic.Int64

	terms     terms
	deletions *deletion.Filter
	decoder   reading.Decoder
	reading   reading.Reading
	cells     []cell
	text      []byte
	// layouts spare most readings their sort, as a fleet sends its values in few orders.
	layouts [64]layout
}

// decoded is a segment's content. Its numbers refer to its own dictionaries.
type decoded struct {
	// A shape is a reading's column metrics.
	devices, tags, shapes dictionary

	entries []entry
	// values holds each reading's numbers and then its texts, in the native format.
	values []byte
	dead   []deadLetter
	// deviceBytes adds up the entries' device ids, and deadBytes is the memory that dead takes.
	deviceBytes, deadBytes int
	counts                 counts
}

// entry is one reading, and so one row.
type entry struct {
	nanos int64
	// arrival holds the Kafka timestamp until the batch is sealed.
	arrival schema.Arrival
	// valuesHash is taken while they are at hand. Once the entries are sorted, each would be a cache miss.
	valuesHash          uint64
	partition           int32
	device, tags, shape uint32
	// The reading has so many numbers and texts, in its segment's values from start up to end.
	numbers, texts, start, end uint32
	salt                       uint16
	// These three are set when the batch is sealed. A reading that is folded is a resend, and gives no row.
	slot    uint16
	segment uint8
	folded  bool
}

// mayResend reports whether the readings that are stored can bear on this one.
func (e entry) mayResend() bool { return !e.arrival.Keeps() || e.arrival.Replaces() }

func (e *entry) textStart() uint32 { return e.start + e.numbers*floatBytes }

type deadLetter struct {
	partition      int32
	offset         int64
	received       time.Time
	reason, source string
	key, payload   []byte
}

// counts are of the values that are stored, and of what gives neither a row nor a dead letter.
type counts struct {
	values, skippedValues, emptyRecords int
}

const (
	// entryBytes is an entry as it is decoded and as it is sorted, and its place in a piece.
	entryBytes = 2*64 + 4
	// rowBytes is what the columns take for a row besides its device and values: time, slot, arrival, keys and the arrays' counts.
	rowBytes = 40
)

func (s *segment) reset(t terms, deletions *deletion.Filter) {
	for _, d := range []*dictionary{&s.devices, &s.tags, &s.shapes} {
		d.reset()
	}
	s.entries, s.values = s.entries[:0], s.values[:0]
	s.dead, s.deviceBytes, s.deadBytes, s.counts = nil, 0, 0, counts{}
	for i := range s.layouts {
		s.layouts[i].key = s.layouts[i].key[:0]
	}
	s.terms, s.deletions = t, deletions
	s.decoder = t.decoder()
	s.size.Store(0)
	s.blockSize.Store(0)
}

// trim lets go of buffers that are mostly unused, or each segment in turn could grow to a whole batch.
func (s *segment) trim() {
	if len(s.entries) < cap(s.entries)/2 {
		s.entries = nil
	}
	if len(s.values) < cap(s.values)/2 {
		s.values = nil
	}
}

func (s *segment) add(records []*kgo.Record) {
	for _, record := range records {
		if !record.Attrs.IsControl() {
			s.addRecord(record)
		}
	}
	block := len(s.entries)*rowBytes + s.deviceBytes + len(s.values)
	s.blockSize.Store(int64(block))
	s.size.Store(int64(block + len(s.entries)*entryBytes + len(s.values) + s.devices.size() + s.tags.size() + s.shapes.size() + s.deadBytes))
}

func (s *segment) addRecord(record *kgo.Record) {
	if reason := refusal(record.Headers); reason != "" {
		s.addDeadLetter(record, reason)
		return
	}
	if len(record.Value) == 0 {
		s.counts.emptyRecords++
		return
	}
	r := &s.reading
	// A rebuild sees the same time of arrival.
	if err := s.decoder.DecodeChecked(record.Value, r, record.Timestamp, s.terms.now); err != nil {
		s.addDeadLetter(record, err.Error())
		return
	}
	if !s.deletions.Apply(record, r) {
		return
	}
	s.counts.values, s.counts.skippedValues = s.counts.values+len(r.Values), s.counts.skippedValues+r.Skipped
	s.deviceBytes += len(r.Device)

	e := entry{nanos: r.Time.UnixNano(), device: s.devices.id(r.Device), salt: saltOf(record.Key, r.Device)}
	e.arrival, e.partition = s.terms.arrivalOf(record, r.Keep), record.Partition
	if len(r.Tags) > 0 {
		s.text = r.AppendTags(s.text[:0])
		e.tags = s.tags.id(borrow.String(s.text))
	}
	s.addValues(&e, r.Values)
	s.entries = append(s.entries, e)
}

// arrivalOf takes a header that it cannot read for a wish to keep the reading, which loses nothing.
func (t terms) arrivalOf(record *kgo.Record, keep bool) schema.Arrival {
	repeat, replaces := uint64(0), false
	for _, header := range record.Headers {
		switch value := borrow.String(header.Value); {
		case header.Key == reading.HeaderReplace:
			replaces = value == "true" && !keep && t.version > 1
		case header.Key != reading.HeaderRepeat:
		case value == reading.Keep:
			repeat = reading.KeepRepeat
		default:
			var err error
			if repeat, err = strconv.ParseUint(value, 10, 64); err != nil {
				repeat = reading.KeepRepeat
			}
		}
	}
	if keep || t.foldFrom > 0 && record.Timestamp.Unix() < t.foldFrom {
		repeat = reading.KeepRepeat
	}
	return schema.NewArrival(record.Timestamp.UnixMilli(), uint16(min(repeat, reading.KeepRepeat)), replaces)
}

// saltOf is 0 for any key that a saltline publisher did not make for this device.
func saltOf(key []byte, device string) uint16 {
	if bytes.HasSuffix(key, []byte("|0")) {
		return 0
	}
	keyed, salt, ok := reading.ParseKey(key)
	if !ok || string(keyed) != device {
		return 0
	}
	return uint16(salt)
}

// refusal says why a record's headers make it a dead letter, if they do.
func refusal(headers []kgo.RecordHeader) string {
	for _, header := range headers {
		switch {
		case header.Key == reading.HeaderError && len(header.Value) > 0:
			return string(header.Value)
		case header.Key == reading.HeaderVersion && string(header.Value) != strconv.Itoa(reading.Version):
			return fmt.Sprintf("the record has format version %.16q, and this release reads version %d: upgrade ingest, then replay it", header.Value, reading.Version)
		}
	}
	return ""
}

func (s *segment) addDeadLetter(record *kgo.Record, reason string) {
	// The copies let go of the whole fetch that the record's bytes are part of.
	letter := deadLetter{
		partition: record.Partition, offset: record.Offset, received: record.Timestamp, reason: reason,
		key: bytes.Clone(record.Key), payload: bytes.Clone(record.Value),
	}
	for _, header := range record.Headers {
		if header.Key == reading.HeaderSource {
			letter.source = string(header.Value)
		}
	}
	if s.deletions.DeletesLetter(record, letter.source) {
		return
	}
	s.dead = append(s.dead, letter)
	// The struct with its row, and the bytes here, in the column and in the buffer that is sent.
	s.deadBytes += 384 + 3*(len(letter.key)+len(letter.payload)+len(letter.reason)+len(letter.source))
}
