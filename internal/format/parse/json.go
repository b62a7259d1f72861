package parse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/reading"
)

// jsonReader reads each record through a mapping: the user's, or the built-in one if the
// records are what the gateway takes. Any others are flattened and read like rows of a table.
type jsonReader struct {
	options Options
	records jsonRecords

	route *mapping.Route

	fields *jsonFields
	plan   *plan
	times  *timeReader
}

func newJSONReader(text *textstream.Stream, options Options) (*jsonReader, error) {
	j := &jsonReader{options: options, route: options.Mapping}
	j.records = jsonRecords{text: text, list: options.Records}
	if j.route != nil {
		return j, nil
	}
	head, whole, err := text.Head(1)
	if err != nil {
		return nil, err
	}
	var sample []table.Row
	j.fields, sample = sampleJSON(head, options.Records, options.Rules)
	if options.Records == "" && !j.fields.hasTime() {
		const mostLists = 20
		for _, match := range listStart.FindAllSubmatch(head, mostLists) {
			list := string(match[1])
			if fields, rows := sampleJSON(head, list, options.Rules); fields.hasTime() && !j.fields.holdsDeep(list) {
				j.records.list, j.fields, sample = list, fields, rows
				break
			}
		}
	}
	if whole && len(bytes.Trim(head, "[] \t\r\n")) == 0 {
		return nil, ErrNoRows
	}
	if len(sample) == 0 && (whole || options.Records != "") {
		return nil, stopf(`the file has no records: they are JSON objects such as {"device":"a","time":"2026-12-30T10:00:00Z","temp":21.5}`)
	}
	if len(sample) == 0 { // The first record is too large to learn from.
		return j, j.useBuiltInMapping()
	}
	columns := make([]column, len(j.fields.names))
	for i, name := range j.fields.names {
		columns[i].name = name
	}
	if j.plan, err = newPlan(columns, sample, &j.options); err != nil {
		if j.records.list != "" {
			err = fmt.Errorf("%w. Only the records in %q are read; for fields around that list, use --mapping with \"each\"", err, j.records.list)
		}
		return nil, err
	}
	if j.times, err = newTimeReader(j.plan, &j.options, newDateOrder(&j.options), j.lookAhead); err != nil {
		return nil, err
	}
	var ahead lookAhead
	native := j.isNative()
	if !native {
		ahead = j.lookAhead
	}
	separated, err := j.plan.separateSeries(&j.options, ahead)
	if err != nil {
		return nil, err
	}
	if native && !separated {
		return j, j.useBuiltInMapping()
	}
	return j, nil
}

// isNative reports whether the gateway would find the device and the time where the plan does.
func (j *jsonReader) isNative() bool {
	p, o := j.plan, &j.options
	if len(p.device) != 1 || len(p.time) != 1 || p.metric != nil || p.offset != nil || j.fields.hasPairs || o.TimeFormat != (TimeFormat{}) || o.Zone != nil ||
		o.DeviceFields != nil || o.hasFieldFlags() {
		return false
	}
	when := &p.columns[p.time[0]]
	return slices.Contains(reading.DeviceKeys(), p.columns[p.device[0]].name) &&
		slices.Contains(reading.TimeKeys(), when.name) &&
		when.mostly(func(cell string) bool {
			_, err := reading.ParseTime(cell, nil)
			return err == nil && (isEpoch(cell) != isDate(cell))
		})
}

func (j *jsonReader) useBuiltInMapping() error {
	route, err := formatRoute("json", &j.options)
	j.route = &route
	if j.times != nil { // It reads no more than this, to know whether the times state a zone.
		_, _ = j.times.read(table.Row{Cells: slices.Repeat(j.plan.columns[j.plan.time[0]].sample[:1], len(j.plan.columns))})
	}
	return err
}

