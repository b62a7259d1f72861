package files

import (
	"fmt"
	"hash/maphash"
	"math"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/saltline/saltline/reading"
)

// Bounds that keep the statistics in fixed memory.
const (
	maxMetrics  = 10_000
	maxDevices  = 1_000_000
	maxExamples = 3
)

// Stats describes the readings of a file.
type Stats struct {
	// Metrics are in order of appearance.
	Metrics []*Metric
	// Examples are the first readings, as JSON.
	Examples []string

	thorough bool // also sums the numbers and counts the devices
	byName   map[string]*Metric
	recent   [256]*Metric // a cache of byName that is cheaper to look in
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

func newStats(thorough bool) *Stats {
	return &Stats{thorough: thorough, byName: map[string]*Metric{}, devices: map[uint64]struct{}{}, seed: maphash.MakeSeed()}
}

// newPart returns empty statistics that s can later add. Only its batch bounds it.
func (s *Stats) newPart() *Stats {
	part := newStats(s.thorough)
	part.seed = s.seed
	return part
}

// add takes in a part that counted the readings after those in s.
func (s *Stats) add(part *Stats) {
	for _, more := range part.Metrics {
		name := more.Name
		if len(s.Metrics) >= maxMetrics && s.byName[name] == nil {
			name = "(all others)"
		}
		m := s.metric(name)
		if m.Texts == 0 {
			m.firstText, m.textLine = more.firstText, more.textLine
		}
		m.Numbers, m.Texts, m.lost = m.Numbers+more.Numbers, m.Texts+more.Texts, m.lost+more.lost
		m.add(more.sum)
	}
	for device := range part.devices {
		if len(s.devices) < maxDevices {
			s.devices[device] = struct{}{}
		}
	}
	s.Examples = append(s.Examples, part.Examples[:min(len(part.Examples), maxExamples-len(s.Examples))]...)
}

// Devices returns the number of devices, and whether there may be more than were counted.
func (s *Stats) Devices() (count int, more bool) {
	return len(s.devices), len(s.devices) == maxDevices
}

func (s *Stats) count(r *reading.Reading, line int) {
	for i := range r.Values {
		v := &r.Values[i]
		m := s.recentMetric(i, v.Name)
		if v.Kind == reading.KindText {
			if m.Texts++; m.Texts == 1 {
				m.firstText, m.textLine = fmt.Sprintf("%.40q", v.Text), line
			}
			continue
		}
		if m.Numbers++; s.thorough {
			number, _, _ := v.Stored()
			m.add(number)
		}
	}
	if s.thorough {
		s.devices[maphash.String(s.seed, r.Device)] = struct{}{}
	}
	if s.thorough && len(s.Examples) < maxExamples {
		s.Examples = append(s.Examples, string(r.AppendJSON(nil)))
	}
}

// recentMetric is metric for a name that is not empty, and seldom has to hash all of it.
func (s *Stats) recentMetric(position int, name string) *Metric {
	// Any odd multipliers will do: they only spread a file's few names over the slots.
	slot := byte(position+len(name)*29) + name[0]*7 + name[len(name)-1]*53
	if m := s.recent[slot]; m == nil || m.Name != name {
		s.recent[slot] = s.metric(name)
	}
	return s.recent[slot]
}

func (s *Stats) metric(name string) *Metric {
	m := s.byName[name]
	if m == nil {
		m = &Metric{Name: strings.Clone(name)}
		s.byName[m.Name], s.Metrics = m, append(s.Metrics, m)
	}
	return m
}

// nearlyNumber is a quoted text such as "21.5 °C", "<0.1" or "(3)".
var nearlyNumber = regexp.MustCompile(`^"[(<>~+-]? ?\d[\d.,]*(?: \D{1,8}|[^\w"]\D{0,7})?"$`)

// notes point out text where the user probably expects numbers.
func (s *Stats) notes() (notes []string) {
	const most = 10
	for _, m := range s.Metrics {
		declared := reading.Untyped("", strings.Trim(m.firstText, `"`)).Kind != reading.KindText // or it would be a number
		if len(notes) < most && m.Texts > 0 && (m.Numbers > 0 || nearlyNumber.MatchString(m.firstText) && !declared) {
			notes = append(notes, fmt.Sprintf("%q has text where a number was expected, and it stays text: %s, such as %s on line %d",
				m.Name, english.Plural(int(m.Texts), "value", ""), m.firstText, m.textLine))
		}
	}
	return notes
}
