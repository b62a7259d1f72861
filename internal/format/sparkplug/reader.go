package sparkplug

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// onlineMetric is true at a birth and false at a death.
const onlineMetric = "online"

const (
	// A reading ends at either of these, so that a birth of any size fits Kafka's records.
	readingValues, readingBytes = 500, 64 << 10
	// maxExpansion bounds the text that one message gives, as an alias or a bit may stand for a long name.
	maxExpansion = 64 << 20

	compressedUUID = "SPBV1.0_COMPRESSED"
)

// Reader makes a reading of each run of metrics that have one time. It serves one goroutine.
type Reader struct {
	Rules *reading.Rules

	kind    Kind
	birth   *Birth
	device  []byte
	millis  uint64 // the payload's time, for metrics that have none
	payload []byte
	metrics fields // steps through the payload
	failure error  // of the payload as a whole
	ended   bool

	// queue holds what the metric at hand has yet to give: one value, or those of an array or a template.
	queue    []item
	queued   int // items that have been taken from it
	from, to int // where that metric lies in the payload
	text     []byte
	expanded int

	reading          reading.Reading
	names            [64]uint64 // a Bloom filter of the reading's names
	readFrom, readTo int        // where its metrics lie in the payload
	keptTo           int
}

// item is a value at a time, or the reason why a metric gives none.
type item struct {
	reading.Value
	millis uint64
	err    error
}

// Start begins a message. The birth may be nil.
func (rd *Reader) Start(topic Topic, payload []byte, birth *Birth) {
	*rd = Reader{
		Rules: rd.Rules, kind: topic.Kind, birth: birth, device: topic.appendDeviceID(rd.device[:0]),
		payload: payload, queue: rd.queue[:0], text: rd.text[:0], reading: rd.reading,
	}
	f, hasMetrics := fields{message: payload}, false
	for f.next() {
		switch {
		case f.number == payloadTimestamp:
			rd.millis = f.bits
		case f.number == payloadMetric:
			hasMetrics = true
		case f.number == payloadUUID && string(f.bytes()) == compressedUUID:
			rd.failure = errors.New("the payload is compressed Sparkplug B: turn compression off in the edge node")
		case f.number == payloadBody && len(f.bytes()) > 0 && !hasMetrics && rd.failure == nil:
			rd.failure = errors.New("the Sparkplug B payload has a body in a format of its own, and no metrics")
		}
	}
	if f.err != nil {
		rd.failure = f.err
	}
	if topic.Kind != KindDeath { // Its only metric is bdSeq.
		rd.metrics.message = payload
	}
}

// Next returns the next reading, or the reason why a metric gives none, or io.EOF.
// The reading and its strings are valid until the next call.
func (rd *Reader) Next() (*reading.Reading, error) {
	r := &rd.reading
	r.Reset()
	r.Device = borrow.String(rd.device)
	switch {
	case rd.ended:
		return nil, io.EOF
	case rd.failure != nil:
		rd.ended, rd.readFrom, rd.readTo = true, 0, len(rd.payload)
		return nil, rd.failure
	case rd.peek() != nil:
		return rd.gather(r)
	case rd.kind == KindData:
		return nil, io.EOF
	}
	// This takes the time of arrival: a will was written before its birth, and
	// only one clock can put a node's births and deaths in order.
	rd.ended, rd.readFrom = true, rd.readTo
	r.Values = append(r.Values, reading.Bool(onlineMetric, rd.kind == KindBirth))
	return r, nil
}

// gather fills r from the queue, which is not empty.
func (rd *Reader) gather(r *reading.Reading) (*reading.Reading, error) {
	first := *rd.peek()
	rd.readFrom, rd.readTo = rd.from, rd.to
	if first.err != nil {
		rd.queued++
		return nil, first.err
	}
	if first.millis != 0 {
		r.Time = time.UnixMilli(int64(min(first.millis, math.MaxInt64)))
	}
	clear(rd.names[:])
	size, most := 0, min(readingValues, rd.Rules.MaxValues)
	for next := rd.peek(); next != nil && next.err == nil && next.millis == first.millis && len(r.Values) < most; next = rd.peek() {
		if size += len(next.Name) + len(next.Text); size > readingBytes && len(r.Values) > 0 || !rd.isNewName(next.Name) {
			break
		}
		r.Values, rd.readTo = append(r.Values, next.Value), rd.to
		rd.queued++
	}
	return r, nil
}

// isNewName reports whether the reading lacks the name. A metric may change twice in a millisecond.
func (rd *Reader) isNewName(name string) bool {
	hash := xxhash.Sum64String(name)
	word, bit := &rd.names[hash/64%uint64(len(rd.names))], uint64(1)<<(hash%64)
	if *word&bit == 0 {
		*word |= bit
		return true
	}
	return !slices.ContainsFunc(rd.reading.Values, func(v reading.Value) bool { return v.Name == name })
}

// peek returns the next item without taking it, or nil at the end.
func (rd *Reader) peek() *item {
	for rd.queued == len(rd.queue) {
		rd.queue, rd.queued, rd.from = rd.queue[:0], 0, rd.to
		if !rd.metrics.find(payloadMetric) {
			return nil
		}
		if len(rd.text) > readingBytes {
			rd.text = nil // The reading at hand keeps the old text alive for as long as it needs it.
		}
		var err error
		if rd.expanded > maxExpansion {
			rd.metrics.pos, err = len(rd.payload), fmt.Errorf("the names and values of the message take more than %d MiB", maxExpansion>>20)
		} else {
			err = rd.addMetric(rd.metrics.bytes(), "", rd.millis, 1)
		}
		if rd.to = rd.metrics.pos; err != nil {
			rd.queue = append(rd.queue[:0], item{err: err})
		}
	}
	return &rd.queue[rd.queued]
}

// AppendLast appends the metrics behind what Next last returned, unless it has done so before.
// What it appends for one message is a payload again.
func (rd *Reader) AppendLast(dst []byte) []byte {
	if len(dst) == 0 {
		dst = appendNumber(dst, payloadTimestamp, rd.millis)
	}
	from := max(rd.readFrom, rd.keptTo)
	rd.keptTo = max(from, rd.readTo)
	return append(dst, rd.payload[from:rd.keptTo]...)
}
