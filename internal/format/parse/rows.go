package parse

import (
	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/reading"
)

// rowReader makes a reading of each row of a table.
type rowReader struct {
	plan    *plan
	times   *timeReader
	cells   *cellReader
	reading reading.Reading
}

// prepare follows the plan.
func (t *rowReader) prepare(options *Options, dates *dateOrder, delimiter byte, ahead lookAhead) (err error) {
	t.cells = newCellReader(t.plan, options, delimiter, ahead)
	t.cells.checkUnits(t.plan.sample)
	t.times, err = newTimeReader(t.plan, options, dates, ahead)
	return err
}

// fill completes the reading, which has the row's time.
func (t *rowReader) fill(row table.Row) error {
	r := &t.reading
	metric, err := t.plan.identify(row, r)
	if err == nil {
		err = t.cells.appendValues(r, t.plan, row, metric)
	}
	if err == nil {
		err = t.plan.complete(row, metric, r)
		t.times.place(r)
	}
	return err
}
