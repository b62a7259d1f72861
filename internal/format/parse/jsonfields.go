package parse

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/reading"
)

// maxSampleFields bounds what a sample of JSON records may teach.
const maxSampleFields = 2000

// jsonFields lays JSON records out as rows, with a column for each dotted name in a sample.
type jsonFields struct {
	names    []string
	columns  map[string]int
	learning bool
	// hasPairs is set if the sample has a list of names and values.
	hasPairs bool

	decoder reading.Decoder
	// reading holds every field of the record at hand as a value.
	reading reading.Reading
	// columnOf gives the column of each of those values, or -1.
	columnOf []int
	cells    []string
}

func sampleJSON(head []byte, list string, rules *reading.Rules) (*jsonFields, []table.Row) {
	f := &jsonFields{columns: map[string]int{}, learning: true, decoder: reading.Decoder{Rules: rules}}
	records := jsonRecords{text: textstream.FromBytes(head), list: list}
	var rows []table.Row
	for range table.SampleRows {
		record, _, err := records.next()
		if err != nil && !errors.As(err, &splitError{}) {
			break
		}
		if row, err := f.flatten(record); err == nil {
			rows = append(rows, row.Clone())
		}
	}
	if _, isRadio := f.columns["model"]; isRadio {
		f.column("channel") // part of the device for some models, which may come later
	}
	if _, isExport := f.columns["text"]; isExport {
		f.column("value") // null for as long as the values are text
	}
	f.learning = false
	return f, rows
}

// twin returns a jsonFields with the same columns and buffers of its own.
func (f *jsonFields) twin() *jsonFields {
	return &jsonFields{names: f.names, columns: f.columns, hasPairs: f.hasPairs, decoder: reading.Decoder{Rules: f.decoder.Rules}}
}

// hasTime reports whether the records have a time at their top level.
func (f *jsonFields) hasTime() bool {
	return slices.ContainsFunc(f.names, func(name string) bool { return isOneOf(timeNames, name) && name != "data" })
}

// holdsDeep reports whether a list lies so deep in the records that it is a detail of each.
func (f *jsonFields) holdsDeep(list string) bool {
	return slices.ContainsFunc(f.names, func(name string) bool {
		path, _, found := strings.Cut(name, "."+list+".0.")
		return found && strings.Contains(path, ".")
	})
}

func (f *jsonFields) column(name string) int {
	i, known := f.columns[name]
	switch {
	case known:
		return i
	case !f.learning || len(f.names) == maxSampleFields:
		return -1
	}
	name = strings.Clone(name)
	f.columns[name], f.names = len(f.names), append(f.names, name)
	return len(f.names) - 1
}

// flatten returns the record as a row, which is valid until the next call.
func (f *jsonFields) flatten(record []byte) (table.Row, error) {
	if len(record) == 0 || record[0] != '{' {
		return table.Row{}, errors.New("not a JSON object")
	}
	err := f.decode(record)
	if err != nil {
		if mended, changed := reading.NullNonFinite(record); changed {
			err = f.decode(mended)
		}
	}
	if err != nil {
		return table.Row{}, err
	}
	if f.learning || f.hasPairs {
		f.namePairs()
	}
	clear(f.cells)
	for n, value := range f.reading.Values {
		// Records mostly repeat the order of the one before.
		if n == len(f.columnOf) {
			f.columnOf = append(f.columnOf, -1)
		}
		if i := f.columnOf[n]; i < 0 || f.names[i] != value.Name {
			f.columnOf[n] = f.column(value.Name)
		}
		for len(f.cells) < len(f.names) {
			f.cells = append(f.cells, "")
		}
		if i := f.columnOf[n]; i >= 0 {
			f.cells[i] = value.Text
		}
	}
	return table.Row{Cells: f.cells}, nil
}

func (f *jsonFields) decode(record []byte) error {
	f.reading.Reset()
	f.decoder.Reset()
	err := f.decoder.AppendValues(&f.reading, "", record)
	if f.reading.Skipped > 0 && bytes.Contains(record, []byte(reading.KeyAsText)) {
		var declared struct {
			AsText map[string]*struct{} `json:"as_text"`
		}
		_ = json.Unmarshal(record, &declared) // Anything else under that name is a field like any other.
		f.reading.Skipped = max(0, f.reading.Skipped-len(declared.AsText))
		keepText(f.reading.Values, func(name string) bool {
			_, isText := declared.AsText[strings.TrimPrefix(name, "values.")]
			return isText
		})
	}
	return err
}

// keepText makes text of the quoted numbers with such names.
func keepText(values []reading.Value, such func(name string) bool) {
	for i := range values {
		if v := &values[i]; v.Kind == reading.KindQuotedNumber && such(v.Name) {
			v.Kind = reading.KindText
		}
	}
}

const pairNames = metricNames + " n id"

// elementField is a field of an object in a list, as in "sensors.0.value".
var elementField = regexp.MustCompile(`^.+\.\d+\.([^.]+)$`)

// namePairs names the values in a list such as [{"name":"temp","value":21.5}] by their names, since
// their positions may change from record to record. Another field of the element becomes "temp.unit".
func (f *jsonFields) namePairs() {
	values, kept := f.reading.Values, f.reading.Values[:0]
	for len(values) > 0 {
		prefix, size, name, value := "", 1, -1, -1
		if match := elementField.FindStringSubmatch(values[0].Name); match != nil {
			prefix = strings.TrimSuffix(values[0].Name, match[1])
			for size = 0; size < len(values) && strings.HasPrefix(values[size].Name, prefix); size++ {
				switch key := values[size].Name[len(prefix):]; {
				case isOneOf("value val v", key):
					value = size
				case values[size].Kind == reading.KindText && isOneOf(pairNames, key) &&
					(name < 0 || rank(pairNames, key) < rank(pairNames, values[name].Name[len(prefix):])):
					name = size
				}
			}
		}
		if name < 0 || value < 0 {
			kept = append(kept, values[:size]...)
		} else {
			f.hasPairs = true
			metric := values[name].Text
			for i, v := range values[:size] {
				if v.Name = metric + "." + v.Name[len(prefix):]; i == value {
					v.Name = metric
				}
				if i != name {
					kept = append(kept, v)
				}
			}
		}
		values = values[size:]
	}
	f.reading.Values = kept
}
