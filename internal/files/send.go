// Package files sends the readings in files to Kafka, in fixed memory, and keeps exact count of
// how far it got. Its sub-packages do the reading: input gives text, table splits CSV, notation
// knows how numbers and dates are spelled, and parse makes readings of it all.
package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding"

	"github.com/saltline/saltline/internal/files/input"
	"github.com/saltline/saltline/internal/files/parse"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

// fileNameMark stands for the name of the file in a device's name.
const fileNameMark = "{file}"

// Sender sends files, one after another.
type Sender struct {
	// Publisher takes the readings. With none, files are read and checked but not sent.
	Publisher *publisher.Publisher
	// MaxRecordBytes stands in for the publisher's limit if there is no publisher.
	MaxRecordBytes int
	// Grace is how long an interrupted send waits for Kafka to acknowledge what is in flight.
	Grace time.Duration

	Parse    parse.Options
	Encoding encoding.Encoding
	Stdin    io.Reader

	// OnReject is told of each row that is left out.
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

// Result is what became of one file.
type Result struct {
	Path string
	// Totals cover the rows that Kafka has acknowledged, with no gap.
	Totals
	// InDoubt rows follow those. Kafka may have any of them.
	InDoubt int64

	Facts []parse.Fact
	Notes []string
	// Census is complete only if nothing was sent.
	Census *Census
}

func (s *Sender) open(ctx context.Context, path string, options input.Options) (*input.Stream, parse.Reader, error) {
	options.Encoding, options.Stdin = s.Encoding, s.Stdin
	text, err := input.Open(ctx, path, options)
	if err != nil {
		return nil, nil, err
	}
	settings := s.Parse
	name := strings.TrimSuffix(filepath.Base(path), ".gz")
	settings.Device = strings.ReplaceAll(settings.Device, fileNameMark, strings.TrimSuffix(name, filepath.Ext(name)))
	reader, err := parse.New(text, settings)
	if err != nil {
		text.Close()
		return nil, nil, err
	}
	return text, reader, nil
}

// Inspect reads the start of a regular file, and returns the error that would stop it there.
func (s *Sender) Inspect(ctx context.Context, path string) error {
	text, _, err := s.open(ctx, path, input.Options{})
	if err == nil {
		text.Close()
	}
	return err
}

// Send sends the rows of a file after the first skip. If ctx ends, it reads no more and finishes
// what it has read. The Result is right whatever the error.
func (s *Sender) Send(ctx context.Context, path string, skip int64) (Result, error) {
	var out sink = &dryRun{rules: s.Parse.Rules, maxRecordBytes: s.MaxRecordBytes}
	if s.Publisher != nil {
		out = startShipper(ctx, s.Publisher, s.Grace, &s.Acknowledged)
	}
	f := &fileSend{sender: s, out: out, skip: skip, result: Result{Path: path, Census: newCensus(s.Publisher == nil)}}
	text, reader, err := s.open(ctx, path, input.Options{Progress: &s.BytesRead, OnIdle: func() { out.flush(f.read) }})
	if err == nil {
		defer text.Close()
		err = reader.Read(f.take)
		f.result.Facts, f.result.Notes = reader.Facts(), append(reader.Notes(), f.result.Census.notes()...)
	}
	if err == nil && f.read.Rows < skip {
		err = fmt.Errorf("there are only %d rows, and --skip passes over %d", f.read.Rows, skip)
	}

	// A question about how to read the file is best put before any of it is stored.
	_, unsettled := errors.AsType[parse.StopError](err)
	if !unsettled || out.started() {
		out.flush(f.read)
	}
	settled, sent, sendErr := out.finish()
	f.result.Totals, f.result.InDoubt = settled, max(0, sent-max(settled.Rows, skip))
	f.result.Rows = max(f.result.Rows, skip)
	if sendErr != nil {
		err = sendErr
	}
	return f.result, err
}

// fileSend is the sending of one file.
type fileSend struct {
	sender *Sender
	out    sink
	skip   int64
	read   Totals
	result Result
}

func (f *fileSend) take(row parse.Row) bool {
	t := &f.read
	if t.Rows++; t.Rows <= f.skip {
		return true
	}
	r, err, full := row.Reading, row.Err, false
	if err == nil {
		full, err = f.out.add(r)
	}
	switch {
	case err == nil:
		t.Readings++
		t.Values += int64(len(r.Values))
		t.Missing += int64(r.Skipped)
		if t.Readings == 1 || r.Time.Before(t.First) {
			t.First = r.Time
		}
		if r.Time.After(t.Last) {
			t.Last = r.Time
		}
		f.result.Census.count(r, row.Line)
	case errors.Is(err, reading.ErrNoValues):
		t.Empty++
		t.Missing += int64(r.Skipped)
	default:
		t.Rejected++
		if strings.Contains(err.Error(), "UTF-8") {
			err = fmt.Errorf("%w (--encoding names another encoding, such as windows-1252)", err)
		}
		if row.Element > 0 {
			err = fmt.Errorf("record %d: %w", row.Element, err)
		}
		f.sender.OnReject(f.result.Path, row.Line, err)
	}
	return !full || f.out.flush(*t)
}
