package reading

import (
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/borrow"
)

// A fleet sends few shapes of JSON: the text between the scalars repeats, and
// only the scalars change. So a Decoder remembers the shapes that it has parsed
// in full. A reading of a known shape is then read by comparing that text and
// cutting out the scalars, several times faster. A shape decides nothing by
// itself, and whatever does not fit one goes to the parser.

const (
	// shapeWarmup keeps a decoder that reads only a few readings from paying for shapes.
	shapeWarmup = 32
	// shapeBytes bounds the memory of a decoder's shapes, and shapeForks the time that a miss can take.
	shapeBytes = 64 << 10
	shapeForks = 16
	stepBytes  = 112
	// shapeRelearn is the number of misses after which the shapes are taken to be out of date.
	shapeRelearn = 1 << 16
)

// role is where a scalar goes in a reading.
type role uint8

const (
	roleValue role = iota
	roleDevice
	roleTime
	roleTag
	roleEnd // Not a scalar: the step's text is all that remains.
)

// scalar is one that the parser has met in the reading at hand.
type scalar struct {
	role role
	kind Kind
	name string
	text []byte
}

// ending is what the parser concluded from a reading's shape alone.
type ending struct {
	skipped                int
	otherDevice, otherTime alias
}

// step is some fixed text and the scalar after it. Shapes that begin alike share their first steps.
type step struct {
	text string
	role role
	kind Kind
	name string
	next []step
	ending
}

type shapes struct {
	first  []step
	bytes  int
	misses int
}

// match fills r if data has a known shape.
func (d *Decoder) match(data string, r *Reading) (end ending, ok bool) {
	r.Reset()
	for steps := d.shapes.first; ; {
		var (
			s    *step
			text string
		)
		for i := range steps {
			if rest, found := strings.CutPrefix(data, steps[i].text); found {
				if steps[i].role == roleEnd && rest == "" {
					return steps[i].ending, true
				}
				if length := steps[i].scalarLength(rest); length > 0 {
					s, text, data = &steps[i], rest[:length], rest[length:]
					break
				}
			}
		}
		if s == nil {
			return end, false
		}
		switch s.role {
		case roleValue:
			r.Values = append(r.Values, Value{Name: s.name, Kind: s.kind, Text: text})
		case roleTag:
			r.Tags = append(r.Tags, Tag{Name: s.name, Value: text})
		case roleDevice:
			r.Device = text
		default:
			var err error
			if r.Time, err = ParseTime(text, d.Zone); err != nil {
				return end, false
			}
		}
		steps = s.next
	}
}

// scalarLength measures the scalar of the step's kind that data starts with, and is 0 if there is none.
func (s *step) scalarLength(data string) int {
	switch {
	case s.role == roleEnd:
		return 0
	case s.kind == KindNumber:
		length, _ := jsonNumberLength(data)
		return length
	case s.kind == KindText:
		// It stops at an escape too, where the next step then misses its closing quote.
		i := 0
		for i < len(data) && data[i] != '"' && data[i] != '\\' && data[i] >= ' ' {
			i++
		}
		return i
	case strings.HasPrefix(data, "true"):
		return len("true")
	case strings.HasPrefix(data, "false"):
		return len("false")
	}
	return 0
}

// learn adds the shape of data, in which the parser found these scalars.
func (s *shapes) learn(data []byte, scalars []scalar, end ending) {
	if s.misses++; s.misses < shapeWarmup {
		return
	}
	if s.misses > shapeRelearn {
		*s = shapes{misses: shapeWarmup}
	}
	steps, from := &s.first, 0
	for _, next := range scalars {
		// A string with an escape was copied, and so is not a part of data.
		at := cap(data) - cap(next.text)
		if len(next.text) == 0 || at < from || at >= len(data) || &data[at] != &next.text[0] {
			return
		}
		taken := s.add(steps, step{text: borrow.String(data[from:at]), role: next.role, kind: next.kind, name: next.name})
		if taken == nil {
			return
		}
		steps, from = &taken.next, at+len(next.text)
	}
	s.add(steps, step{text: borrow.String(data[from:]), role: roleEnd, ending: end})
}

// add returns the one of steps that is like wanted, adding it if there is room.
func (s *shapes) add(steps *[]step, wanted step) *step {
	i := slices.IndexFunc(*steps, func(known step) bool {
		return known.text == wanted.text && known.kind == wanted.kind && known.role == wanted.role
	})
	if i >= 0 {
		return &(*steps)[i]
	}
	size := stepBytes + len(wanted.text) + len(wanted.name)
	if len(*steps) == shapeForks || s.bytes+size > shapeBytes {
		return nil
	}
	s.bytes += size
	wanted.text, wanted.name = strings.Clone(wanted.text), strings.Clone(wanted.name)
	*steps = append(*steps, wanted)
	return &(*steps)[len(*steps)-1]
}
