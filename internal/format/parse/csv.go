package parse

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/internal/support/notation"
)

// maxUnitRows is the most rows that loggers put between the header and the data.
const maxUnitRows = 4

// csvReader reads delimited text, which may hold several tables.
type csvReader struct {
	options Options
	text    *textstream.Stream
	scanner *table.Scanner
	layout  table.Layout
	dates   *dateOrder
	notes   []string

	// These follow the header in force, since files that were joined have several.
	header table.Row
	rowReader
	unnamed []int

	// decoration holds the rows around the header, which come again where files were joined.
	decoration  []table.Row
	annotations []table.Row // for the next header
	declared    string      // the types that those gave the header in force
	zoneAbove   string
	ragged      bool // rows leave out their empty last cells
	dropped     int
}

func newCSVReader(text *textstream.Stream, options Options) (*csvReader, error) {
	c := &csvReader{options: options, text: text}
	c.dates = newDateOrder(&c.options)
	var err error
	hints := table.Hints{Delimiter: options.Delimiter, Names: options.Columns, FindHeader: headerFinder{&c.options}.find}
	if c.scanner, c.layout, err = table.Open(text, hints); errors.Is(err, table.ErrEmpty) {
		return nil, ErrNoRows
	} else if err != nil {
		return nil, err
	}
	c.decoration, c.zoneAbove = slices.Clone(c.layout.Above), zoneAbove(c.layout.Above)
	c.annotations = slices.DeleteFunc(slices.Clone(c.layout.Above), func(row table.Row) bool { return !isAnnotation(row) })
	err = c.bind(withRowsAbove(c.layout.Header, c.layout.Above))
	c.header = c.layout.Header
	return c, err
}

// bind plans for the rows under a header.
func (c *csvReader) bind(header table.Row) error {
	sample, err := c.scanner.Sample()
	if err != nil {
		return err
	}
	for n := 0; n < maxUnitRows && len(sample) > 1 && c.isUnits(sample[0]); n++ {
		c.decoration, sample = append(c.decoration, sample[0]), sample[1:]
	}
	if end := slices.IndexFunc(sample, func(row table.Row) bool { return isAnnotation(row) || c.isHeader(row) }); end > 0 {
		sample = sample[:end]
	}
	columns, notes, err := namedColumns(headerFinder{&c.options}.withRowNames(header, sample), sample)
	if err != nil {
		return err
	}
	var ahead lookAhead
	if c.plan == nil {
		if ahead = c.lookAhead; len(sample) == 0 {
			if row, err := c.scanner.Next(); errors.Is(err, table.ErrQuote) {
				return stopf("line %d: %w", row.Line, err)
			}
			return ErrNoRows
		}
	}
	if given := len(c.options.Columns); given > 0 && len(sample) > 0 && sample[0].Filled() > given && c.options.ExtraCells != ExtraDrop && c.options.ExtraCells != ExtraReject {
		return stopf("--columns names %d columns, and the first row has %d: %.64q", given, sample[0].Filled(), sample[0].Cells)
	}
	declare(columns, c.annotations)
	if c.plan, err = newPlan(columns, sample, &c.options); err != nil {
		return err
	}
	c.declared, c.annotations, c.scanner.Verbatim = cellsOf(c.annotations), nil, c.plan.export != nil
	c.header, c.unnamed, c.notes = header, nil, append(c.notes, notes...)
	for i := range c.plan.columns {
		if col := &c.plan.columns[i]; col.name == "" && col.role == asValue {
			// Data frames are saved with their row numbers in a first column that has no name.
			if col.role = asNothing; i > 0 || !col.counts() && len(col.sample) > 1 {
				c.unnamed = append(c.unnamed, i)
			}
		}
	}
	if _, err := c.plan.separateSeries(&c.options, ahead); err != nil {
		return err
	}
	return c.prepare(&c.options, c.dates, c.layout.Delimiter, c.lookAhead)
}

func cellsOf(rows []table.Row) (text string) {
	for _, row := range rows {
		text += strings.Join(row.Cells, ",")
	}
	return text
}

// isUnits reports whether a row under the header could be no reading: it has no time and no number.
func (c *csvReader) isUnits(row table.Row) bool {
	return !c.options.ArrivalTime && !slices.ContainsFunc(row.Cells, func(cell string) bool {
		return isNumber(cell) || cell != "" && cell[0]-'0' <= 9 && strings.ContainsAny(cell, ":-") || headerFinder{&c.options}.isTime(cell)
	})
}

// isComment reports whether a row with no time starts with a # that is neither a spreadsheet's
// error nor part of a device's name.
func (c *csvReader) isComment(row table.Row) bool {
	first := row.Cells[0]
	return first == "```" || strings.HasPrefix(first, "#") && !notation.Missing(first) && !strings.HasPrefix(first, "###") &&
		(row.Filled() == 1 || !slices.Contains(c.plan.device, 0))
}

