package parse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/saltline/saltline/internal/format/textstream"
)

// listStart is the key of a list of objects, up to its bracket.
var listStart = regexp.MustCompile(`"([^"]{1,200})"\s*:\s*(\[)\s*\{`)

// splitError is a fault in the text between records. Splitting can go on after it.
type splitError struct{ error }

// jsonSplitter cuts a text of any length into its JSON objects, whether they come one a line,
// indented or in arrays. It only counts brackets and quotes, and leaves parsing to others.
type jsonSplitter struct {
	text *textstream.Stream
	// list, if set, is the key of the array that holds the records. All around it is passed over.
	list string
	// byLine lets a line that looks whole pass unexamined, for a caller that splits it further.
	byLine bool

	depth   int // of the arrays around the next record
	indent  int
	records int // cut so far
	atEOF   bool
}

// next returns a record, which is valid until the next call, or io.EOF.
func (s *jsonSplitter) next() (record []byte, line int, err error) {
	outside := func() bool { return s.list != "" && s.depth == 0 }
	for {
		if outside() {
			if err := s.seekList(); err != nil {
				return nil, s.text.Line(), err
			}
		}
		if !outside() {
			if line, record = s.cut(); record != nil {
				s.records++
				return record, line, nil
			}
		}
		switch {
		case outside() && listStart.Match(s.text.Window()):
		case s.atEOF && s.depth > 0:
			s.depth = 0
			return nil, s.text.Line(), splitError{errors.New("the array has no closing ], so the file seems to be cut off")}
		case s.atEOF:
			return nil, 0, io.EOF
		default:
			if err := s.text.Fill(); errors.Is(err, io.EOF) {
				s.atEOF = true
			} else if err != nil {
				return nil, s.text.Line(), err
			}
		}
	}
}

func (s *jsonSplitter) consume(n int) {
	s.text.Consume(n, bytes.Count(s.text.Window()[:n], []byte{'\n'}))
}

// seekList moves into the next list of objects, if the window holds the start of one.
func (s *jsonSplitter) seekList() error {
	const longestStart = 1024
	window := s.text.Window()
	match := listStart.FindSubmatchIndex(window)
	if match == nil {
		s.consume(max(0, len(window)-longestStart))
		return nil
	}
	s.consume(match[5])
	if key := window[match[2]:match[3]]; string(key) != s.list {
		return splitError{fmt.Errorf("the list %q was not read: to send it too, give --records %[1]q", key)}
	}
	s.depth = 1
	return nil
}

// cut consumes the next record, and returns nil if the window or the list ends first.
func (s *jsonSplitter) cut() (line int, record []byte) {
	window := s.text.Window()
	at := 0
between:
	for ; at < len(window); at++ {
		switch c := window[at]; {
		case c == '\n':
			s.indent = 0
		case c == ' ' || c == '\t':
			s.indent++
		case c == '[':
			s.depth++
		case c == ']' && s.depth > 0:
			if s.depth--; s.depth == 0 && s.list != "" {
				s.consume(at + 1)
				return 0, nil
			}
		case c != ',' && c != '\r' && c != 0: // A power cut leaves NULs in a log.
			break between
		}
	}
	s.consume(at)
	if window = window[at:]; len(window) == 0 {
		return 0, nil
	}

	var length int
	switch {
	case window[0] == '{':
		if s.byLine && s.depth == 0 {
			length = objectLine(window)
		}
		if length == 0 {
			length = objectLength(window, s.indent)
		}
	case s.depth > 0:
		length = bytes.IndexAny(window, ",]{\r\n")
	default:
		length = bytes.IndexAny(window, "\r\n")
	}
	if length < 0 && !s.atEOF {
		return 0, nil
	} else if length < 0 {
		length = len(window)
	}
	line = s.text.Line()
	s.consume(length)
	return line, window[:length]
}

// objectLine returns the length of the first line if it ends an object and the next line starts
// one, and otherwise 0.
func objectLine(text []byte) int {
	const longestTried = 8 << 10
	end := bytes.IndexByte(text[:min(len(text)-1, longestTried)], '\n')
	if end < 2 || text[end+1] != '{' {
		return 0
	}
	if text[end-1] == '\r' {
		end--
	}
	if text[end-1] != '}' {
		return 0
	}
	return end
}

// objectLength measures the object at the start of text, or returns -1 if text ends first. A
// broken object ends before the next line that starts another at the same indent, so that it
// does not take its neighbours along.
func objectLength(text []byte, indent int) int {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '"':
			inString = !inString
		case '\\':
			if i+1 < len(text) && text[i+1] != '\n' {
				i++
			}
		case '{':
			if !inString {
				depth++
			}
		case '}':
			if !inString {
				if depth--; depth == 0 {
					return i + 1
				}
			}
		case '\n':
			inString = false
			next := bytes.TrimLeft(text[i+1:], " \t")
			if len(next) > 0 && next[0] == '{' && len(text)-len(next)-(i+1) <= indent {
				return i
			}
		}
	}
	return -1
}
