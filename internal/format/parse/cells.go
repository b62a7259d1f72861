package parse

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/text/width"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/internal/support/notation"
	"github.com/saltline/saltline/reading"
)

// cellReader turns the cells of a table into values, and weighs what they show about its
// decimal mark.
type cellReader struct {
	options   *Options
	delimiter byte
	ahead     lookAhead
	columns   []valueColumn

	marks    notation.Marks // those shown anywhere in the table
	surveyed bool
	assumed  bool            // 1.234 was read with a point, for want of any sign of a comma
	borrowed string          // tells of the first cell that other columns made a thousand times larger
	decoder  reading.Decoder // reads cells that hold JSON
	digits   []byte          // holds the rewritten numbers of the row at hand
}

type valueColumn struct {
	index int
	name  string
	marks notation.Marks // those shown in this column
	// In a column of words, "none" and "unknown" are words too.
	words, onlyText, isJSON bool
	// unit follows the numbers, as in "61.5 °C". A column with several units has none, and stays text.
	unit string
	// grouped marks a column such as 947 and 1,360. As decimals, these would be in two formats.
	grouped bool
}

func newCellReader(p *plan, options *Options, delimiter byte, ahead lookAhead) *cellReader {
	cr := &cellReader{options: options, delimiter: delimiter, ahead: ahead, decoder: reading.Decoder{Rules: options.Rules}}
	for i, c := range p.columns {
		if c.role != asValue && c.role != asText {
			continue
		}
		isState := isOneOf(valueNames, c.name) // It mixes the metrics or devices of a long table.
		cr.columns = append(cr.columns, valueColumn{
			index: i, name: c.name, words: c.isWords() && !isState, onlyText: c.role == asText || c.declared == table.Text, isJSON: c.declared == table.JSON,
		})
		col := &cr.columns[len(cr.columns)-1]
		if c.declared == table.Number {
			col.marks = notation.Point
		} else if first := slices.IndexFunc(c.sample, isQuantity); !col.onlyText && c.mostly(isQuantity) {
			col.unit = unitOf(c.sample[first])
		}
		var bare, padded bool
		for _, cell := range c.sample {
			marks, open := cr.weigh(col, cell)
			bare = bare || marks == notation.EitherMark && !open && strings.Trim(cell, "0") != ""
			padded = padded || open && strings.Contains(cell, ",") && strings.HasSuffix(cell, "0")
		}
		col.grouped = bare && padded
	}
	return cr
}

// appendValues adds the values of a row to r. metric is the row's part of their names.
func (cr *cellReader) appendValues(r *reading.Reading, p *plan, row table.Row, metric string) error {
	cr.digits = cr.digits[:0]
	cr.decoder.Reset()
	for i := range cr.columns {
		col := &cr.columns[i]
		cell := row.Cell(col.index)
		if table.Blank(cell) && (cell == "" || !col.onlyText) {
			continue
		}
		name := p.metricOf(col.index, col.name, metric)
		if col.isJSON {
			first := len(r.Values)
			if err := cr.decoder.AppendValues(r, name, []byte(cell)); err != nil {
				return err
			}
			keepText(r.Values[first:], func(string) bool { return true })
			continue
		}
		// The value is filled where it lies, which is much faster than copying it there.
		r.Values = append(r.Values, reading.Value{})
		value := &r.Values[len(r.Values)-1]
		ok, err := cr.read(col, cell, value)
		if err != nil {
			return err
		}
		if value.Name = name; !ok {
			r.Values = r.Values[:len(r.Values)-1]
			r.Skipped++
		}
	}
	return nil
}

// marksOf is notation.MarksOf, but does not take an IP address for twelve digits.
func marksOf(cell string) (marks notation.Marks, open bool) {
	if marks, open = notation.MarksOf(cell); marks == notation.Comma && strings.Count(cell, ".") == 3 {
		if _, err := netip.ParseAddr(cell); err == nil {
			return 0, false
		}
	}
	return marks, open
}

func (cr *cellReader) weigh(col *valueColumn, cell string) (marks notation.Marks, open bool) {
	if marks, open = marksOf(col.bare(cell)); marks != notation.EitherMark && !col.onlyText {
		col.marks |= marks
		cr.marks |= marks
	}
	return marks, open
}

