// Package files sends the readings in files to Kafka, in fixed memory, and keeps exact count of
// how far it got. Package parse does the reading.
//
// One goroutine cuts a file into chunks, a pool of workers makes batches of them, and a sink
// sends those in the order of the file.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding"

	"github.com/saltline/saltline/internal/format/parquetfile"
	"github.com/saltline/saltline/internal/format/parse"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/publisher"
)

// fileNameMark stands for the name of the file in a device's name.
const fileNameMark = "{file}"

// Sender sends files, one after another.
type Sender struct {
	// Publisher takes the readings. With none, files are read and checked but not sent.
	Publisher *publisher.Publisher
	// Pacer may be nil, and the send is then as fast as Kafka takes it.
	Pacer *Pacer
	// MaxRecordBytes stands in for the publisher's limit if there is no publisher.
	MaxRecordBytes int
	// Grace is how long an interrupted send waits for Kafka to acknowledge what is in flight.
	Grace time.Duration

	// Replace sets [reading.Reading.Replace] on the rows that have a time.
	Replace bool

	Parse    parse.Options
	Encoding encoding.Encoding
	Stdin    io.Reader

	// OnReject is told of each row that is left out, one at a time and in the order of the file.
	OnReject func(path string, line int, reason error)

	// BytesRead and Acknowledged may be read while files are sent.
	BytesRead, Acknowledged atomic.Int64
}

// Totals count the rows of a file up to some point.
type Totals struct {
	// Rows is every row passed, those skipped at the start included. Skipping that many goes on
	// from here.
	Rows int64
	// Readings were sent. Empty rows had no value to send.
	Readings, Empty, Rejected int64
	// Values are those in the readings; Missing ones said NaN, n/a or the like.
	Values, Missing int64
	First, Last     time.Time
}

// cover widens the span for readings that are about to be counted.
func (t *Totals) cover(first, last time.Time) {
	if t.Readings == 0 || first.Before(t.First) {
		t.First = first
	}
	if last.After(t.Last) {
		t.Last = last
	}
}

func (t *Totals) add(more Totals) {
	if more.Readings > 0 {
		t.cover(more.First, more.Last)
	}
	t.Rows += more.Rows
	t.Readings += more.Readings
	t.Empty += more.Empty
	t.Rejected += more.Rejected
	t.Values += more.Values
	t.Missing += more.Missing
}

// Result is what became of one file.
type Result struct {
	Path string
	// Totals cover the rows that Kafka has acknowledged, with no gap.
	Totals
	// InDoubt rows follow those. Kafka may have any of them.
	InDoubt int64

	Facts []parse.Fact
	Notes []string
	// Stats is complete only if nothing was sent.
	Stats *Stats
}

// open returns a closeFile that must be called whatever the error.
func (s *Sender) open(ctx context.Context, path string, options textstream.Options) (reader parse.Reader, closeFile func(), err error) {
	settings := s.Parse
	name := strings.TrimSuffix(filepath.Base(path), ".gz")
	settings.Device = strings.ReplaceAll(settings.Device, fileNameMark, strings.TrimSuffix(name, filepath.Ext(name)))
	if path != textstream.Stdin && parquetfile.Is(path) {
		file, err := parquetfile.Open(ctx, path, options.Progress)
		if err != nil {
			return nil, func() {}, err
		}
		reader, err = parse.NewParquet(file, settings)
		return reader, file.Close, err
	}
	options.Encoding, options.Stdin = s.Encoding, s.Stdin
	text, err := textstream.Open(ctx, path, options)
	if err != nil {
		return nil, func() {}, err
	}
	reader, err = parse.New(text, settings)
	return reader, text.Close, err
}

// Inspect reads the start of a regular file, and returns the error that would stop it there.
func (s *Sender) Inspect(ctx context.Context, path string) error {
	_, closeFile, err := s.open(ctx, path, textstream.Options{})
	closeFile()
	return err
}

// Send sends the rows of a file after the first skip. If ctx ends, it reads no more and finishes
// what it has read. The Result is right whatever the error.
func (s *Sender) Send(ctx context.Context, path string, skip int64) (Result, error) {
	var out sink = &dryRun{rules: s.Parse.Rules, maxRecordBytes: s.MaxRecordBytes}
	repeats := new(publisher.Repeats)
	if s.Publisher != nil {
		out = startKafkaSink(ctx, s, repeats)
	}
	pool := &workerPool{sender: s, out: out, repeats: repeats, path: path, skip: skip, stats: newStats(s.Publisher == nil)}
	result := Result{Path: path, Stats: pool.stats}
	reader, closeFile, err := s.open(ctx, path, textstream.Options{Progress: &s.BytesRead, OnIdle: pool.dispatch})
	defer closeFile()
	if err == nil {
		err = pool.sendRows(reader)
		result.Facts, result.Notes = reader.Facts(), append(reader.Notes(), pool.stats.notes()...)
	}
	if err == nil && pool.read.Rows < skip {
		err = fmt.Errorf("there are only %d rows, and --skip passes over %d", pool.read.Rows, skip)
	}

	settled, sent, sendErr := out.finish()
	if _, unsettled := errors.AsType[parse.StopError](err); unsettled && !out.started() {
		settled, sent = Totals{}, 0 // The answer may save the rows that were rejected so far.
	}
	result.Totals, result.InDoubt = settled, max(0, sent-max(settled.Rows, skip))
	result.Rows = max(result.Rows, skip)
	return result, cmp.Or(sendErr, err)
}
