package mapping

import (
	"bytes"
	"time"

	"github.com/saltline/saltline/internal/format/influx"
	"github.com/saltline/saltline/reading"
)

var lineFormat = &format{
	name:       "line",
	recognizes: isLineProtocol,
	newParser:  func(rd *Reader) parser { return &lineParser{rd: rd} },
}

// isLineProtocol looks at the first line that is no comment for a space, and a field after it.
func isLineProtocol(head []byte) bool {
	if !isText(head) {
		return false
	}
	for line := range bytes.Lines(head) {
		if line = trimStart(line); len(line) > 0 && line[0] != '#' {
			_, fields, _ := bytes.Cut(line, []byte(" "))
			return bytes.IndexByte(fields, '=') > 0
		}
	}
	return false
}

var lineMapping = &mapping{format: lineFormat}

// LineProtocol returns the route of InfluxDB's write API. With a precision of
// zero, a timestamp's size tells its unit.
func LineProtocol(precision time.Duration) Route {
	return Route{mapping: lineMapping, shape: &lineMapping.unnamed, precision: precision}
}

// lineParser reads InfluxDB line protocol.
type lineParser struct {
	rd    *Reader
	lines influx.Reader
}

func (p *lineParser) start(body []byte) {
	route, lines := &p.rd.route, &p.lines
	lines.Rules, lines.DeviceTags, lines.Device = p.rd.Rules, p.rd.DeviceTags, route.Device
	if lines.Precision = route.precision; lines.Precision == 0 {
		lines.Precision = epochUnit(route.mapping.timeFormat)
	}
	if route.shape.device != nil {
		// The route names the device, so every tag stays, and goes on telling series apart.
		lines.DeviceTags, lines.Device = nil, "named by the route"
	}
	lines.Start(body)
}

func (p *lineParser) next() (*reading.Reading, error) { return p.lines.Next() }

func (p *lineParser) line() int { return p.lines.Line() }

func (p *lineParser) keep(l *Leftover) { l.addLine(p.lines.Text()) }