// read fills a zero value from a cell that is not empty. ok is false if the cell says that there is none.
func (cr *cellReader) read(col *valueColumn, cell string, value *reading.Value) (ok bool, err error) {
	if col.onlyText {
		*value = reading.Text("", cell)
		return !slices.Contains(cr.options.Missing, cell), nil
	}
	// Most cells are plain numbers whose meaning is settled, and are used as they are.
	number := cell
	length, _ := notation.JSONLength(cell)
	if length < len(cell) || (col.marks != notation.Point || cr.options.Decimal == notation.Comma) && strings.Contains(cell, ".") {
		cell = col.bare(cell)
		if strings.HasPrefix(cell, "\xef") && isNumber(width.Narrow.String(cell)) { // as full-width digits start
			cell = width.Narrow.String(cell)
		}
		mark, open := cr.weigh(col, cell)
		if open {
			if mark, err = cr.settle(col, cell); err != nil {
				return false, err
			}
		}
		if mark == 0 {
			*value, ok = readWord(cell, col.words)
			return ok && !slices.Contains(cr.options.Missing, cell), nil
		}
		start := len(cr.digits)
		cr.digits, _ = notation.AppendNumber(cr.digits, cell, mark)
		number = borrow.String(cr.digits[start:])
	}
	value.Text = number
	return !isSentinel(number, cr.options.Missing), nil
}

func readWord(cell string, amongWords bool) (value reading.Value, ok bool) {
	switch {
	case strings.EqualFold(cell, "true"):
		return reading.Bool("", true), true
	case strings.EqualFold(cell, "false"):
		return reading.Bool("", false), true
	}
	return reading.Text("", cell), amongWords || !notation.Missing(cell)
}

// isSentinel reports whether number is one of those that stand for no value: -200.0 is -200.
func isSentinel(number string, missing []string) bool {
	for _, sentinel := range missing {
		want, isNumber := numberOf(sentinel)
		if got, _ := numberOf(number); isNumber && got == want {
			return true
		}
	}
	return false
}

// settle returns the decimal mark for a cell such as 1.234 or 1,234: that of its column, or
// failing that the one of the whole table.
func (cr *cellReader) settle(col *valueColumn, cell string) (notation.Marks, error) {
	if cr.options.Decimal != 0 {
		return cr.options.Decimal, nil
	}
	shown := func() notation.Marks {
		if col.marks == 0 && cr.marks != notation.EitherMark && (!col.grouped || cr.marks == notation.Point) {
			return cr.marks
		}
		return col.marks
	}
	pointIsUsual := !strings.Contains(cell, ",") && cr.marks&notation.Comma == 0
	// Where commas part the cells, a decimal comma needs quotes and is rare enough to go by the sample.
	if pointIsUsual && cr.delimiter == ',' {
		col.marks = notation.Point
	}
	if shown() == 0 && !cr.surveyed {
		cr.surveyed = true
		err := cr.ahead(func(row table.Row, _ bool) bool {
			for i := range cr.columns {
				cr.weigh(&cr.columns[i], row.Cell(cr.columns[i].index))
			}
			cr.surveyed = shown() == 0
			return cr.surveyed
		})
		if err != nil {
			return 0, StopError{err}
		}
	}
	switch mark := shown(); {
	case mark == notation.Point || mark == notation.Comma:
		if cr.borrowed == "" && col.marks == 0 && strings.Contains(cell, ".") == (mark == notation.Comma) {
			cr.borrowed = fmt.Sprintf("%s in column %q was read as thousands, going by the decimal mark of the other columns; --decimal overrules that", cell, col.name)
		}
		return mark, nil
	case cr.marks == 0 && pointIsUsual && cr.delimiter != ';':
		cr.assumed = true
		return notation.Point, nil
	}
	return 0, stopf("%q in column %q may have a decimal mark or a thousands separator, and the other numbers do not settle which: "+
		"give --decimal point or --decimal comma", cell, col.name)
}

func (cr *cellReader) notes() (notes []string) {
	if cr.assumed {
		notes = append(notes, "numbers such as 1.234 were read with a decimal point, as none has a comma; --decimal comma reads them as thousands")
	}
	for _, col := range cr.columns {
		if col.unit != "" {
			notes = append(notes, fmt.Sprintf("%q was read as numbers, without the unit %s; --text-fields keeps it as text", col.name, col.unit))
		}
	}
	if cr.borrowed != "" {
		notes = append(notes, cr.borrowed)
	}
	return notes
}

func (cr *cellReader) describe() string {
	marks := cr.marks
	if cr.options.Decimal != 0 {
		marks = cr.options.Decimal
	}
	return [...]string{"", ", decimal points", ", decimal commas", ", decimal points and commas"}[marks]
}
