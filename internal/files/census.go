package files

import (
	"fmt"
	"hash/maphash"
	"math"
	"regexp"
	"strings"

	"github.com/saltline/saltline/reading"
)

// Bounds that keep a census in fixed memory.
const (
	maxMetrics  = 10_000
	maxDevices  = 1_000_000
	maxExamples = 3
)

// Census describes the readings of a file.
type Census struct {
	// Metrics are in order of appearance.
	Metrics []*Metric
	// Examples are the first readings, as JSON.
	Examples []string

	thorough bool // also sums the numbers and counts the devices
	byName   map[string]*Metric
	recent   []*Metric // those of the reading before, which the next mostly repeats
	devices  map[uint64]struct{}
	seed     maphash.Seed
}

// Metric counts the values of one name. Booleans count as the numbers that they are stored as.
type Metric struct {
	Name           string
	Numbers, Texts int64

	sum, lost float64
	firstText string
	textLine  int
}

// Sum returns the sum of the numbers.
func (m *Metric) Sum() float64 { return m.sum + m.lost }

// add keeps what rounding loses, by Neumaier's method, so that a sum can be checked digit for digit.
func (m *Metric) add(number float64) {
	sum := m.sum + number
	if math.Abs(m.sum) >= math.Abs(number) {
		m.lost += m.sum - sum + number
	} else {
		m.lost += number - sum + m.sum
	}
	m.sum = sum
}

func newCensus(thorough bool) *Census {
	return &Census{thorough: thorough, byName: map[string]*Metric{}, devices: map[uint64]struct{}{}, seed: maphash.MakeSeed()}
}

// Devices returns the number of devices, and whether there may be more than were counted.
func (c *Census) Devices() (count int, more bool) {
	return len(c.devices), len(c.devices) == maxDevices
}

func (c *Census) count(r *reading.Reading, line int) {
	for i := range r.Values {
		v := &r.Values[i]
		m := c.metric(i, v.Name)
		if v.Kind == reading.KindText {
			if m.Texts++; m.Texts == 1 {
				m.firstText, m.textLine = fmt.Sprintf("%.40q", v.Text), line
			}
			continue
		}
		if m.Numbers++; c.thorough {
			number, _, _ := v.Stored()
			m.add(number)
		}
	}
	if c.thorough && len(c.devices) < maxDevices {
		c.devices[maphash.String(c.seed, r.Device)] = struct{}{}
	}
	if c.thorough && len(c.Examples) < maxExamples {
		c.Examples = append(c.Examples, string(r.AppendJSON(nil)))
	}
}

func (c *Census) metric(position int, name string) *Metric {
	if position == len(c.recent) {
		c.recent = append(c.recent, nil)
	}
	m := c.recent[position]
	if m != nil && m.Name == name {
		return m
	}
	if m = c.byName[name]; m == nil && len(c.Metrics) >= maxMetrics {
		name = "(all others)"
		m = c.byName[name]
	}
	if m == nil {
		m = &Metric{Name: strings.Clone(name)}
		c.byName[m.Name], c.Metrics = m, append(c.Metrics, m)
	}
	c.recent[position] = m
	return m
}

// nearlyNumber is a quoted text such as "21.5 °C", "<0.1" or "(3)".
var nearlyNumber = regexp.MustCompile(`^"[(<>~+-]? ?\d[\d.,]*(?: \D{1,8}|[^\w"]\D{0,7})?"$`)

// notes point out text where the user probably expects numbers.
func (c *Census) notes() (notes []string) {
	const most = 10
	for _, m := range c.Metrics {
		if len(notes) < most && m.Texts > 0 && (m.Numbers > 0 || nearlyNumber.MatchString(m.firstText)) {
			notes = append(notes, fmt.Sprintf("%q has text where a number was expected, and it stays text: %s, such as %s on line %d",
				m.Name, plural(m.Texts, "value"), m.firstText, m.textLine))
		}
	}
	return notes
}
