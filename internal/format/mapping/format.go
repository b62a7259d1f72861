package mapping

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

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
	name      string
	newParser func(*Reader) parser
}

// formats are what a mapping's format may be. A parser and a row here make
// a new one work over HTTP and MQTT, in the relay and in a replay.
var formats = []*format{jsonFormat, lineFormat}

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
		if r, err := rd.parser.next(); errors.Is(err, io.EOF) || !rd.emit(r, err, nil, yield) {
			return
		}
	}
}
