package mapping

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/reading"
)

// Reader reads bodies into readings. The zero value is ready, and serves one goroutine.
type Reader struct {
	// Rules bound the work spent on one reading. Nil means [reading.DefaultRules].
	Rules *reading.Rules
	// DeviceTags are the tags that may name the device in line protocol.
	DeviceTags []string

	parsers map[*format]parser // made when first needed
	parser  parser             // of the body at hand, or nil for JSON

	route   Route
	decoder reading.Decoder
	json    jx.Decoder
	reading reading.Reading
	names   []byte // holds what templates made

	envelope       []byte   // the message around the array that `each` names
	elements       splitter // of that array
	envelopeFields map[string][]byte

	body           splitter
	line, lineFrom int // newlines counted so far, and up to where
}

// errNoReading marks a message that the mapping drops.
var errNoReading = errors.New("not a reading")

// Read yields each reading in body, or the reason why it cannot be read. The
// body is a bare value if the route names a metric, and otherwise JSON: one
// object, an array of them, or several of either.
//
// The reading and its strings are valid until the next one is yielded. Readings
// in the native shape take one pass and no allocation.
func (rd *Reader) Read(route Route, body []byte) iter.Seq2[*reading.Reading, error] {
	rd.route = route
	return func(yield func(*reading.Reading, error) bool) { rd.read(body, yield) }
}

// Line returns the line of the body on which the message last yielded starts, from 1.
func (rd *Reader) Line() int {
	if rd.parser != nil {
		return rd.parser.line()
	}
	rd.line += bytes.Count(rd.body.body[rd.lineFrom:rd.body.start], []byte("\n"))
	rd.lineFrom = rd.body.start
	return rd.line + 1
}

type yieldFunc = func(*reading.Reading, error) bool

func (rd *Reader) read(body []byte, yield yieldFunc) {
	if rd.Rules == nil {
		rd.Rules = new(reading.DefaultRules())
	}
	route := &rd.route
	rd.parser = nil
	rd.body, rd.envelope, rd.line, rd.lineFrom = splitter{body: body}, nil, 0, 0
	rd.decoder.Rules, rd.decoder.Zone = rd.Rules, route.mapping.zone
	switch {
	case route.mapping.format != jsonFormat:
		rd.readFormat(route.mapping.format, body, yield)
		return
	case route.shape.metric != nil && len(route.mapping.values) == 0:
		rd.body.pos = len(body)
		rd.emit(&rd.reading, rd.bare(body), nil, yield)
		return
	case route.shape.native:
		if !rd.readNative(yield) {
			return
		}
	default:
		for rd.body.next() {
			if !rd.readMapped(rd.body.cut(), yield) {
				return
			}
		}
	}
	if err := rd.body.err(); err != nil {
		rd.body.start = rd.body.pos
		yield(nil, err)
	}
}

func (rd *Reader) readNative(yield yieldFunc) bool {
	for guessing := true; rd.body.next(); {
		var guess []byte
		var err error
		if guessing {
			guess = rd.body.guess()
		}
		if guess != nil {
			err = rd.decoder.Decode(guess, &rd.reading)
		}
		if guess == nil || err != nil {
			// A body that misleads the guess once is likely to do so throughout.
			message := rd.body.cut()
			if guessing = len(message) == len(guess); !guessing {
				err = rd.decoder.Decode(message, &rd.reading)
			}
		}
		if !rd.emit(&rd.reading, err, nil, yield) {
			return false
		}
	}
	return true
}

func (rd *Reader) readMapped(message []byte, yield yieldFunc) bool {
	message, err := rd.object(message)
	each := rd.route.mapping.each
	if err != nil || each == "" {
		return rd.emitMapped(message, err, yield)
	}
	elements := &rd.elements
	*elements = splitter{body: rd.find(message, each)}
	if elements.body == nil {
		return rd.emitMapped(message, nil, yield)
	}
	rd.envelope, rd.envelopeFields = message, map[string][]byte{}
	defer func() { rd.envelope = nil }()
	for elements.next() {
		if element, err := rd.object(elements.cut()); !rd.emitMapped(element, err, yield) {
			return false
		}
	}
	return true
}

// object checks that message is a JSON object, and mends any NaN in it.
func (rd *Reader) object(message []byte) ([]byte, error) {
	if message[0] != '{' {
		return nil, errors.New("not a JSON object: for bare values, give the mapping a metric")
	}
	message, _ = reading.NullNonFinite(message)
	rd.json.ResetBytes(message)
	if err := rd.json.Validate(); err != nil {
		return nil, fmt.Errorf("invalid JSON: %w", err)
	}
	return message, nil
}

func (rd *Reader) emitMapped(message []byte, err error, yield yieldFunc) bool {
	if err == nil {
		err = rd.extract(message)
	}
	return rd.emit(&rd.reading, err, message, yield)
}

// emit yields r with the route's device and tags, or else err.
func (rd *Reader) emit(r *reading.Reading, err error, message []byte, yield yieldFunc) bool {
	if err == nil {
		err = rd.name(r, message)
	}
	rd.names = rd.names[:0]
	switch {
	case err == nil:
		return yield(r, nil)
	case errors.Is(err, errNoReading):
		return true
	}
	return yield(nil, err)
}

func (rd *Reader) name(r *reading.Reading, message []byte) error {
	shape := rd.route.shape
	if shape.device != nil {
		var missing string
		if r.Device, missing = rd.expand(shape.device, message); missing != "" {
			return errMissing(missing, "device")
		}
	}
	r.Device = cmp.Or(r.Device, rd.route.Device)
	for _, tag := range shape.tags {
		if value, _ := rd.expand(tag.value, message); value != "" {
			r.Tags = append(r.Tags, reading.Tag{Name: tag.name, Value: value})
		}
	}
	return nil
}

func errMissing(name, key string) error {
	return fmt.Errorf("the message has no %q, which the mapping's %s needs", name, key)
}
