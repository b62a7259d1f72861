package parse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/format/textstream"
)

// listStart is the key of a list of objects, up to its bracket.
var listStart = regexp.MustCompile(`"([^"]{1,200})"\s*:\s*(\[)\s*\{`)

// splitError is a fault in the text between records. Splitting can go on after it.
type splitError struct{ error }

// jsonRecords gives the JSON objects in a text of any length.
type jsonRecords struct {
	text *textstream.Stream
	// list, if set, is the key of the array that holds the records. All around it is passed over.
	list   string
	inList bool
	cutter mapping.Cutter
	count  int // of the records so far
	atEOF  bool
}

// next returns a record, which is valid until the next call, or io.EOF.
func (s *jsonRecords) next() (record []byte, line int, err error) {
	for {
		if s.list != "" && !s.inList {
			if err := s.seekList(); err != nil {
				return nil, s.text.Line(), err
			}
		}
		if s.list == "" || s.inList {
			s.cutter.OneArray = s.inList
			record, used, err := s.cutter.Cut(s.text.Window(), s.atEOF)
			s.consume(used - len(record))
			switch line = s.text.Line(); {
			case record != nil:
				s.consume(len(record))
				s.count++
				return record, line, nil
			case err != nil && !errors.Is(err, io.EOF):
				return nil, line, splitError{err}
			case err != nil && s.inList:
				s.inList = false
				continue
			}
		}
		if s.atEOF {
			return nil, 0, io.EOF
		}
		if err := s.text.Fill(); errors.Is(err, io.EOF) {
			s.atEOF = true
		} else if err != nil {
			return nil, s.text.Line(), err
		}
	}
}

func (s *jsonRecords) consume(n int) {
	s.text.Consume(n, bytes.Count(s.text.Window()[:n], []byte{'\n'}))
}

// seekList moves to the next list of objects, if the window holds the start of one.
func (s *jsonRecords) seekList() error {
	const longestStart = 1024
	window := s.text.Window()
	match := listStart.FindSubmatchIndex(window)
	if match == nil {
		s.consume(max(0, len(window)-longestStart))
		return nil
	}
	s.consume(match[4])
	if key := window[match[2]:match[3]]; string(key) != s.list {
		return splitError{fmt.Errorf("the list %q was not read: to send it too, give --records %[1]q", key)}
	}
	s.inList = true
	return nil
}
