package mapping

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// A parser reads one format. JSON needs none, as the Reader takes it apart by the mapping's fields.
type parser interface {
	// start begins a body.
	start(body []byte)
	// next returns the next reading, or why it cannot be read, or io.EOF. The reading is
	// valid until the next call. Its device may be left for the route to name.
	next() (*reading.Reading, error)
	// line returns the line on which that reading starts, from 1.
	line() int
	// keep adds the part of the body that gave that reading, such that it can be read on its own.
	keep(*Leftover)
}

// format is a kind of payload.
type format struct {
	name string
	// recognizes, if set, tells the format by the start of a body, which is not empty.
	recognizes func(head []byte) bool
	newParser  func(*Reader) parser
}

// formats are what a mapping's format may be. A parser and a row here make
// a new one work over HTTP and MQTT, in the relay and in a replay.
var formats = []*format{jsonFormat, senmlFormat, gatewayFormat, formFormat, lineFormat}

var jsonFormat = &format{name: "json"}

func formatNamed(name string) (*format, error) {
	if i := slices.IndexFunc(formats, func(f *format) bool { return f.name == name }); i >= 0 {
		return formats[i], nil
	}
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = f.name
	}
	return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
}

// Recognize names the format of a body by its start, or gives "" for JSON and what is unknown.
func Recognize(head []byte) string {
	if f := recognize(head); f != jsonFormat {
		return f.name
	}
	return ""
}

func recognize(body []byte) *format {
	const enough = 64 << 10
	if head := trimStart(bytes.TrimPrefix(body[:min(len(body), enough)], []byte(byteOrderMark))); len(head) > 0 {
		for _, f := range formats {
			if f.recognizes != nil && f.recognizes(head) {
				return f
			}
		}
	}
	return jsonFormat
}

func trimStart(text []byte) []byte {
	for len(text) > 0 && isSpace(text[0]) {
		text = text[1:]
	}
	return text
}

// isText rules out JSON, even if a stray line comes before it.
func isText(head []byte) bool {
	return head[0] != '{' && head[0] != '[' && !bytes.Contains(head, []byte("\n{"))
}

// eachFirstKey reads a JSON array, and gives the keys of the object that it starts with.
func eachFirstKey(d *jx.Decoder, give func(key string)) error {
	if d.Next() != jx.Array {
		return errors.New("not an array")
	}
	elements, err := d.ArrIter()
	for first := true; err == nil && elements.Next(); first = false {
		if !first {
			err = d.Skip()
			continue
		}
		err = d.ObjBytes(func(d *jx.Decoder, key []byte) error {
			give(borrow.String(key))
			return d.Skip()
		})
	}
	return cmp.Or(err, elements.Err())
}

// isEnd does not unwrap, since the error for a body that is cut short may wrap io.EOF too.
func isEnd(err error) bool { return err == io.EOF } //nolint:errorlint // See above.

// setDevice takes the device that a payload names. If the route names one too, that
// counts, and the payload's goes into a tag, so that it still tells series apart.
func (rd *Reader) setDevice(r *reading.Reading, device, tag string) {
	if r.Device = device; device != "" && rd.route.shape.device != nil {
		r.Tags = append(r.Tags, reading.Tag{Name: tag, Value: device})
	}
}

func (rd *Reader) readFormat(f *format, body []byte, yield yieldFunc) {
	if rd.parser = rd.parsers[f]; rd.parser == nil {
		if rd.parsers == nil {
			rd.parsers = map[*format]parser{}
		}
		rd.parser = f.newParser(rd)
		rd.parsers[f] = rd.parser
	}
	rd.parser.start(body)
	for {
		if r, err := rd.parser.next(); isEnd(err) || !rd.emit(r, err, nil, yield) {
			return
		}
	}
}
