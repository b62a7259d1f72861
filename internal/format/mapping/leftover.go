package mapping

import (
	"bytes"
	"slices"

	"github.com/saltline/saltline/internal/support/borrow"
)

// Leftover gathers what could not be stored of one body, for a dead letter. Beside
// stored readings it keeps only the bad ones, so that a replay doubles nothing.
// The zero value is empty.
type Leftover struct {
	text []byte
	// closing ends the envelope that text has left open, which starts at envelopeAt in the body.
	closing    []byte
	envelopeAt int
}

// Add keeps what rd has just yielded.
func (l *Leftover) Add(rd *Reader) {
	if rd.parser != nil {
		rd.parser.keep(l)
		return
	}
	if rd.envelope == nil {
		l.addLine(borrow.String(rd.body.current()))
		return
	}
	if l.closing != nil && l.envelopeAt == rd.body.start {
		l.text = append(l.text, ',')
	} else {
		array := rd.elements.body
		start := cap(rd.envelope) - cap(array) // The array is a slice of the envelope.
		l.addLine(borrow.String(rd.envelope[:start]))
		l.text = append(l.text, '[')
		l.closing, l.envelopeAt = append([]byte{']'}, rd.envelope[start+len(array):]...), rd.body.start
	}
	l.text = append(l.text, rd.elements.current()...)
}

func (l *Leftover) addLine(text string) {
	if len(l.text) > 0 {
		l.text = append(append(l.text, l.closing...), '\n')
	}
	l.text, l.closing = append(l.text, text...), nil
}

// Payload returns the dead letter's payload, which is the whole body if none of it was stored.
func (l *Leftover) Payload(body []byte, anyStored bool) []byte {
	if !anyStored || len(bytes.TrimSpace(l.text)) == 0 {
		return body
	}
	return slices.Concat(l.text, l.closing)
}
