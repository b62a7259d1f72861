package sinks

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// segment holds the decoded records of some of a batch's partitions. Segments
// share nothing, so each decodes on a core of its own.
type segment struct {
	decoded
	// decoding is the one goroutine at a time that adds to the segment.
	decoding sync.WaitGroup
	// size is in bytes. Both may be read while the segment is being added to.
	size, rows atomic.Int64

	terms   terms
	decoder reading.Decoder
	reading reading.Reading
	tagText []byte
	// names holds the devices of the newest entries, whose device is still where their name ends in it.
	names []byte
	// recentMetrics spares most values a hash of their name, as a fleet has few metrics.
	recentMetrics [256]uint32
}

// decoded is a segment's content. Its numbers refer to its own dictionaries.
type decoded struct {
	devices, metrics, tags, texts dictionary

	entries []entry
	cells   []cell
	dead    []deadLetter
	// deadBytes is the memory that dead takes.
	deadBytes int
	skipped   skipped
}

// entry is one reading.
type entry struct {
	nanos        int64
	device, tags uint32
	// The reading's values are its segment's cells from firstCell up to endCell.
	firstCell, endCell uint32
	salt               uint16
	// These two are set when the batch is sealed.
	slot    uint16
	segment uint8
}

// cell is one value, and so one row.
type cell struct {
	number float64 // NaN if the value is text, as no NaN is ever stored.
	metric uint32
	text   uint32
}

type deadLetter struct {
	partition      int32
	offset         int64
	received       time.Time
	reason, source string
	key, payload   []byte
}

// skipped counts what gives neither a row nor a dead letter.
type skipped struct {
	records, values int
}

// What each costs in memory, from here to the block.
const (
	entryBytes = 72
	cellBytes  = 44
	// compressionBytes is what a connection that compresses needs on top for each row.
	compressionBytes = 72
)

func (s *segment) reset(t terms) {
	for _, d := range []*dictionary{&s.devices, &s.metrics, &s.tags, &s.texts} {
		d.reset()
	}
	s.entries, s.cells, s.recentMetrics = s.entries[:0], s.cells[:0], [256]uint32{}
	s.dead, s.deadBytes, s.skipped = nil, 0, skipped{}
	s.terms = t
	s.decoder = reading.Decoder{Rules: &s.terms.rules}
	s.size.Store(0)
	s.rows.Store(0)
}

// trim lets go of buffers that are mostly unused, or each segment in turn could grow to a whole batch.
func (s *segment) trim() {
	if len(s.entries) < cap(s.entries)/2 {
		s.entries = nil
	}
	if len(s.cells) < cap(s.cells)/2 {
		s.cells = nil
	}
}

func (s *segment) add(records []*kgo.Record) {
	first := len(s.entries)
	for _, record := range records {
		switch {
		case record.Attrs.IsControl():
		case len(record.Value) == 0 && len(record.Headers) == 0:
			s.skipped.records++
		default:
			s.addRecord(record)
		}
	}
	s.numberDevices(s.entries[first:])
	s.rows.Store(int64(len(s.cells)))
	words := s.devices.size() + s.metrics.size() + s.tags.size() + s.texts.size()
	s.size.Store(int64(len(s.entries)*entryBytes + len(s.cells)*cellBytes + words + s.deadBytes))
}

func (s *segment) addRecord(record *kgo.Record) {
	if reason := refusal(record.Headers); reason != "" {
		s.bury(record, reason)
		return
	}
	if len(record.Value) == 0 {
		s.skipped.records++
		return
	}
	r := &s.reading
	// A rebuild sees the same time of arrival.
	if err := s.decoder.DecodeChecked(record.Value, r, record.Timestamp, s.terms.now); err != nil {
		s.bury(record, err.Error())
		return
	}
	s.skipped.values += r.Skipped

	s.names = append(s.names, r.Device...)
	e := entry{nanos: r.Time.UnixNano(), device: uint32(len(s.names)), firstCell: uint32(len(s.cells)), salt: saltOf(record.Key, r.Device)}
	if len(r.Tags) > 0 {
		s.tagText = r.AppendTags(s.tagText[:0])
		e.tags = s.tags.id(borrow.String(s.tagText))
	}
	for i := range r.Values {
		value := &r.Values[i]
		number, hasNumber, text := value.Stored()
		c := cell{number: number, metric: s.metricID(value.Name)}
		if !hasNumber {
			c.number = math.NaN()
		}
		if text != "" {
			c.text = s.texts.id(text)
		}
		s.cells = append(s.cells, c)
	}
	e.endCell = uint32(len(s.cells))
	s.entries = append(s.entries, e)
}

// numberDevices looks up a run of devices at once, so that their cache misses overlap.
func (s *segment) numberDevices(entries []entry) {
	start := uint32(0)
	for i := range entries {
		end := entries[i].device
		entries[i].device, start = s.devices.id(borrow.String(s.names[start:end])), end
	}
	s.names = s.names[:0]
}

// metricID takes a name that is not empty.
func (s *segment) metricID(name string) uint32 {
	recent := &s.recentMetrics[byte(len(name))*67+name[0]*29+name[len(name)/2]*11+name[len(name)-1]]
	if string(s.metrics.word(*recent)) != name {
		*recent = s.metrics.id(name)
	}
	return *recent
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

func (s *segment) bury(record *kgo.Record, reason string) {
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
	s.dead = append(s.dead, letter)
	s.deadBytes += 384 + 3*(len(letter.key)+len(letter.payload)+len(letter.reason)+len(letter.source))
}
