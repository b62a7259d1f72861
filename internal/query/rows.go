package query

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
)

// Page is part of a result.
type Page struct {
	// Columns are the same on every page.
	Columns []Column `json:"-"`
	Rows    []Row    `json:"rows"`
	// Notice is set on the first page if the answer lacks readings that have expired, or may lack some that a shard is owed.
	Notice string `json:"notice,omitempty"`
	// Next is the Cursor of the next page, or "" if this is the last.
	Next string `json:"next,omitempty"`
}

// Memory estimates the bytes that the page's rows take.
func (p Page) Memory() (size int) {
	for _, row := range p.Rows {
		size += len(p.Columns)*cellBytes + textBytes(row)
	}
	return size
}

// textBytes counts one byte for each cell besides its text, so that it grows with the columns too.
func textBytes(row Row) (size int) {
	for _, c := range row.cells() {
		size += 1 + len(c.text)
		for name, value := range c.labels {
			size += len(name) + len(value)
		}
	}
	return size
}

// Column describes one cell of each row.
type Column struct {
	Name string
	kind cellType
}

type cellType int

const (
	textType cellType = iota
	// optionalTextType and numberType are the types whose cells may be null.
	optionalTextType
	numberType
	countType
	timeType
	labelsType
)

var (
	deviceColumn = Column{"device", textType}
	metricColumn = Column{"metric", textType}
	timeColumn   = Column{"ts", timeType}
	tagsColumn   = Column{"tags", labelsType}

	valueColumns  = []Column{deviceColumn, metricColumn, timeColumn, {"value", numberType}, {"text", textType}, tagsColumn}
	deviceColumns = []Column{deviceColumn, {"name", textType}, {"site", textType}, {"attributes", labelsType}}
)

// withUniqueNames adds underscores to a metric's column if it has the name of one of the first two columns or of the last.
func withUniqueNames(columns []Column) []Column {
	taken := map[string]int{}
	for _, column := range columns {
		taken[column.Name]++
	}
	for i := 2; i < len(columns)-1; i++ {
		if name := &columns[i].Name; taken[*name] > 1 {
			for taken[*name] > 0 {
				*name += "_"
			}
			taken[*name]++
		}
	}
	return columns
}

// Row is a [Value], a [Metric], a [Device], or a row whose columns depend on the request.
type Row interface{ cells() []cell }

// cell holds its value in the field that its column's type calls for. The zero cell is null, or empty if it cannot be null.
type cell struct {
	present bool
	text    string
	number  float64
	time    time.Time
	labels  map[string]string
}

// cellBytes is the size of a cell.
const cellBytes = 64

func textCell(text string) cell { return cell{present: true, text: text} }

// numberCell is null for a number that is not finite, which JSON could not hold.
func numberCell(number *float64) cell {
	if number == nil || math.IsNaN(*number) || math.IsInf(*number, 0) {
		return cell{}
	}
	return cell{present: true, number: *number}
}

// format gives a number the fewest digits that read back as the same float.
func (c cell) format(kind cellType) string {
	switch {
	case kind == countType:
		return strconv.FormatUint(uint64(c.number), 10)
	case kind == numberType && c.present:
		return compactJSON(c.number)
	case kind == timeType:
		return formatTime(c.time)
	case kind == labelsType && len(c.labels) > 0:
		return compactJSON(c.labels)
	}
	return c.text
}

func compactJSON[T float64 | string | map[string]string](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It fails only for a number that is not finite, which no cell holds.
	return strings.TrimSuffix(text.String(), "\n")
}

// Value is one stored value.
type Value struct {
	Device string            `json:"device"`
	Metric string            `json:"metric"`
	Time   time.Time         `json:"ts"`
	Value  *float64          `json:"value"`
	Text   string            `json:"text"`
	Tags   map[string]string `json:"tags"`
}

func (v *Value) cells() []cell {
	return []cell{textCell(v.Device), textCell(v.Metric), {time: v.Time}, numberCell(v.Value), textCell(v.Text), {labels: v.Tags}}
}

// Metric is the name of a value.
type Metric struct {
	Metric string `json:"metric"`
}

func (m *Metric) cells() []cell { return []cell{textCell(m.Metric)} }

// Device is a device's id, with whatever was imported about it.
type Device struct {
	Device     string            `json:"device"`
	Name       string            `json:"name"`
	Site       string            `json:"site"`
	Attributes map[string]string `json:"attributes"`
}

func (d *Device) cells() []cell {
	return []cell{textCell(d.Device), textCell(d.Name), textCell(d.Site), {labels: d.Attributes}}
}

// record is a step, or a wide row. Its first column is the device, and its last the tags.
type record struct {
	columns []Column
	values  []cell
}

func newRecord(columns []Column, device string, tags map[string]string) *record {
	values := make([]cell, len(columns))
	values[0], values[len(values)-1] = textCell(device), cell{labels: tags}
	return &record{columns, values}
}

func (r *record) cells() []cell { return r.values }

// MarshalJSON gives an object with a member for each column, in their order.
func (r *record) MarshalJSON() ([]byte, error) {
	var out bytes.Buffer
	for i, column := range r.columns {
		c := r.values[i]
		text := c.format(column.kind)
		switch {
		case !c.present && (column.kind == numberType || column.kind == optionalTextType):
			text = "null"
		case column.kind == labelsType && text == "":
			text = "{}"
		case column.kind == textType || column.kind == optionalTextType || column.kind == timeType:
			text = compactJSON(text)
		}
		out.WriteString("," + compactJSON(column.Name) + ":" + text)
	}
	out.WriteByte('}')
	out.Bytes()[0] = '{' // In place of the first comma.
	return out.Bytes(), nil
}
