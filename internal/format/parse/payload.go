package parse

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/saltline/saltline/internal/format/influx"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/reading"
)

// payloadReader feeds a format that the gateway takes to the gateway's parser, many whole payloads at a time.
type payloadReader struct {
	options Options
	text    *textstream.Stream
	route   mapping.Route
	// whole returns as much of a text as can be parsed without what follows, or nil.
	whole func(text []byte) []byte
	facts []Fact

	// These follow the comments in an export of InfluxDB 1.
	firstDatabase, database string
	context                 []reading.Tag
}

// recognize names the format of head if it is one of the gateway's other than JSON and line protocol.
func recognize(head []byte, options *Options) string {
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))
	switch name := mapping.Recognize(head); {
	case options.Format != "" || options.Mapping != nil || options.Records != "" || name == "line",
		name == "form" && !bytes.Contains(firstLine, []byte("&")),                                                        // such as "sep=;" above a table
		name == "thingsboard-gateway" && options.Device != "",                                                            // Then its key names a list, not a device.
		name == "senml" && !utf8.Valid(firstLine) && bytes.Count(head, []byte("\n")) > 1 && bytes.IndexByte(head, 0) < 0: // Shift JIS can start as CBOR does.
		return ""
	default:
		return name
	}
}

func newPayloadReader(text *textstream.Stream, head []byte, format string, options Options) (Reader, error) {
	if options.hasFieldFlags() || options.DeviceFields != nil {
		return nil, stopf("this is %s, which says itself what its device, time and values are: leave out the field flags, or give --format", format)
	}
	route, err := formatRoute(format, &options)
	if err != nil {
		return nil, StopError{err}
	}
	p := &payloadReader{options: options, text: text, route: route, facts: []Fact{{"format", format + ", read as the gateway reads it"}}}
	switch start := bytes.TrimSpace(head)[0]; {
	case start == '{':
		options.Mapping = &route
		return newJSONReader(text, options)
	case start == '[':
		p.whole = func(text []byte) []byte { return text[:max(afterLast(text, "]\n"), afterLast(text, "]\r\n"))] }
	case start < utf8.RuneSelf:
		p.whole = func(text []byte) []byte { return text[:afterLast(text, "\n")] }
	default:
		p.whole = func([]byte) []byte { return nil } // A binary file is one payload.
	}
	return p, nil
}

// formatRoute reads one format, which spares recognising it again in each fragment.
func formatRoute(format string, options *Options) (mapping.Route, error) {
	set, err := mapping.NewSet([]mapping.Config{{Name: "file", Format: format, Timezone: options.Zone.String()}})
	if err != nil {
		return mapping.Route{}, err
	}
	route, err := set.Named("file")
	route.Device = options.Device
	return route, err
}

// afterLast returns where the last end in text ends, or 0.
func afterLast(text []byte, end string) int {
	if at := bytes.LastIndex(text, []byte(end)); at >= 0 {
		return at + len(end)
	}
	return 0
}

// lineSample is what the first lines of a text hold, if they are line protocol.
type lineSample struct {
	good, bad, timed int
	tags             []string
}

func sampleLines(head []byte) (s lineSample) {
	const enough = 200
	lines := influx.Reader{Device: "any"}
	for r, err := range lines.Read(head) {
		if s.good+s.bad == enough {
			break
		}
		if errors.Is(err, influx.ErrStatement) {
			continue
		} else if err != nil {
			s.bad++
			continue
		}
		if s.good++; !r.Time.IsZero() {
			s.timed++
		}
		for _, tag := range r.Tags {
			if !slices.Contains(s.tags, tag.Name) {
				s.tags = append(s.tags, strings.Clone(tag.Name))
			}
		}
	}
	return s
}

func isLineProtocol(head []byte) bool {
	sample := sampleLines(head)
	return sample.good > 0 && sample.good >= sample.bad
}

