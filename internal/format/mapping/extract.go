package mapping

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// extract fills the reading from a valid JSON object that is not in the native shape.
func (rd *Reader) extract(message []byte) (err error) {
	m, r := rd.route.mapping, &rd.reading
	r.Reset()
	rd.decoder.Reset()
	if rd.skips(message) {
		return errNoReading
	}
	used := append(append(rd.used[:0], rd.route.shape.used...), m.times...)
	for _, path := range m.times {
		if text := rd.label(message, path); text != "" {
			if r.Time, err = m.parseTime(text); err != nil {
				return err
			}
			break
		}
	}
	for _, path := range m.devices {
		if rd.route.shape.device == nil && r.Device == "" {
			r.Device, used = rd.label(message, path), append(used, path)
		}
	}
	if tags := rd.field(message, "tags"); isObject(tags) {
		if err := rd.decoder.AppendTags(r, tags); err != nil {
			return err
		}
		r.Tags = slices.DeleteFunc(r.Tags, func(tag reading.Tag) bool { return slices.Contains(used, "tags."+tag.Name) })
		used = append(used, "tags")
	}
	rd.used = used
	if err := rd.extractValues(message, used); err != nil {
		return err
	}
	if m.receivers != "" {
		rd.appendSignal(rd.find(message, m.receivers))
	}
	return nil
}

// skips reports whether the message is an event that holds no reading.
func (rd *Reader) skips(message []byte) bool {
	m := rd.route.mapping
	if len(m.skipWithout) == 0 || slices.ContainsFunc(m.skipWithout, func(path string) bool { return rd.field(message, path) != nil }) {
		return false
	}
	// A preset knows only its own sender's events, which all name their device.
	_, missing := rd.expand(rd.route.shape.device, message)
	return !m.isPreset || missing == ""
}

// extractValues adds the values, less the fields that were used for something else.
func (rd *Reader) extractValues(message []byte, used []string) error {
	paths, r := rd.route.mapping.values, &rd.reading
	if len(paths) == 0 {
		if err := rd.appendValues(message, "", "", used); err != nil {
			return err
		}
		for i := range r.Values {
			r.Values[i].Name = strings.TrimPrefix(r.Values[i].Name, "values.")
		}
		return nil
	}
	metric, missing := rd.expand(rd.route.shape.metric, message)
	if missing != "" {
		return errMissing(missing, "metric")
	}
	for i, path := range paths {
		raw, name := rd.find(message, path), rd.route.mapping.valueNames[i]
		switch {
		case raw == nil:
			continue
		case i == 0 && isObject(raw), len(paths) == 1 && metric != "":
			name = metric
		case metric != "":
			name = metric + "." + name
		}
		if err := rd.appendValues(raw, path, name, used); err != nil {
			return err
		}
	}
	if len(r.Values)+r.Skipped == 0 {
		return fmt.Errorf("the message has nothing in %q, where the mapping expects its values", paths[0])
	}
	return nil
}

// appendValues adds the JSON that lies at path, under name.
func (rd *Reader) appendValues(raw []byte, path, name string, used []string) error {
	r := &rd.reading
	before := len(r.Values)
	if err := rd.decoder.AppendValues(r, name, raw); err != nil {
		return err
	}
	for _, field := range used {
		if field, inside := within(field, path); inside && field != "" {
			kept := slices.DeleteFunc(r.Values[before:], func(v reading.Value) bool {
				member, _ := within(v.Name, name)
				_, isUsed := within(member, field)
				return isUsed
			})
			r.Values = r.Values[:before+len(kept)]
		}
	}
	return nil
}

// bare fills the reading from a body that is one value, as text or as JSON.
func (rd *Reader) bare(body []byte) error {
	r := &rd.reading
	r.Reset()
	rd.decoder.Reset()
	metric, missing := rd.expand(rd.route.shape.metric, nil)
	if missing != "" {
		return fmt.Errorf("%w: for a metric named by a field, set the mapping's values too", errMissing(missing, "metric"))
	}
	body = bytes.TrimSpace(bytes.TrimRight(bytes.TrimPrefix(body, []byte(byteOrderMark)), "\x00"))
	if len(body) == 0 || excluded(metric, rd.route.mapping.exclude) {
		return errNoReading
	}
	if number, ok := reading.ParseNumber(metric, borrow.String(body)); ok {
		r.Values = append(r.Values, number)
		return nil
	}
	switch repaired, _ := reading.NullNonFinite(body); {
	case string(body) == "None": // ESPHome's failed sensor
		r.Skipped++
	case isJSON(repaired):
		return rd.decoder.AppendValues(r, metric, repaired)
	case isObject(body):
		return errors.New("invalid JSON: the value starts like an object but is not one")
	default:
		r.Values = append(r.Values, reading.Text(metric, borrow.String(body)))
	}
	return nil
}

func isObject(raw []byte) bool { return len(raw) > 0 && raw[0] == '{' }

// excluded reports whether a metric lies within one of the patterns, whose first level may be a *.
func excluded(metric string, patterns []string) bool {
	_, below, _ := strings.Cut(metric, ".")
	for _, pattern := range patterns {
		name := metric
		if rest, wild := strings.CutPrefix(pattern, "*."); wild {
			name, pattern = below, rest
		}
		if _, ok := within(name, pattern); ok {
			return true
		}
	}
	return false
}

// shortNames names each field by its last level, or by its whole path if another ends alike.
func shortNames(paths []string) []string {
	last := func(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = last(path)
		if slices.ContainsFunc(paths, func(other string) bool { return other != path && last(other) == names[i] }) {
			names[i] = path
		}
	}
	return names
}
