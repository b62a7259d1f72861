package parse

import (
	"errors"
	"fmt"

	"github.com/saltline/saltline/internal/format/parquetfile"
	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/support/notation"
)

// parquetReader reads a Parquet file as a table whose columns have declared types.
type parquetReader struct {
	rowReader
	file *parquetfile.File
	line int // of the row at hand
}

// NewParquet returns the Reader for a Parquet file.
func NewParquet(file *parquetfile.File, options Options) (Reader, error) {
	if options.Mapping != nil {
		return nil, stopf("--mapping reads JSON, and this is Parquet")
	}
	options.Decimal = notation.Point
	p := &parquetReader{file: file}
	var sample []table.Row
	err := p.lookAhead(func(row table.Row, _ bool) bool {
		sample = append(sample, row.Clone())
		return len(sample) < table.SampleRows
	})
	if err != nil {
		return nil, err
	}
	if sample == nil {
		return nil, ErrNoRows
	}
	columns := make([]column, len(file.Columns))
	for i, c := range file.Columns {
		columns[i] = column{name: c.Name, declared: c.Type}
	}
	if p.plan, err = newPlan(columns, sample, &options); err != nil {
		return nil, err
	}
	if _, err := p.plan.separateSeries(&options, p.lookAhead); err != nil {
		return nil, err
	}
	return p, p.prepare(&options, newDateOrder(&options), 0, p.lookAhead)
}

func (p *parquetReader) lookAhead(visit func(row table.Row, live bool) bool) error {
	after := p.line
	return p.file.Peek(func(row table.Row) bool { return row.Line <= after || visit(row, false) })
}

func (p *parquetReader) Read(yield func(Fragment) bool) (stop error) {
	err := p.file.Scan(func(row table.Row) bool {
		var err error
		p.line = row.Line
		p.reading.Reset()
		if p.reading.Time, err = p.times.read(row); err == nil {
			err = p.fill(row)
		}
		if _, stops := errors.AsType[StopError](err); stops {
			stop = fmt.Errorf("row %d: %w", row.Line, err)
			return false
		}
		return yield(Fragment{row: Row{Line: row.Line, Reading: &p.reading, Err: err}})
	})
	return errors.Join(stop, err)
}

func (*parquetReader) newParser() fragmentParser { return nil }

func (p *parquetReader) Facts() []Fact {
	return append([]Fact{{"format", "Parquet"}}, p.plan.facts(p.times)...)
}

func (p *parquetReader) Notes() []string { return p.times.notes() }
