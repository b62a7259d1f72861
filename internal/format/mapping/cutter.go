package mapping

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/reading"
)

// Cutter splits JSON that is too long to hold, as a [Reader] splits a body.
type Cutter struct {
	// OneArray makes the end of an array the end of the messages.
	OneArray bool
	// ByLine lets a line that looks whole pass unexamined, for a caller that gives it to a Reader.
	ByLine bool

	state splitter
}

// InArray reports whether the last message lay in an array.
func (c *Cutter) InArray() bool { return c.state.inArray }

// Cut finds the first message in text, which starts where the last one ended. The message is
// nil if more text is needed, or with io.EOF if there is no other. The caller drops used bytes.
func (c *Cutter) Cut(text []byte, atEOF bool) (message []byte, used int, err error) {
	s := c.state
	s.body, s.pos, s.oneArray = text, 0, c.OneArray
	switch found := s.next(); {
	case !found && (atEOF || c.OneArray && !s.inArray):
		if err = io.EOF; s.err() != nil {
			err = errors.New("the array has no closing ], so the file seems to be cut off")
		}
		c.state = splitter{}
		return nil, s.pos, err
	case !found:
		return nil, 0, nil
	case c.ByLine && !s.inArray && s.takeLine():
	default:
		if s.cut(); !atEOF && !s.isCertain() {
			return nil, 0, nil
		}
	}
	message, used = s.current(), s.pos
	s.opened, s.suspect, s.block = 0, s.suspect-used, 0
	c.state = s
	return message, used, nil
}

// takeLine takes the line at hand for a message if it ends an object and the next line starts one.
func (s *splitter) takeLine() bool {
	const longestTried = 8 << 10 // or a text with no line ends would be searched again for each message
	text := s.body[s.start:]
	end := bytes.IndexByte(text[:min(len(text)-1, longestTried)], '\n')
	if end < 0 || text[0] != '{' || text[end+1] != '{' || !bytes.HasSuffix(bytes.TrimSuffix(text[:end], []byte("\r")), []byte("}")) {
		return false
	}
	s.pos = s.start + end
	return true
}

// isCertain reports whether more text would leave the message that was just cut as it is.
func (s *splitter) isCertain() bool {
	rest := s.body[s.pos:]
	if s.suspect <= s.start || isJSON(s.current()) {
		return len(bytes.TrimLeft(rest, " \t,")) > 0
	}
	// A broken message ends by the look of the line after it, and it may only be unfinished.
	if len(rest) == 0 || bytes.IndexByte(rest[1:], '\n') < 0 {
		return false
	}
	lines, _ := reading.NullNonFinite(s.body[s.start : bytes.LastIndexByte(s.body, '\n')+1])
	return s.suspect < len(s.body) || !errors.Is(jx.DecodeBytes(lines).Skip(), io.ErrUnexpectedEOF)
}
