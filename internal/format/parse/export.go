package parse

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/reading"
)

// ownExport is a table of `saltline query`, which holds each value as it is stored: a number, a text or both.
type ownExport struct{ number, text int }

func (p *plan) findOwnExport() {
	metric, number, text := p.index("metric"), p.index("value"), p.index("text")
	if min(p.index("device"), p.index("ts"), metric, number, text) >= 0 && p.value < 0 && p.columns[text].role == asValue {
		p.metric, p.export = p.label(metric), &ownExport{number: number, text: text}
		p.label(number, text)
	}
}

func (e *ownExport) value(row table.Row, metric string) (reading.Value, error) {
	literal, text := row.Cell(e.number), row.Cell(e.text)
	if literal == "" {
		return reading.Text(metric, text), nil
	}
	number, err := strconv.ParseFloat(literal, 64)
	if err != nil {
		return reading.Value{}, fmt.Errorf("value %.64q is not a number", literal)
	}
	if text == "" {
		return reading.Float(metric, number), nil
	}
	both := reading.Untyped(metric, text)
	if spelled, isNumber, _ := both.Stored(); !isNumber || spelled != number {
		return both, fmt.Errorf("value %.64s and text %.64q disagree: leave one of them empty", literal, text)
	}
	return both, nil
}

// tagSet reads a column that holds all the tags of a row: as a JSON object, or as InfluxDB 1 writes them.
type tagSet struct {
	column  []int // holds one column, or none
	decoder reading.Decoder
	// Rows mostly repeat the tags of the one before.
	lastCell string
	last     reading.Reading
}

var (
	tagPair = regexp.MustCompile(`((?:\\.|[^\\=,])+)=((?:\\.|[^\\,])*)(?:,|$)`)
	escape  = regexp.MustCompile(`\\([ ,=])`)
)

func (p *plan) findTagSet(rules *reading.Rules) {
	p.tagSet.decoder.Rules = rules
	if i := p.index("tags"); i >= 0 && p.columns[i].role == asValue && (p.columns[i].sample == nil || p.columns[i].mostly(p.tagSet.parse)) {
		p.tagSet.column = p.label(i)
	}
}

// parse reads a cell into t.last. One that is no set of tags becomes a tag itself.
func (t *tagSet) parse(cell string) (ok bool) {
	t.lastCell = strings.Clone(cell)
	t.last.Reset()
	if strings.HasPrefix(cell, "{") {
		ok = t.decoder.AppendTags(&t.last, []byte(cell)) == nil
	} else if ok = tagPair.ReplaceAllString(cell, "") == ""; ok {
		for _, pair := range tagPair.FindAllStringSubmatch(t.lastCell, -1) {
			if pair[2] != "" { // InfluxDB lists a tag that the series lacks with no value.
				t.last.Tags = append(t.last.Tags, reading.Tag{Name: escape.ReplaceAllString(pair[1], "$1"), Value: escape.ReplaceAllString(pair[2], "$1")})
			}
		}
	}
	if !ok {
		t.last.Tags = append(t.last.Tags[:0], reading.Tag{Name: "tags", Value: t.lastCell})
	}
	return ok
}

func (t *tagSet) appendTo(r *reading.Reading, row table.Row) {
	for _, i := range t.column {
		if row.Cell(i) != t.lastCell {
			t.parse(row.Cell(i))
		}
		r.Tags = append(r.Tags, t.last.Tags...)
	}
}

// hasAny reports whether any of the rows has a tag with one of the names.
func (t *tagSet) hasAny(rows []table.Row, names []string) bool {
	var r reading.Reading
	for _, row := range rows {
		t.appendTo(&r, row)
	}
	return slices.ContainsFunc(r.Tags, func(tag reading.Tag) bool { return slices.Contains(names, tag.Name) })
}