func (j *jsonReader) Read(yield func(Fragment) bool) error {
	j.records.cutter.ByLine = j.route != nil
	for {
		record, line, err := j.records.next()
		fragment := Fragment{row: Row{Line: line}}
		if j.records.cutter.InArray() {
			fragment.row.Element = j.records.count
		}
		switch {
		case err == nil && isComment(record):
			continue
		case err == nil && j.route != nil:
			fragment.text = record
		case err == nil:
			r, err := j.readFlat(record, line)
			if _, stop := errors.AsType[StopError](err); stop {
				return fmt.Errorf("line %d: %w", line, err)
			}
			fragment.row = finish(fragment.row, r, err, &j.options)
		case errors.Is(err, io.EOF):
			return nil
		case errors.As(err, &splitError{}):
			fragment.row.Err = err
		default:
			return fmt.Errorf("line %d: %w", line, err)
		}
		if !yield(fragment) {
			return nil
		}
	}
}

func (j *jsonReader) newParser() fragmentParser {
	if j.route == nil {
		return nil
	}
	route := *j.route
	route.Device = j.options.Device
	return newMappedParser(route, &j.options)
}

func isComment(record []byte) bool {
	return record[0] == '#' || bytes.HasPrefix(record, []byte("//")) || bytes.HasPrefix(record, []byte("```"))
}

func (j *jsonReader) readFlat(record []byte, line int) (*reading.Reading, error) {
	row, err := j.fields.flatten(record)
	if err != nil {
		return nil, err
	}
	r := &j.fields.reading
	row.Line = line
	if r.Time, err = j.times.read(row); err != nil {
		return nil, err
	}
	metric, err := j.plan.identify(row, r)
	if err != nil {
		return nil, err
	}
	kept := r.Values[:0]
	for n, value := range r.Values {
		switch i := j.fields.columnOf[n]; {
		case strings.HasPrefix(value.Name, "tags.") && (i < 0 || j.plan.columns[i].role == asTag && value.Text == ""):
			r.Tags = append(r.Tags, reading.Tag{Name: value.Name[len("tags."):], Value: value.Text})
		case i < 0 || j.plan.columns[i].role <= asText:
			if i >= 0 && j.plan.columns[i].role == asText {
				value.Kind = reading.KindText
			}
			value.Name = j.plan.metricOf(i, strings.TrimPrefix(value.Name, "values."), metric)
			kept = append(kept, value)
		}
	}
	r.Values = kept
	err = j.plan.complete(row, metric, r)
	j.times.place(r)
	return r, err
}

// finish fills in a row that has only its place in the file. Parsers call it concurrently.
func finish(row Row, r *reading.Reading, err error, options *Options) Row {
	if err == nil && r.Time.IsZero() && !options.ArrivalTime {
		err = errNoTime
	}
	if row.Reading, row.Err = r, err; err != nil {
		return row
	}
	dropMissing(r, options.Missing)
	return row
}

// dropMissing takes out the values that --missing names.
func dropMissing(r *reading.Reading, missing []string) {
	if len(missing) > 0 {
		before := len(r.Values)
		r.Values = slices.DeleteFunc(r.Values, func(v reading.Value) bool {
			return slices.Contains(missing, v.Text) || v.Kind != reading.KindText && isSentinel(v.Text, missing)
		})
		r.Skipped += before - len(r.Values)
	}
}

func (j *jsonReader) lookAhead(visit func(row table.Row, live bool) bool) error {
	ahead, err := j.records.text.Ahead()
	if err != nil {
		return err
	}
	defer ahead.Close()
	records, fields := j.records, j.fields.twin()
	for records.text = ahead; ; {
		switch record, line, err := records.next(); {
		case err == nil:
			row, err := fields.flatten(record)
			if row.Line = line; err == nil && !visit(row, j.records.text.Live()) {
				return nil
			}
		case errors.Is(err, io.EOF):
			return nil
		case !errors.As(err, &splitError{}):
			return err
		}
	}
}

func (j *jsonReader) Facts() []Fact {
	format := "JSON"
	if j.records.list != "" {
		format += fmt.Sprintf(", records in %q", j.records.list)
	}
	switch {
	case j.plan == nil:
		return []Fact{{"format", format + ", read through a mapping"}}
	case j.route != nil:
		return append([]Fact{{"format", format + ", read as the gateway reads it"}}, j.plan.facts(j.times)[:2]...)
	}
	return append([]Fact{{"format", format}}, j.plan.facts(j.times)...)
}

func (j *jsonReader) Notes() []string {
	if j.times == nil {
		return nil
	}
	return j.times.notes()
}
