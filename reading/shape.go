package reading

import (
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/internal/support/notation"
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
	// stepBytes is the size of a step without its strings.
	stepBytes = 144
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
	// asText indexes the values that the reading declares to be text.
	asText []int
}

// step is some fixed text and the scalar after it. Shapes that begin alike share their first steps.
type step struct {
	text string
	role role
	kind Kind
	name string
	next []step
	ending
	// hasSoundValues is set on a last step once the shape's values have passed the rules. As
	// none is a string, and their names are fixed, any others that are in range will pass too.
	hasSoundValues bool
}

type shapes struct {
	first  []step
	bytes  int
	misses int
}

// match fills r and returns the last step, if data has a known shape. inRange
// is false if it takes a closer look to tell whether floats can hold the values.
func (d *Decoder) match(data string, r *Reading) (last *step, inRange bool) {
	r.Reset()
	inRange = true
	for steps := d.shapes.first; ; {
		var (
			s           *step
			length      int
			hasExponent bool
		)
		for i := 0; i < len(steps) && length == 0; i++ {
			s = &steps[i]
			switch rest, found := strings.CutPrefix(data, s.text); {
			case !found:
			case s.role == roleEnd && rest == "":
				return s, inRange
			case s.role == roleEnd:
			case s.kind == KindNumber:
				length, hasExponent = notation.JSONLength(rest)
			case s.kind == KindText:
				length = plainTextLength(rest)
			default:
				length = boolLength(rest)
			}
		}
		if length == 0 {
			return nil, false
		}
		text := data[len(s.text):][:length]
		data = data[len(s.text)+length:]
		switch s.role {
		case roleValue:
			inRange = inRange && plainlyInRange(length, hasExponent)
			// Set in place, as a whole Value would be copied through the stack.
			r.Values = append(r.Values, Value{})
			value := &r.Values[len(r.Values)-1]
			value.Name, value.Kind, value.Text = s.name, s.kind, text
			if s.kind == KindText && !d.Legacy {
				value.Kind = kindOfString(text)
			}
		case roleTag:
			r.Tags = append(r.Tags, Tag{Name: s.name, Value: text})
		case roleDevice:
			r.Device = text
		default:
			var err error
			if r.Time, err = d.parseTime(text); err != nil {
				return nil, false
			}
		}
		steps = s.next
	}
}

// plainTextLength measures a string's content. It stops at an escape too, where
// the next step then misses its closing quote.
func plainTextLength(data string) int {
	i := 0
	for i < len(data) && data[i] != '"' && data[i] != '\\' && data[i] >= ' ' {
		i++
	}
	return i
}

func boolLength(data string) int {
	switch {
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
		at := borrow.Offset(next.text, data, from)
		if at < 0 {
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
	size := stepBytes + len(wanted.text) + len(wanted.name) + 8*len(wanted.asText)
	if len(*steps) == shapeForks || s.bytes+size > shapeBytes {
		return nil
	}
	s.bytes += size
	wanted.text, wanted.name = strings.Clone(wanted.text), strings.Clone(wanted.name)
	*steps = append(*steps, wanted)
	return &(*steps)[len(*steps)-1]
}