// isHeader reports whether a row among the data starts another table.
func (c *csvReader) isHeader(row table.Row) bool {
	finder := headerFinder{&c.options}
	return row.Filled() > 1 && !slices.ContainsFunc(row.Cells, isNumber) && finder.weight(row) > 0 &&
		slices.ContainsFunc(row.Cells, func(cell string) bool { return finder.rank(cell) < nestedRank })
}

func (c *csvReader) Read(yield func(Fragment) bool) error {
	for {
		row, err := c.scanner.Next()
		switch {
		case err == nil:
			var isData bool
			if isData, err = c.read(row); !isData && err == nil {
				continue
			}
			if _, stop := errors.AsType[StopError](err); stop || !isData {
				return fmt.Errorf("line %d: %w", row.Line, err)
			}
		case errors.Is(err, io.EOF):
			return nil
		case !errors.Is(err, table.ErrQuote):
			return fmt.Errorf("line %d: %w", row.Line, err)
		}
		if !yield(Fragment{row: Row{Line: row.Line, Reading: &c.reading, Err: err}}) {
			return nil
		}
	}
}

func (*csvReader) newParser() fragmentParser { return nil }

// read fills in the reading, unless the row is a header, a comment or the like.
func (c *csvReader) read(row table.Row) (isData bool, err error) {
	r := &c.reading
	r.Reset()
	if r.Time, err = c.times.read(row); err != nil || r.Time.IsZero() {
		same := func(other table.Row) bool { return slices.Equal(row.Cells, other.Cells) }
		switch {
		case isAnnotation(row):
			const kinds = 3
			c.annotations = append(c.annotations[max(0, len(c.annotations)-kinds+1):], row.Clone())
			return false, nil
		case same(c.header) && c.annotations != nil && cellsOf(c.annotations) != c.declared:
			return false, c.bind(row.Clone())
		case same(c.header), slices.ContainsFunc(c.decoration, same):
			c.annotations = nil
			return false, nil
		case err == nil:
		case c.isHeader(row):
			return false, c.bind(row.Clone())
		case c.isComment(row):
			return false, nil
		default:
			return true, err
		}
	}
	if c.zoneAbove != "" && c.times.onWall && c.times.zoneSource == "" {
		return true, stopf("the times state no zone, but the lines above the header mention %s: give --timezone %[1]s, or --timezone UTC", c.zoneAbove)
	}
	if err := c.checkWidth(row); err != nil {
		return true, err
	}
	if c.plan.export != nil {
		// The export put an apostrophe before any text that a spreadsheet would run.
		for i, cell := range row.Cells {
			row.Cells[i] = strings.TrimPrefix(cell, "'")
		}
	}
	return true, c.fill(row)
}

func (c *csvReader) checkWidth(row table.Row) error {
	width := len(c.plan.columns)
	if len(row.Cells) < width && c.plan.columns[width-1].name != "" {
		if row.Unended && !c.ragged {
			return errors.New("the last row is short and has no line end, so it seems to be cut off")
		}
		c.ragged = true
	}
	extra := slices.IndexFunc(row.Cells[min(width, len(row.Cells)):], func(cell string) bool { return !table.Blank(cell) })
	if extra >= 0 {
		extra += width
	}
	for _, i := range c.unnamed {
		if !table.Blank(row.Cell(i)) {
			extra = i
		}
	}
	if extra < 0 {
		return nil
	}
	if c.options.ExtraCells == ExtraDrop {
		c.dropped++
		return nil
	}
	err := fmt.Errorf("the row is wider than the header: cell %d, %.64q, is under no column name", extra+1, row.Cells[extra])
	if c.options.ExtraCells == ExtraReject {
		return err
	}
	return stopf("%w. An unquoted %q in a number or a text may have split a cell. Give --extra-cells reject to leave out such rows, "+
		"or --extra-cells drop to leave out only those cells", err, c.layout.Delimiter)
}

func (c *csvReader) lookAhead(visit func(row table.Row, live bool) bool) error {
	ahead, err := c.text.Ahead()
	if err != nil {
		return err
	}
	defer ahead.Close()
	for scanner := table.NewScanner(ahead, c.layout.Delimiter); ; {
		switch row, err := scanner.Next(); {
		case errors.Is(err, table.ErrQuote):
		case errors.Is(err, io.EOF), err == nil && !visit(row, c.text.Live()):
			return nil
		case err != nil:
			return err
		}
	}
}

func (c *csvReader) Facts() []Fact {
	format := fmt.Sprintf("CSV split at %q%s", c.layout.Delimiter, c.cells.describe())
	if line := c.layout.Header.Line; line > 0 {
		format += fmt.Sprintf(", header on line %d", line)
	}
	return append([]Fact{{"format", format}}, c.plan.facts(c.times)...)
}

func (c *csvReader) Notes() []string {
	notes := slices.Concat(slices.Compact(c.notes), c.times.notes(), c.cells.notes())
	if c.dropped > 0 {
		notes = append(notes, fmt.Sprintf("cells under no column name were dropped from %d rows", c.dropped))
	}
	return notes
}
