package sinks

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// cell is one value.
type cell struct {
	kind       cellKind
	name, text string
	number     float64
}

// cellKind orders a reading's values so that those with a number come first, and those with a text last.
type cellKind byte

const (
	numberOnly cellKind = iota
	numberAndText
	textOnly
)

// layout is how to store readings whose values have certain names and kinds, in a certain order.
type layout struct {
	key []byte
	// order sorts the values, so that readings with the same metrics get the same shape however their sender ordered them.
	order []int
	shape uint32
}

// addValues appends a reading's numbers and texts, and gives its entry their place and shape.
func (s *segment) addValues(e *entry, values []reading.Value) {
	cells, key := s.cells[:0], s.text[:0]
	for i := range values {
		number, hasNumber, text := values[i].Stored()
		c := cell{name: values[i].Name, text: text, number: number}
		if !hasNumber {
			c.kind = textOnly
		} else if text != "" {
			c.kind = numberAndText
		}
		cells, key = append(cells, c), append(append(key, c.name...), byte(c.kind), schema.MetricSeparator)
	}
	s.cells, s.text = cells, key
	l := &s.layouts[xxhash.Sum64(key)%uint64(len(s.layouts))]
	if !bytes.Equal(l.key, key) {
		s.learn(l)
	}

	out := s.values
	e.start, e.shape = uint32(len(out)), l.shape
	for _, i := range l.order {
		if c := &cells[i]; c.kind != textOnly {
			out, e.numbers = binary.LittleEndian.AppendUint64(out, math.Float64bits(c.number)), e.numbers+1
		}
	}
	for _, i := range l.order {
		if c := &cells[i]; c.kind != numberOnly {
			out, e.texts = appendString(out, c.text), e.texts+1
		}
	}
	e.end, e.valuesHash, s.values = uint32(len(out)), xxhash.Sum64(out[e.start:]), out
}

// learn makes l the layout of the segment's cells, whose key is in its text.
func (s *segment) learn(l *layout) {
	l.key, l.order = append(l.key[:0], s.text...), l.order[:0]
	for i := range s.cells {
		l.order = append(l.order, i)
	}
	slices.SortFunc(l.order, func(i, j int) int {
		a, b := &s.cells[i], &s.cells[j]
		return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.name, b.name))
	})
	shape := s.text[:0]
	for _, i := range l.order {
		shape = append(append(shape, s.cells[i].name...), schema.MetricSeparator)
	}
	l.shape = s.shapes.id(borrow.String(shape[:len(shape)-1]))
}
