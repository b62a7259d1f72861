// Package influx reads InfluxDB line protocol into readings.
//
// It has its own parser because InfluxData's line-protocol/v2 loses the lines after
// an unclosed quote and the fields beside a NaN, reads "C:\new" with a line break
// where an InfluxDB server does not, and cannot name the line of a reading that a
// later check refuses. Speed is not the reason. The tests hold the two to the same
// results on valid lines, and BenchmarkParsers compares them.
//
// The package does no I/O and reads no clock. Its readings have yet to pass
// [reading.Rules.Check].
package influx

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// Reader makes one reading of each line. A metric is named measurement.field,
// one tag names the device, and the other tags are kept. A Reader serves one goroutine.
type Reader struct {
	// DeviceTags are the tags that may name the device. The first that a line has counts.
	DeviceTags []string
	// Device is used for lines that have none of them.
	Device string
	// Precision is the unit of the timestamps. With zero, their size tells it.
	Precision time.Duration
	// Rules bound the work spent on one line. Nil means [reading.DefaultRules].
	Rules *reading.Rules

	parser
	start          int // of the line at hand
	line, lineFrom int // newlines counted so far, and up to where
}

// ParsePrecision reads a precision as InfluxDB 1, 2 or 3 spells it. The empty
// text and "auto" give zero.
func ParsePrecision(text string) (time.Duration, error) {
	switch text {
	case "", "auto":
		return 0, nil
	case "ns", "n", "nanosecond":
		return time.Nanosecond, nil
	case "us", "u", "µ", "µs", "microsecond":
		return time.Microsecond, nil
	case "ms", "millisecond":
		return time.Millisecond, nil
	case "s", "second":
		return time.Second, nil
	case "m":
		return time.Minute, nil
	case "h":
		return time.Hour, nil
	}
	return 0, fmt.Errorf("precision %.32q is not ns, us, ms, s, m or h", text)
}

// Read yields the reading of each line in body, or the reason why it has none.
// The reading and its strings are valid until the next one is yielded.
func (rd *Reader) Read(body []byte) iter.Seq2[*reading.Reading, error] {
	return func(yield func(*reading.Reading, error) bool) {
		for rd.Start(body); ; {
			if r, err := rd.Next(); errors.Is(err, io.EOF) || !yield(r, err) {
				return
			}
		}
	}
}

// Text returns the line of the reading last given.
func (rd *Reader) Text() string { return rd.text[rd.start:rd.pos] }

// Line returns the line of the body on which the reading last yielded starts, from 1.
func (rd *Reader) Line() int {
	rd.line += strings.Count(rd.text[rd.lineFrom:rd.start], "\n")
	rd.lineFrom = rd.start
	return rd.line + 1
}

// Start begins a body, for [Reader.Next].
func (rd *Reader) Start(body []byte) {
	if rd.Rules == nil {
		rd.Rules = new(reading.DefaultRules())
	}
	rd.text, rd.rules = borrow.String(bytes.TrimPrefix(body, []byte("\ufeff"))), rd.Rules
	rd.pos, rd.start, rd.suspect, rd.line, rd.lineFrom = 0, 0, 0, 0, 0
}

// Next returns the reading of the next line, or the reason why it has none, or io.EOF.
func (rd *Reader) Next() (*reading.Reading, error) {
	if !rd.skipToLine() {
		return nil, io.EOF
	}
	rd.start = rd.pos
	timestamp, err := rd.parseLine()
	if err != nil {
		rd.suspect, rd.pos = max(rd.suspect, rd.pos), rd.start
		rd.skipLine()
	} else if err = rd.setTime(timestamp); err == nil {
		err = rd.setDevice()
	}
	if err != nil {
		return nil, err
	}
	// InfluxDB keeps the last value of a series and time.
	rd.reading.Replace = rd.Rules == nil || !rd.Rules.KeepRepeats
	return &rd.reading, nil
}

func (rd *Reader) setTime(timestamp string) (err error) {
	r := &rd.reading
	switch {
	case timestamp == "":
	case rd.Precision == 0:
		r.Time, err = reading.ParseTime(timestamp, nil)
	case rd.Precision <= time.Second:
		r.Time, err = reading.ParseEpoch(timestamp, rd.Precision)
	default:
		r.Time, err = reading.ParseEpoch(timestamp, time.Second)
		r.Time = time.Unix(r.Time.Unix()*int64(rd.Precision/time.Second), 0)
	}
	return err
}

func (rd *Reader) setDevice() error {
	r := &rd.reading
	if TakeDevice(r, rd.measurement, rd.DeviceTags) {
		return nil
	}
	if r.Device = rd.Device; r.Device == "" {
		return fmt.Errorf("the line has none of the tags that name the device: %s (influx.device_tags)", strings.Join(rd.DeviceTags, ", "))
	}
	return nil
}
