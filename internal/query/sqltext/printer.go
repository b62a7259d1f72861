package sqltext

import (
	"bufio"
	"io"
	"strings"

	"github.com/saltline/saltline/internal/app/cli"
)

// Format is a way to print rows.
type Format string

// The formats.
const (
	Table Format = "table" // aligned, with headings
	TSV   Format = "tsv"   // ClickHouse's TabSeparated: no headings, \N for null
)

// tableRows bounds the memory of a table. A longer result is printed as several.
const tableRows = 10_000

type printer interface {
	row([]cell) error
	flush() error
}

func newPrinter(format Format, headings []string, w io.Writer) printer {
	if format == TSV {
		return tsvPrinter{bufio.NewWriter(w), cli.IsTerminal(w)}
	}
	return &tablePrinter{w: w, headings: headings, table: cli.NewTable(headings...)}
}

type tsvPrinter struct {
	out      *bufio.Writer
	terminal bool
}

func (p tsvPrinter) row(cells []cell) error {
	fields := make([]string, len(cells))
	for i, cell := range cells {
		switch cell.kind {
		case null:
			fields[i] = `\N`
		case text:
			fields[i] = escapes.Replace(cell.value)
		case literal:
			fields[i] = cell.value
		}
		if p.terminal {
			fields[i] = cli.Safe(fields[i])
		}
	}
	_, err := p.out.WriteString(strings.Join(fields, "\t") + "\n")
	return err
}

func (p tsvPrinter) flush() error { return p.out.Flush() }

type tablePrinter struct {
	w        io.Writer
	headings []string
	table    *cli.Table
	rows     int
}

func (p *tablePrinter) row(cells []cell) error {
	if p.rows == tableRows {
		if err := p.flush(); err != nil {
			return err
		}
		p.table, p.rows = cli.NewTable(p.headings...), 0
	}
	values := make([]string, len(cells))
	for i, cell := range cells {
		values[i] = cell.value
	}
	p.table.Row(values...)
	p.rows++
	return nil
}

func (p *tablePrinter) flush() error { return p.table.Print(p.w) }
