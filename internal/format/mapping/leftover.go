package mapping

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// Leftover gathers what could not be stored of one body, for a dead letter. Beside
// stored readings it keeps only the bad ones, so that a replay doubles nothing.
// The zero value is empty.
type Leftover struct {
	reason error
	count  int
	text   []byte
	// closing ends the envelope that text has left open, which starts at envelopeAt in the body.
	closing    []byte
	envelopeAt int
}

// Add keeps what rd has just yielded, which failed for the given reason.
func (l *Leftover) Add(rd *Reader, reason error) {
	l.reason, l.count = cmp.Or(l.reason, reason), l.count+1
	if rd.envelope == nil {
		l.startLine(rd.body.current())
		return
	}
	if l.closing != nil && l.envelopeAt == rd.body.start {
		l.text = append(l.text, ',')
	} else {
		array := rd.elements.body
		start := cap(rd.envelope) - cap(array) // The array is a slice of the envelope.
		l.startLine(rd.envelope[:start])
		l.text = append(l.text, '[')
		l.closing, l.envelopeAt = append([]byte{']'}, rd.envelope[start+len(array):]...), rd.body.start
	}
	l.text = append(l.text, rd.elements.current()...)
}

func (l *Leftover) startLine(text []byte) {
	if len(l.text) > 0 {
		l.text = append(append(l.text, l.closing...), '\n')
	}
	l.text, l.closing = append(l.text, text...), nil
}

// Letter returns the payload and reason of the dead letter, or a nil reason if nothing failed.
func (l *Leftover) Letter(body []byte, anyStored bool) (payload []byte, reason error) {
	payload, reason = slices.Concat(l.text, l.closing), l.reason
	if !anyStored || len(bytes.TrimSpace(payload)) == 0 {
		payload = body
	}
	if l.count > 1 {
		reason = fmt.Errorf("%w (and %d more)", reason, l.count-1)
	}
	return payload, reason
}