func newLineReader(text *textstream.Stream, head []byte, options Options) (Reader, error) {
	switch {
	case len(options.DeviceFields) > 1:
		return nil, stopf("--device-field names one tag of line protocol, not several")
	case options.hasFieldFlags():
		return nil, stopf("line protocol says itself what its time, tags and fields are: of the field flags, only --device-field applies")
	case options.Device != "":
		options.DeviceTags = nil
	case options.DeviceFields != nil:
		options.DeviceTags = options.DeviceFields
	}
	sample := sampleLines(head)
	namesDevice := func(tag string) bool { return slices.Contains(options.DeviceTags, tag) }
	switch {
	case sample.good == 0:
	case options.Device == "" && !slices.ContainsFunc(sample.tags, namesDevice):
		return nil, stopf("no tag names the device: give --device NAME, or --device-field with one of the tags %q", sample.tags)
	case sample.timed == 0 && !options.ArrivalTime:
		return nil, stopf("the lines have no timestamps: give --arrival-time to store them as of now")
	}
	device, unit := describeDeviceTags(options.DeviceTags), "the unit that their size tells"
	if options.Device != "" {
		device = strconv.Quote(options.Device) + " for every row"
	}
	if options.TimeFormat.unit != 0 {
		unit = "units of " + options.TimeFormat.unit.String()
	}
	route := mapping.LineProtocol(options.TimeFormat.unit)
	route.Device = options.Device
	facts := []Fact{{"format", "line protocol"}, {"device", device}, {"time", "timestamps in " + unit}}
	return &payloadReader{options: options, text: text, route: route, whole: wholeLines, facts: facts}, nil
}

func (p *payloadReader) Read(yield func(Fragment) bool) error {
	for atEOF := false; !atEOF || len(p.text.Window()) > 0; {
		if !atEOF && len(p.whole(p.text.Window())) == 0 {
			if err := p.text.Fill(); errors.Is(err, io.EOF) {
				atEOF = true
			} else if err != nil {
				return fmt.Errorf("line %d: %w", p.text.Line(), err)
			}
		}
		text := p.text.Window()
		if !atEOF {
			text = p.whole(text)
		}
		if text = p.followContext(text); len(text) > 0 && !yield(Fragment{row: Row{Line: p.text.Line()}, text: text, tags: p.context}) {
			return nil
		}
		p.text.Consume(len(text), bytes.Count(text, []byte{'\n'}))
	}
	return nil
}

// followContext returns text up to the next comment with which an export of InfluxDB 1 changes the
// database or the retention policy. Any but the first database and the default policy become tags.
func (p *payloadReader) followContext(text []byte) []byte {
	if bytes.HasPrefix(text, []byte("# CONTEXT-")) {
		line, _, _ := bytes.Cut(text, []byte("\n"))
		key, name, _ := strings.Cut(string(line), ":")
		if name = strings.TrimSpace(name); key == "# CONTEXT-DATABASE" {
			p.firstDatabase, p.database, name = cmp.Or(p.firstDatabase, name), name, ""
		}
		if p.context = nil; p.database != p.firstDatabase {
			p.context = append(p.context, reading.Tag{Name: "database", Value: p.database})
		}
		if name != "" && name != "autogen" {
			p.context = append(p.context, reading.Tag{Name: "retention_policy", Value: name})
		}
	}
	if next := bytes.Index(text[min(1, len(text)):], []byte("# CONTEXT-")); next >= 0 && text[next] == '\n' {
		return text[:next+1]
	}
	return text
}

func (p *payloadReader) newParser() fragmentParser { return newMappedParser(p.route, &p.options) }

// mappedParser reads the text of fragments as the gateway reads a body.
type mappedParser struct {
	route   mapping.Route
	options *Options
	mapper  mapping.Reader
}

func newMappedParser(route mapping.Route, options *Options) fragmentParser {
	return (&mappedParser{route, options, mapping.Reader{Rules: options.Rules, DeviceTags: options.DeviceTags}}).parse
}

func (m *mappedParser) parse(fragment *Fragment, yield func(Row) bool) bool {
	for r, err := range m.mapper.Read(m.route, fragment.text) {
		if err == nil {
			r.Tags = append(r.Tags, fragment.tags...)
		} else if errors.Is(err, influx.ErrStatement) {
			continue
		}
		row := fragment.row
		if row.Line += m.mapper.Line() - 1; !yield(finish(row, r, err, m.options)) {
			return false
		}
	}
	return true
}

// wholeLines returns text up to a line end that is not inside a string, or nil. A string may
// span lines, so a line that opens one is held back until it closes, or until so much has
// followed that it must be a stray quote.
func wholeLines(text []byte) []byte {
	const maxStringBytes = 64 << 10 // InfluxDB's own limit
	end := bytes.LastIndexAny(text, "\r\n") + 1
	recent := max(0, end-maxStringBytes)
	if quote := recent + bytes.LastIndexByte(text[recent:end], '"'); quote > recent && text[quote-1] == '=' {
		end = bytes.LastIndexAny(text[:quote], "\r\n") + 1
	}
	if end == 0 {
		return nil
	}
	return text[:end]
}

func (p *payloadReader) Facts() []Fact { return p.facts }

func (*payloadReader) Notes() []string { return nil }

func describeDeviceTags(tags []string) string {
	return "the first of the tags " + strings.Join(tags, ", ")
}
