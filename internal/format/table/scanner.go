// Package table reads delimited text as spreadsheets and loggers save it. It finds the
// delimiter and the header, and splits rows without allocating. It knows nothing of what the
// cells mean.
package table

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/internal/support/borrow"
)

// maxQuotedBytes is how far a quoted cell may run past its first line. Beyond it, a quote that
// was never closed is the likelier story, and that costs one line rather than the file.
const maxQuotedBytes = 64 << 10

// ErrQuote is the error of a row with a misplaced quote. Scanning can go on with the next line.
var ErrQuote = errors.New(`a quote (") is not closed where its cell ends`)

var errNeedMore = errors.New("the row goes on past the window")

// Type is what a file declares a column to hold.
type Type uint8

// The types. Those of InfluxDB's annotations also say what the column is for.
const (
	Undeclared Type = iota
	Number
	Text
	JSON // a list or a map
	Unreadable
	Tag
	Measurement
	Ignored
)

// Row is one record of a table.
type Row struct {
	Line int
	// Cells are unquoted and trimmed of space. They borrow from the Scanner until its next call.
	Cells []string
	// Unended marks a last row that has no line end, and so may have been cut off.
	Unended bool
}

// Cell returns the cell in the given column, or "" if the row is shorter.
func (r Row) Cell(column int) string {
	if column < len(r.Cells) {
		return r.Cells[column]
	}
	return ""
}

// Filled returns the number of cells that are not Blank.
func (r Row) Filled() int {
	filled := 0
	for _, cell := range r.Cells {
		if !Blank(cell) {
			filled++
		}
	}
	return filled
}

// Clone returns a copy that does not borrow.
func (r Row) Clone() Row {
	cells := make([]string, len(r.Cells))
	for i, cell := range r.Cells {
		cells[i] = strings.Clone(cell)
	}
	r.Cells = cells
	return r
}

// Blank reports whether a cell is empty, or holds only the separators that pile up when a file
// is saved again with another delimiter.
func Blank(cell string) bool {
	for i := range len(cell) {
		if cell[i] != ',' && cell[i] != ';' {
			return false
		}
	}
	return true
}

// Scanner splits a text into rows. Unlike encoding/csv it takes CR as a line end, bounds the
// size of a row, and loses only one line to a stray quote.
type Scanner struct {
	// Verbatim is for text that a program wrote: cells keep their spaces, and quotes are trusted.
	Verbatim bool

	text      *textstream.Stream
	delimiter byte
	cells     []string
	unescaped []byte
}

// NewScanner returns a Scanner that starts at the window of text.
func NewScanner(text *textstream.Stream, delimiter byte) *Scanner {
	return &Scanner{text: text, delimiter: delimiter}
}

// Next returns the next row that is not blank, or io.EOF. With ErrQuote, only Row.Line is set.
func (s *Scanner) Next() (Row, error) {
	for atEOF := false; ; {
		row := Row{Line: s.text.Line()}
		switch err := s.split(&row, atEOF); {
		case err == nil && len(row.Cells) > 0 && (!Blank(row.Cells[0]) || row.Filled() > 0):
			return row, nil
		case err == nil:
		case !errors.Is(err, errNeedMore):
			return row, err
		case atEOF:
			return row, io.EOF
		default:
			if err := s.text.Fill(); errors.Is(err, io.EOF) {
				atEOF = true
			} else if err != nil {
				return row, err
			}
		}
	}
}

// split consumes the row at the start of the window.
func (s *Scanner) split(row *Row, atEOF bool) error {
	window := s.text.Window()
	firstEnd, firstNext := textstream.LineEnd(window, atEOF)
	if firstNext == 0 {
		return errNeedMore
	}
	s.cells, s.unescaped = s.cells[:0], s.unescaped[:0]
	end, next, lines := firstEnd, firstNext, 1
	for at := 0; at <= end; at++ {
		at = skipSpace(window[:end], at)
		start := at
		if at == end || window[at] != '"' {
			for at < end && window[at] != s.delimiter {
				at++
			}
			s.cells = append(s.cells, s.trim(window[start:at]))
			continue
		}

		limit := min(len(window), firstEnd+maxQuotedBytes)
		if s.Verbatim {
			limit = len(window)
		}
		cell, length := s.unquote(window[start:limit])
		if length == 0 && limit == len(window) && !atEOF {
			return errNeedMore
		}
		for at += length; at > end; lines++ {
			lineLength, lineNext := textstream.LineEnd(window[next:], atEOF)
			if lineNext == 0 {
				return errNeedMore
			}
			end, next = next+lineLength, next+lineNext
		}
		if s.delimiter != ' ' {
			at = skipSpace(window[:end], at)
		}
		if length == 0 || at < end && window[at] != s.delimiter {
			s.text.Consume(firstNext, 1)
			return ErrQuote
		}
		s.cells = append(s.cells, s.trim(cell))
	}
	s.text.Consume(next, lines)
	row.Cells, row.Unended = s.cells, next == end
	return nil
}

func skipSpace(line []byte, at int) int {
	for at < len(line) && line[at] == ' ' {
		at++
	}
	return at
}

// unquote returns the quoted cell at the start of text and its length there, 0 if it is not closed.
func (s *Scanner) unquote(text []byte) (cell []byte, length int) {
	kept := len(s.unescaped)
	for at := 1; ; {
		quote := bytes.IndexByte(text[at:], '"')
		if quote < 0 {
			return nil, 0
		}
		quote += at
		switch {
		case quote+1 < len(text) && text[quote+1] == '"':
			s.unescaped = append(s.unescaped, text[at:quote+1]...)
			at = quote + 2
		case at == 1:
			return text[1:quote], quote + 1
		default:
			s.unescaped = append(s.unescaped, text[at:quote]...)
			return s.unescaped[kept:], quote + 1
		}
	}
}

// trim also drops the NULs with which fixed-width exports pad a cell.
func (s *Scanner) trim(cell []byte) string {
	if n := len(cell); n > 0 && (!visibleASCII(cell[0]) || !visibleASCII(cell[n-1])) && !s.Verbatim {
		cell = bytes.TrimSpace(bytes.Trim(cell, "\x00 "))
	}
	return borrow.String(cell)
}

func visibleASCII(c byte) bool { return c > ' ' && c < utf8.RuneSelf }
