package mapping

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/reading"
)

// Reader reads bodies into readings. The zero value is ready, and serves one goroutine.
type Reader struct {
	// Rules bound the work spent on one reading. Nil means [reading.DefaultRules].
	Rules *reading.Rules
	// DeviceTags are the tags that may name the device in line protocol.
	DeviceTags []string
	// Arrived, if set, is the time to which a body's relative times refer.
	Arrived time.Time

	parsers map[*format]parser // made when first needed
	parser  parser             // of the body at hand, or nil for JSON

	route   Route
	decoder reading.Decoder
	json    jx.Decoder
	reading reading.Reading
	names   []byte   // holds what templates made
	index   index    // of the message at hand
	used    []string // its fields that are not values

	envelope       []byte   // the message around the array that `each` names
	elements       splitter // of that array
	envelopeFields map[string][]byte

	body           splitter
	line, lineFrom int // newlines counted so far, and up to where
}

// errNoReading marks a message that the mapping drops.
var errNoReading = errors.New("not a reading")

// Read yields each reading in body, or the reason why it cannot be read. The body is in the
// mapping's format, or a bare value if the route names a metric, or else JSON: one object, an
// array of them, or several of either. A mapping that names no fields recognises other formats.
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
	return rd.lineAt(rd.body.start)
}

// lineAt returns the line of an offset in the body. The offsets must not fall.
func (rd *Reader) lineAt(offset int) int {
	rd.line += bytes.Count(rd.body.body[rd.lineFrom:offset], []byte("\n"))
	rd.lineFrom = offset
	return rd.line + 1
}

type yieldFunc = func(*reading.Reading, error) bool

func (rd *Reader) read(body []byte, yield yieldFunc) {
	if rd.Rules == nil {
		rd.Rules = new(reading.DefaultRules())
	}
	route := &rd.route
	rd.parser, rd.index.message = nil, nil
	rd.body, rd.envelope, rd.line, rd.lineFrom = splitter{body: body}, nil, 0, 0
	rd.decoder.Rules, rd.decoder.Zone = rd.Rules, route.mapping.zone
	format := route.mapping.format
	if format == nil && route.shape.native {
		format = recognize(body)
	}
	switch {
	case format != nil && format != jsonFormat:
		rd.readFormat(format, body, yield)
		return
	case route.shape.metric != nil && len(route.mapping.values) == 0:
		rd.body.pos = len(body)
		rd.emit(&rd.reading, rd.bare(body), nil, yield)
		return
	case route.shape.native:
		for rd.body.next() {
			if !rd.emit(&rd.reading, rd.decode(&rd.body), nil, yield) {
				return
			}
		}
	default:
		for rd.body.next() {
			if !rd.readMapped(yield) {
				return
			}
		}
	}
	if err := rd.body.err(); err != nil {
		rd.body.start = rd.body.pos
		yield(nil, err)
	}
}

// decode reads the native reading that s is at.
func (rd *Reader) decode(s *splitter) error {
	return s.parse(func(message []byte) error { return rd.decoder.Decode(message, &rd.reading) })
}

func (rd *Reader) readMapped(yield yieldFunc) bool {
	message, err := rd.object(&rd.body)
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
		if element, err := rd.object(elements); !rd.emitMapped(element, err, yield) {
			return false
		}
	}
	return true
}

// object returns the JSON object that s is at, indexed, and with null for any NaN.
func (rd *Reader) object(s *splitter) (message []byte, err error) {
	err = s.parse(func(text []byte) error { message = text; return rd.indexMembers(text) })
	if message[0] != '{' {
		return nil, errors.New("not a JSON object: for bare values, give the mapping a metric")
	}
	if err != nil {
		message, _ = reading.NullNonFinite(message)
		err = rd.indexMembers(message)
	}
	if err != nil {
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
	if exclude := rd.route.mapping.exclude; err == nil && len(exclude) > 0 {
		r.Values = slices.DeleteFunc(r.Values, func(v reading.Value) bool { return excluded(v.Name, exclude) })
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
	if rd.route.mapping.keepsRepeats {
		r.Keep, r.Replace = true, false
	}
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
