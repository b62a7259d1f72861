// Package textstream turns a file or a pipe into a window of UTF-8 text that moves forward in fixed
// memory, and lets a reader look at what is still to come without consuming it.
package textstream

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// MaxRecordBytes bounds one row, line or JSON record, and with it the memory of a Stream.
	// It is well above what Kafka takes as one record.
	MaxRecordBytes = 16 << 20

	// headBytes holds a long preamble and enough rows to tell a file's layout.
	headBytes = 256 << 10

	// headPatience is how long a live pipe gets to fill the head.
	headPatience = time.Second
)

// ErrTooLong means that the window is full and still holds no complete record.
var ErrTooLong = fmt.Errorf("a row is longer than %d MiB", MaxRecordBytes>>20)

// Stream is a window on a text. It is not safe for concurrent use.
type Stream struct {
	source   io.Reader
	origin   *origin // nil unless the Stream came from Open
	buf      []byte
	start    int
	consumed int64
	line     int
	err      error
	patience time.Time // when waiting for the head of a pipe ends
}

// NewStream returns a Stream over text that is already UTF-8. It cannot look ahead.
func NewStream(text io.Reader) *Stream {
	return &Stream{source: text, buf: make([]byte, 0, 2*headBytes), line: 1}
}

// FromBytes returns a Stream over text, which it does not copy or change.
func FromBytes(text []byte) *Stream {
	return &Stream{buf: text, line: 1, err: io.EOF}
}

// Window returns the text that has been read and not consumed. It is valid until the next Fill.
func (s *Stream) Window() []byte { return s.buf[s.start:] }

// Line returns the number of the line on which the window starts, counting from 1.
func (s *Stream) Line() int { return s.line }

// Consume drops the first n bytes of the window, which hold the given number of line ends.
func (s *Stream) Consume(n, lineEnds int) {
	s.start += n
	s.consumed += int64(n)
	s.line += lineEnds
}

// Fill extends the window. It returns io.EOF when there is no more text.
func (s *Stream) Fill() error {
	if s.err != nil {
		return s.err
	}
	window := s.Window()
	if len(window) >= MaxRecordBytes {
		return ErrTooLong
	}
	if len(window) > cap(s.buf)/2 {
		s.buf = make([]byte, 0, 2*cap(s.buf))
	}
	s.buf, s.start = append(s.buf[:0], window...), 0
	n, err := io.ReadAtLeast(s.source, s.buf[len(s.buf):cap(s.buf)], 1)
	s.buf, s.err = s.buf[:len(s.buf)+n], err
	return err
}

// Head returns the start of the text without consuming it, and whether that is all of it. A
// slow pipe is waited for only until it has given minLines lines.
func (s *Stream) Head(minLines int) (head []byte, whole bool, err error) {
	for len(s.Window()) < headBytes {
		if s.Live() && bytes.Count(s.Window(), []byte{'\n'}) >= minLines {
			s.patience = cmp.Or(s.patience, time.Now().Add(headPatience))
			if !s.origin.reader.await(time.Until(s.patience)) {
				return s.Window(), false, nil
			}
		}
		if err := s.Fill(); errors.Is(err, io.EOF) {
			return s.Window(), true, nil
		} else if err != nil {
			return nil, false, err
		}
	}
	return s.Window()[:headBytes], false, nil
}

// LineEnd returns the length of the first line of text and where the next one starts. next is 0
// if more text is needed to tell.
func LineEnd(text []byte, atEOF bool) (length, next int) {
	// Searching in steps keeps a file with no LF at all from being searched to its end for each line.
	const step = 512
	for from := 0; from < len(text); from += step {
		part := text[from:min(from+step, len(text))]
		lf := bytes.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			length = from + cr
			switch {
			case length+1 == len(text) && !atEOF:
				return 0, 0
			case length+1 < len(text) && text[length+1] == '\n':
				return length, length + 2
			}
			return length, length + 1
		}
		if lf >= 0 {
			return from + lf, from + lf + 1
		}
	}
	if atEOF {
		return len(text), len(text)
	}
	return 0, 0
}
