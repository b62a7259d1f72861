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

	"github.com/saltline/saltline/internal/format/influx"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/reading"
)

// lineReader feeds InfluxDB line protocol to the gateway's parser, many whole lines at a time.
type lineReader struct {
	options Options
	text    *textstream.Stream
	lines   influx.Reader // only its settings: each parser has a copy

	firstDatabase, database string
	context                 []reading.Tag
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

func newLineReader(text *textstream.Stream, head []byte, options Options) (*lineReader, error) {
	l := &lineReader{options: options, text: text}
	l.lines = influx.Reader{DeviceTags: options.DeviceTags, Precision: options.TimeFormat.unit, Rules: options.Rules}
	switch {
	case len(options.DeviceFields) > 1:
		return nil, stopf("--device-field names one tag of line protocol, not several")
	case options.TimeFields != nil || options.TagFields != nil || options.TextFields != nil || options.IgnoreFields != nil || options.MetricField != "":
		return nil, stopf("line protocol says itself what its time, tags and fields are: of the field flags, only --device-field applies")
	case options.Device != "":
		l.lines.Device, l.lines.DeviceTags = options.Device, nil
	case options.DeviceFields != nil:
		l.lines.DeviceTags = options.DeviceFields
	}
	sample := sampleLines(head)
	namesDevice := func(tag string) bool { return slices.Contains(l.lines.DeviceTags, tag) }
	switch {
	case sample.good == 0:
	case options.Device == "" && !slices.ContainsFunc(sample.tags, namesDevice):
		return nil, stopf("no tag names the device: give --device NAME, or --device-field with one of the tags %q", sample.tags)
	case sample.timed == 0 && !options.ArrivalTime:
		return nil, stopf("the lines have no timestamps: give --arrival-time to store them as of now")
	}
	return l, nil
}

func (l *lineReader) Read(yield func(Fragment) bool) error {
	for atEOF := false; !atEOF || len(l.text.Window()) > 0; {
		if !atEOF && wholeLines(l.text.Window()) == nil {
			if err := l.text.Fill(); errors.Is(err, io.EOF) {
				atEOF = true
			} else if err != nil {
				return fmt.Errorf("line %d: %w", l.text.Line(), err)
			}
		}
		text := l.text.Window()
		if !atEOF {
			text = wholeLines(text)
		}
		if text = l.followContext(text); len(text) > 0 && !yield(Fragment{row: Row{Line: l.text.Line()}, text: text, tags: l.context}) {
			return nil
		}
		l.text.Consume(len(text), bytes.Count(text, []byte{'\n'}))
	}
	return nil
}

// followContext returns text up to the next comment with which an export of InfluxDB 1 changes the
// database or the retention policy. Any but the first database and the default policy become tags.
func (l *lineReader) followContext(text []byte) []byte {
	if bytes.HasPrefix(text, []byte("# CONTEXT-")) {
		line, _, _ := bytes.Cut(text, []byte("\n"))
		key, name, _ := strings.Cut(string(line), ":")
		if name = strings.TrimSpace(name); key == "# CONTEXT-DATABASE" {
			l.firstDatabase, l.database, name = cmp.Or(l.firstDatabase, name), name, ""
		}
		if l.context = nil; l.database != l.firstDatabase {
			l.context = append(l.context, reading.Tag{Name: "database", Value: l.database})
		}
		if name != "" && name != "autogen" {
			l.context = append(l.context, reading.Tag{Name: "retention_policy", Value: name})
		}
	}
	if next := bytes.Index(text[min(1, len(text)):], []byte("# CONTEXT-")); next >= 0 && text[next] == '\n' {
		return text[:next+1]
	}
	return text
}

func (l *lineReader) newParser() fragmentParser {
	lines := l.lines
	return func(fragment *Fragment, yield func(Row) bool) bool {
		for r, err := range lines.Read(fragment.text) {
			if err == nil {
				r.Tags = append(r.Tags, fragment.tags...)
			}
			if !errors.Is(err, influx.ErrStatement) && !yield(l.finish(fragment.row.Line+lines.Line()-1, r, err)) {
				return false
			}
		}
		return true
	}
}

func (l *lineReader) finish(line int, r *reading.Reading, err error) Row {
	row := Row{Line: line, Reading: r, Err: err}
	if err == nil {
		dropMissing(r, l.options.Missing)
		if r.Time.IsZero() && !l.options.ArrivalTime {
			row.Err = errNoTime
		}
	}
	return row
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

func (l *lineReader) Facts() []Fact {
	device := strconv.Quote(l.lines.Device) + " for every row"
	if l.lines.Device == "" {
		device = describeDeviceTags(l.lines.DeviceTags)
	}
	unit := "the unit that their size tells"
	if l.lines.Precision != 0 {
		unit = "units of " + l.lines.Precision.String()
	}
	return []Fact{{"format", "line protocol"}, {"device", device}, {"time", "timestamps in " + unit}}
}

func (*lineReader) Notes() []string { return nil }

func describeDeviceTags(tags []string) string {
	return "the first of the tags " + strings.Join(tags, ", ")
}
