// Package parquetfile reads a Parquet file as rows of text cells. It holds one page of each column
// at a time, however large the file and its row groups are.
package parquetfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/parquet-go/parquet-go"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/support/borrow"
)

const (
	// batchCells is how many cells are decoded at once: enough to spread the cost of handing them over.
	batchCells = 8192
	// queuedBatches is how far decoding may run ahead of the visits.
	queuedBatches = 2
)

// File is an open Parquet file.
type File struct {
	// Columns has one for each field of a struct, under a dotted name, and one for each list or map.
	Columns []Column

	ctx      context.Context
	source   *os.File
	file     *parquet.File
	progress *atomic.Int64
}

// Is reports whether path is a regular file that starts as Parquet does.
func Is(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [5]byte
	_, err = io.ReadFull(file, start[:])
	return err == nil && string(start[:4]) == "PAR1" && start[4] < ' ' // A CSV header could start with PAR1 too.
}

// Open reads the schema of a file. Cancelling ctx ends any Scan. progress, if set, is increased by the bytes read.
func Open(ctx context.Context, path string, progress *atomic.Int64) (*File, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{ctx: ctx, source: source, progress: progress}
	err = decoding(func() error {
		info, err := source.Stat()
		if err == nil {
			f.file, err = parquet.OpenFile(source, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		}
		if err == nil {
			f.Columns = appendColumns(nil, f.file.Root())
		}
		return err
	})
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// decoding runs a call that trusts the file, and so may panic if that is damaged.
func decoding(call func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault)
		}
		if err != nil {
			err = fmt.Errorf("this Parquet file is damaged, cut off or encrypted: %s", strings.TrimSpace(err.Error()))
		}
	}()
	return call()
}

// Close releases the file.
func (f *File) Close() { _ = f.source.Close() } // Nothing was written.

// Scan visits the rows from the first, until visit returns false. A row's Line is its number, and
// its cells are valid during the visit. A null is an empty cell. The bytes count as progress.
func (f *File) Scan(visit func(table.Row) bool) error { return f.scan(visit, f.progress) }

// Peek is Scan without progress. It may be called during a Scan.
func (f *File) Peek(visit func(table.Row) bool) error { return f.scan(visit, nil) }

func (f *File) scan(visit func(table.Row) bool, progress *atomic.Int64) error {
	ctx, cancel := context.WithCancel(f.ctx)
	d := decoder{file: f, out: make(chan []string, queuedBatches)}
	var failure error
	go func() {
		defer close(d.out)
		failure = decoding(func() error { return d.run(ctx) })
	}()
	row, more, counted := table.Row{}, true, int64(0)
	for cells := range d.out { // It is drained to its end, so that the goroutine has ended on return.
		for ; more && len(cells) > 0; cells = cells[len(f.Columns):] {
			row.Line, row.Cells = row.Line+1, cells[:len(f.Columns)]
			more = visit(row)
		}
		if reached := int64(float64(row.Line) / float64(f.file.NumRows()) * float64(f.file.Size())); progress != nil {
			progress.Add(reached - counted)
			counted = reached
		}
		if !more {
			cancel()
		}
	}
	if cancel(); !more {
		return nil
	}
	if failure != nil {
		return fmt.Errorf("after row %d: %w", row.Line, failure)
	}
	return f.ctx.Err()
}

// decoder spells the cells of a file on a goroutine of its own, which is half the work of reading it.
type decoder struct {
	file *File
	out  chan []string
	// Besides those in the queue, one batch is being filled and one visited.
	batches [queuedBatches + 2]batch
	sent    int
}

type batch struct {
	cells []string
	text  []byte // holds them
}

func (d *decoder) run(ctx context.Context) error {
	for _, group := range d.file.file.RowGroups() {
		if err := d.decodeGroup(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeGroup(ctx context.Context, group parquet.RowGroup) error {
	reader := group.Rows()
	defer reader.Close()
	rows := make([]parquet.Row, min(group.NumRows(), int64(batchCells/len(d.file.Columns)+1)))
	for left := group.NumRows(); left > 0 && ctx.Err() == nil; {
		n, err := reader.ReadRows(rows)
		if n == 0 || err != nil && !errors.Is(err, io.EOF) {
			return cmp.Or(err, io.ErrNoProgress)
		}
		b := &d.batches[d.sent%len(d.batches)]
		b.fill(d.file.Columns, rows[:n])
		d.out <- b.cells
		d.sent, left = d.sent+1, left-int64(n)
	}
	return nil
}

func (b *batch) fill(columns []Column, rows []parquet.Row) {
	b.cells, b.text = b.cells[:0], b.text[:0]
	var leaves [][]parquet.Value
	for _, row := range rows {
		leaves = leaves[:0]
		row.Range(func(_ int, leaf []parquet.Value) bool {
			leaves = append(leaves, leaf)
			return true
		})
		for i := range columns {
			start := len(b.text)
			b.text = columns[i].appendCell(b.text, leaves)
			b.cells = append(b.cells, borrow.String(b.text[start:]))
		}
	}
}
