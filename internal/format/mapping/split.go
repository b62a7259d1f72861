package mapping

import (
	"bytes"
	"errors"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/reading"
)

const byteOrderMark = "\ufeff"

var errOpenArray = errors.New("invalid JSON: the array has no closing ], so the body may have been cut short")

// splitter cuts a body into messages. It takes objects and arrays of objects in
// any sequence, compact or indented, and finds its way back after a broken one.
type splitter struct {
	body  []byte
	start int // of the message at hand
	pos   int // where the search for the next one goes on

	inArray bool
	nested  bool // the array at hand lies in another, as in Home Assistant's history
	opened  int  // where the array began
	damaged bool // a message in it was broken, and may have taken the ] with it

	// A message that starts before suspect lies in text that a broken one has
	// already searched for its end. It may search only its own block, which
	// ends at block. That keeps the work linear.
	suspect, block int

	// misled is set once a guess was wrong, as it then tends to be throughout a body.
	misled bool

	oneArray bool // the end of an array is the end of the messages
}

// startsObjects reports whether the text after a [ is a list of objects, or an empty one.
func startsObjects(text []byte) bool {
	text = bytes.TrimLeft(text, " \t\r\n")
	return len(text) > 0 && (text[0] == '{' || text[0] == ']')
}

// next moves to the start of the next message.
func (s *splitter) next() bool {
	for ; s.pos < len(s.body); s.pos++ {
		switch c := s.body[s.pos]; {
		case isSpace(c) || c == ',':
		case c == '[' && !s.inArray:
			s.inArray, s.opened, s.damaged = true, s.pos, false
		case c == '[' && !s.nested && startsObjects(s.body[s.pos+1:]):
			s.nested = true
		case c == ']' && s.nested:
			s.nested = false
		case c == ']' && s.inArray:
			if s.inArray = false; s.oneArray {
				s.pos++
				return false
			}
		case c == byteOrderMark[0] && bytes.HasPrefix(s.body[s.pos:], []byte(byteOrderMark)):
			s.pos += len(byteOrderMark) - 1
		default:
			s.start = s.pos
			return true
		}
	}
	return false
}

// current returns the message that was last cut or guessed.
func (s *splitter) current() []byte { return s.body[s.start:s.pos] }

// err reports what is wrong with the body as a whole, once next has returned false.
func (s *splitter) err() error {
	if s.inArray && !s.damaged {
		return errOpenArray
	}
	return nil
}

// parse gives the message at hand to a function that fails on invalid JSON, and returns its
// result. It tries the guess first, so the function may be called twice.
func (s *splitter) parse(read func(message []byte) error) (err error) {
	var guess []byte
	if !s.misled {
		guess = s.guess()
	}
	if guess != nil {
		if err = read(guess); err == nil {
			return nil
		}
	}
	message := s.cut()
	if s.misled = len(message) != len(guess); s.misled {
		err = read(message)
	}
	return err
}

// guess returns what is probably the message at hand, without parsing it: the
// text up to the first } that the next message or the end follows. If that
// decodes as one object, the guess was right.
func (s *splitter) guess() []byte {
	for end := s.start; ; {
		brace := bytes.IndexByte(s.body[end:], '}')
		if brace < 0 {
			return nil
		}
		end += brace + 1
		after := end
		for after < len(s.body) && (isSpace(s.body[after]) || s.body[after] == ',') {
			after++
		}
		if after == len(s.body) || s.body[after] == '{' || s.body[after] == ']' && s.inArray {
			s.pos = end
			return s.body[s.start:end]
		}
	}
}

// cut returns the message at hand. If it is broken, that is as little text as
// can belong to it, so that it does not take its neighbours along.
func (s *splitter) cut() []byte {
	limit := len(s.body)
	if s.start < s.suspect {
		if s.start >= s.block {
			s.block = s.blockEnd()
		}
		limit = s.block
	}
	length, closed := valueLength(s.body[s.start:limit])
	s.pos = s.start + length
	message := s.body[s.start:s.pos]
	oneLine := bytes.IndexByte(message, '\n') < 0
	if closed && (s.inArray || message[0] == '{' && !s.textFollows()) && (oneLine || isJSON(message)) {
		return message
	}
	s.suspect = max(s.suspect, s.pos)
	s.pos = s.blockEnd()
	s.damaged = true
	if s.inArray && bytes.LastIndexByte(s.body[s.opened:s.start], '\n') < 0 {
		s.inArray, s.nested = false, false // The array was on this line, and ends with it.
	}
	return s.body[s.start:s.pos]
}

// textFollows reports whether the line goes on with anything but another message.
func (s *splitter) textFollows() bool {
	rest := bytes.TrimLeft(s.body[s.pos:], " \t,")
	return len(rest) > 0 && !isSpace(rest[0]) && rest[0] != '{' && rest[0] != '['
}

// blockEnd returns the end of the line that the message starts on, and of the
// lines that by their look continue it.
func (s *splitter) blockEnd() int {
	indent := indentOf(s.body[bytes.LastIndexByte(s.body[:s.start], '\n')+1:])
	for end := s.start; ; end++ {
		newline := bytes.IndexByte(s.body[end:], '\n')
		if newline < 0 {
			return len(s.body)
		}
		end += newline
		line := s.body[end+1:]
		depth := indentOf(line)
		if depth == len(line) {
			return end
		}
		// An indented line that is a whole object is NDJSON with stray spaces.
		text, _, _ := bytes.Cut(line[depth:], []byte("\n"))
		continues := depth > indent && (line[depth] != '{' || s.inArray || !isJSON(text)) ||
			line[depth] == '}' || line[depth] == ']' || line[depth] == '"'
		if !continues {
			return end
		}
	}
}

func indentOf(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " \t")) }

// valueLength measures the value at the start of data by its brackets and
// quotes alone. If it does not close, the length is how far the search went.
func valueLength(data []byte) (length int, closed bool) {
	depth, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && c == '\n':
			return i, false
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
		case depth == 0 && i > 0 && (c == ',' || c == ']' || c == '\n'):
			return i, true
		case depth > 0 && (c == '}' || c == ']'):
			if depth--; depth == 0 {
				return i + 1, true
			}
		}
	}
	return len(data), false
}

func isJSON(data []byte) bool {
	data, _ = reading.NullNonFinite(data)
	return jx.Valid(data)
}

// isSpace counts NUL too, which firmware in C sends when it measures a string with sizeof.
func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' || c == 0 }
