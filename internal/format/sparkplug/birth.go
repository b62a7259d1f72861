package sparkplug

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/saltline/saltline/reading"
)

// sequenceMetric counts a node's MQTT sessions, so that a death can be matched to its birth.
const sequenceMetric = "bdSeq"

// definitionBytes is a definition's memory beside its name: the struct and two map entries.
const definitionBytes = 128

// Birth is what a birth message says of its metrics, less their values. It is
// never changed once made. A nil Birth knows no metric.
type Birth struct {
	byAlias map[uint64]*definition // nil for an alias that two metrics have
	byName  map[string]*definition
	// inOrder repeats byAlias for the run of aliases from firstAlias. Most nodes count
	// theirs up, and an index is quicker than a map.
	inOrder    []*definition
	firstAlias uint64

	sequence    uint8
	hasSequence bool
	size        int
}

// definition is one metric. A member of a template has its full name, such as motor.rpm.
type definition struct {
	name     string
	dataType dataType
	alias    uint64
	hasAlias bool
}

// ErrBirthTooLarge means that a birth defines more than may be remembered.
var ErrBirthTooLarge = errors.New("the birth defines too many metrics")

// ParseBirth reads the definitions in a birth message, or in what [Birth.Encode] gave.
func ParseBirth(payload []byte, rules *reading.Rules, maxSize int) (*Birth, error) {
	b := &Birth{byAlias: map[uint64]*definition{}, byName: map[string]*definition{}}
	b.sequence, b.hasSequence = sequenceOf(payload)
	if err := b.define(payload, "", rules.MaxDepth, maxSize); err != nil {
		return nil, err
	}
	if len(b.byAlias) > 0 {
		b.firstAlias = slices.Min(slices.Collect(maps.Keys(b.byAlias)))
	}
	for alias := b.firstAlias; b.byAlias[alias] != nil; alias++ {
		b.inOrder = append(b.inOrder, b.byAlias[alias])
	}
	return b, nil
}

// define takes a payload or a template, which number their metrics alike.
func (b *Birth) define(message []byte, prefix string, depth, maxSize int) error {
	f := fields{message: message}
	for f.find(payloadMetric) {
		var m metric
		if m.parse(f.bytes()) != nil || m.name == "" {
			continue // The Reader reports it.
		}
		if b.size += definitionBytes + len(prefix) + len(m.name); b.size > maxSize {
			return ErrBirthTooLarge
		}
		d := &definition{strings.Clone(prefix + m.name), m.dataType, m.alias, m.hasAlias}
		b.byName[d.name] = d
		if other, taken := b.byAlias[m.alias]; m.hasAlias && taken && (other == nil || other.name != d.name) {
			b.byAlias[m.alias] = nil
		} else if m.hasAlias {
			b.byAlias[m.alias] = d
		}
		if m.carrier == inTemplate && depth > 1 && !isDefinition(m.bytes) {
			if err := b.define(m.bytes, d.name+".", depth-1, maxSize); errors.Is(err, ErrBirthTooLarge) {
				return err
			}
		}
	}
	return f.err
}

// isDefinition tells a template's definition, whose values are only defaults, from an instance.
func isDefinition(template []byte) bool {
	f := fields{message: template}
	return f.find(templateIsDefinition) && f.bits != 0
}

// Size returns about how much memory the birth takes.
func (b *Birth) Size() int { return b.size }

// Encode returns a birth message that has the same definitions and no readings.
func (b *Birth) Encode() (payload []byte) {
	var m []byte
	for _, d := range b.byName {
		m = appendNumber(appendBytes(m[:0], metricName, []byte(d.name)), metricType, uint64(d.dataType))
		if d.hasAlias {
			m = appendNumber(m, metricAlias, d.alias)
		}
		if d.name == sequenceMetric && b.hasSequence {
			m = appendNumber(m, metricValue, uint64(b.sequence))
		}
		payload = appendBytes(payload, payloadMetric, m)
	}
	return payload
}

func sequenceOf(payload []byte) (sequence uint8, found bool) {
	for f := (fields{message: payload}); f.find(payloadMetric); {
		var m metric
		if m.parse(f.bytes()) == nil && m.name == sequenceMetric && m.carrier != inNothing {
			return uint8(m.bits), true // It starts again after 255.
		}
	}
	return 0, false
}

// Outlives reports whether a node's death message is that of a session before this birth's.
// One that is ahead is not: some clients advance the count before they announce their death.
func (b *Birth) Outlives(death []byte) bool {
	sequence, found := sequenceOf(death)
	return found && b.hasSequence && int8(b.sequence-sequence) > 0
}

// complete gives a metric its full name, which is prefixed if it is a template's member, and its type.
// It reports false if that takes a definition that the birth does not have.
func (b *Birth) complete(m *metric, prefix string) bool {
	var d *definition
	switch {
	case m.name != "":
		if m.name = prefix + m.name; b != nil && m.dataType == typeUnknown {
			d = b.byName[m.name]
		}
	case !m.hasAlias:
		return true // No birth would help.
	case b == nil:
		return false
	case m.alias-b.firstAlias < uint64(len(b.inOrder)):
		d = b.inOrder[m.alias-b.firstAlias]
		m.name = d.name
	default:
		if d = b.byAlias[m.alias]; d == nil {
			return false
		}
		m.name = d.name
	}
	if m.dataType != typeUnknown {
		return true
	}
	if d != nil {
		m.dataType = d.dataType
	}
	// An integer does not show whether it has a sign, nor do bytes show whether they are an array.
	return d != nil || m.null || m.carrier != inInt && m.carrier != inLong && m.carrier != inBytes
}

func errUndefined(m *metric) error {
	if m.name == "" {
		return fmt.Errorf("no Sparkplug birth says which metric has the alias %d: have the node publish its birth, then replay", m.alias)
	}
	return fmt.Errorf("no Sparkplug birth gives the type of metric %.64q: have the node publish its birth, then replay", m.name)
}

// Explains reports whether the birth has every definition that a data message needs.
// A message that is malformed needs none, since no birth would help.
func (b *Birth) Explains(payload []byte, rules *reading.Rules) bool {
	return b.explains(payload, "", rules, 1)
}

func (b *Birth) explains(message []byte, prefix string, rules *reading.Rules, depth int) bool {
	var m metric
	for f := (fields{message: message}); f.find(payloadMetric); {
		switch {
		case m.parse(f.bytes()) != nil:
		case !b.complete(&m, prefix):
			return false
		case m.carrier == inTemplate && depth < rules.MaxDepth && len(m.name) < rules.MaxNameBytes:
			if !b.explains(m.bytes, m.name+".", rules, depth+1) {
				return false
			}
		}
	}
	return true
}
