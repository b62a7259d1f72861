package mapping

import (
	"bytes"

	"github.com/saltline/saltline/internal/support/borrow"
)

// Leftover gathers what could not be stored of one body, for a dead letter. Beside
// stored readings it keeps only the bad ones, so that a replay doubles nothing.
// The zero value is empty.
type Leftover struct {
	text []byte
	// closing ends the list that text has left open.
	closing string
	// envelopeAt is where in the body that list's envelope starts.
	envelopeAt int
	// redacted is set if the body holds secrets, which text lacks.
	redacted bool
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
	if l.closing == "" || l.envelopeAt != rd.body.start {
		array := rd.elements.body
		start := borrow.Offset(array, rd.envelope, 0)
		l.openList(borrow.String(rd.envelope[:start]), string(rd.envelope[start+len(array):]))
		l.envelopeAt = rd.body.start
	}
	l.addElement(rd.elements.current())
}

func (l *Leftover) addLine(text string) {
	if len(l.text) > 0 {
		l.text = append(append(l.text, l.closing...), '\n')
	}
	l.text, l.closing = append(l.text, text...), ""
}

// openList starts a line with a JSON array between two texts.
func (l *Leftover) openList(before, after string) {
	l.addLine(before)
	l.text, l.closing = append(l.text, '['), "]"+after
}

func (l *Leftover) addElement(element []byte) {
	if l.text[len(l.text)-1] != '[' {
		l.text = append(l.text, ',')
	}
	l.text = append(l.text, element...)
}

// Payload returns the dead letter's payload, which is the whole body if none of it was stored.
func (l *Leftover) Payload(body []byte, anyStored bool) []byte {
	if !l.redacted && (!anyStored || len(bytes.TrimSpace(l.text)) == 0) {
		return body
	}
	return append(l.text, l.closing...)
}
