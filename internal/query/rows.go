package query

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"
)

// Page is part of a result.
type Page struct {
	// Columns names the cells of each row.
	Columns []string `json:"-"`
	Rows    []Row    `json:"rows"`
	// Next is the Cursor of the next page, or "" if this is the last.
	Next string `json:"next,omitempty"`
}

// Row is a [Value], a [Step], a [Metric] or a [Device].
type Row interface {
	// targets returns where to scan the columns that the row's query selects.
	targets() []any
	cells() []cell
}

// cell is a column's value as text.
type cell struct {
	text string
	// foreign marks what a device or an imported file supplied, as opposed to a number or a time.
	foreign bool
}

// Value is one stored value.
type Value struct {
	Device string            `json:"device"`
	Metric string            `json:"metric"`
	Time   time.Time         `json:"ts"`
	Value  *float64          `json:"value"`
	Text   string            `json:"text"`
	Tags   map[string]string `json:"tags"`
}

func (v *Value) targets() []any {
	return []any{&v.Device, &v.Metric, &v.Time, &v.Value, &v.Text, &v.Tags}
}

func (v *Value) cells() []cell {
	return []cell{foreign(v.Device), foreign(v.Metric), {text: formatTime(v.Time)}, number(v.Value), foreign(v.Text), object(v.Tags)}
}

// Step sums up one series over one interval, which starts at Time. The figures
// are nil if it held only text.
type Step struct {
	Device string            `json:"device"`
	Metric string            `json:"metric"`
	Time   time.Time         `json:"ts"`
	Count  uint64            `json:"count"`
	Min    *float64          `json:"min"`
	Max    *float64          `json:"max"`
	Avg    *float64          `json:"avg"`
	Tags   map[string]string `json:"tags"`
}

func (s *Step) targets() []any {
	return []any{&s.Device, &s.Metric, &s.Time, &s.Count, &s.Min, &s.Max, &s.Avg, &s.Tags}
}

func (s *Step) cells() []cell {
	return []cell{
		foreign(s.Device), foreign(s.Metric), {text: formatTime(s.Time)}, {text: strconv.FormatUint(s.Count, 10)},
		number(s.Min), number(s.Max), number(s.Avg), object(s.Tags),
	}
}

// Metric is the name of a value.
type Metric struct {
	Metric string `json:"metric"`
}

func (m *Metric) targets() []any { return []any{&m.Metric} }
func (m *Metric) cells() []cell  { return []cell{foreign(m.Metric)} }

// Device is a device's id, with whatever was imported about it.
type Device struct {
	Device     string            `json:"device"`
	Name       string            `json:"name"`
	Site       string            `json:"site"`
	Attributes map[string]string `json:"attributes"`
}

func (d *Device) targets() []any { return []any{&d.Device, &d.Name, &d.Site, &d.Attributes} }

func (d *Device) cells() []cell {
	return []cell{foreign(d.Device), foreign(d.Name), foreign(d.Site), object(d.Attributes)}
}

func foreign(text string) cell { return cell{text: text, foreign: true} }

// number is written as in JSON: with the fewest digits that give the same float.
func number(value *float64) cell {
	if value == nil {
		return cell{}
	}
	return cell{text: compactJSON(*value)}
}

func object(members map[string]string) cell {
	if len(members) == 0 {
		return cell{}
	}
	return foreign(compactJSON(members))
}

func compactJSON[T float64 | map[string]string](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It fails only for a number that is not finite, and no query returns one.
	return strings.TrimSuffix(text.String(), "\n")
}
