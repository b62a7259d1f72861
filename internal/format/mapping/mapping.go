// Package mapping turns the messages that devices and hubs already send into
// readings. A [Set] finds the [Route] for a topic or path, and a [Reader] reads
// a body by that route.
//
// The package does no I/O and reads no clock. Its readings have yet to pass
// [reading.Rules.Check].
package mapping

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Static binaries run where no zone database is installed.

	"github.com/saltline/saltline/reading"
)

// mapping is a compiled Config.
type mapping struct {
	name                  string
	topics, paths, ignore []pattern
	unnamed               shape // for a message that came by no pattern

	format            *format // nil if the settings name none
	isPreset, webhook bool
	keepsRepeats      bool

	devices, times     []string
	timeFormat         string
	zone               *time.Location
	values, valueNames []string
	exclude            []string
	each               string
	skipWithout        []string
	receivers          string
}

// shape is the part of a mapping that depends on which captures a pattern has.
type shape struct {
	device, metric template
	tags           []tagTemplate
	// used are the fields that the templates read, and so are not values.
	used []string
	// native is set if reading.Decoder can take the message as it is.
	native bool
	// token is which capture holds the sender's token, counted from 1.
	token int
}

type tagTemplate struct {
	name  string
	value template
}

// compileAll gives several mappings for some presets.
func compileAll(c Config) ([]*mapping, error) {
	expanded, err := c.withPreset()
	if err != nil {
		return nil, err
	}
	mappings := make([]*mapping, len(expanded))
	for i, p := range expanded {
		if mappings[i], err = compile(p.Config); err != nil {
			return nil, err
		}
		mappings[i].receivers = p.receivers
	}
	return mappings, nil
}

func compile(c Config) (_ *mapping, err error) {
	if c.Name == "" && len(c.Topic)+len(c.Path) == 0 {
		return nil, errors.New("topic: a mapping needs a topic, a path, a name or a preset")
	}
	if i := slices.IndexFunc(c.Path, func(path string) bool { return !strings.HasPrefix(path, "/") }); i >= 0 {
		return nil, fmt.Errorf("path: %q must start with a slash", c.Path[i])
	}
	m := &mapping{
		name: c.Name, times: orList(c.Time, reading.TimeKeys()), timeFormat: c.TimeFormat,
		values: c.Values, exclude: c.Exclude, each: c.Each, skipWithout: c.SkipWithout,
		devices: reading.DeviceKeys(), valueNames: shortNames(c.Values), isPreset: c.Preset != "", webhook: c.Webhook,
	}
	if m.keepsRepeats = c.Repeats == reading.Keep; !m.keepsRepeats && c.Repeats != "" {
		return nil, fmt.Errorf("repeats: %q is not keep; leave it out to follow the top-level setting", c.Repeats)
	}
	if c.Format != "" {
		if m.format, err = formatNamed(c.Format); err != nil {
			return nil, fmt.Errorf("format: %w", err)
		}
		if m.format != jsonFormat && len(c.Time)+len(c.Values)+len(c.Each)+len(c.SkipWithout)+len(c.Metric) > 0 {
			return nil, fmt.Errorf("format: %s says itself where its values are, so leave out time, values, metric, each and skip_without", c.Format)
		}
	}
	if m.zone, err = time.LoadLocation(c.Timezone); err != nil || m.zone == time.Local {
		return nil, fmt.Errorf("timezone: %q is not a zone such as Europe/Berlin or UTC", c.Timezone)
	}
	if c.TimeFormat != "" && epochUnit(c.TimeFormat) == 0 && !strings.Contains(c.TimeFormat, "06") {
		return nil, fmt.Errorf("time_format: %q is neither s, ms, us or ns, nor a Go layout such as 02.01.2006 15:04:05", c.TimeFormat)
	}
	if m.unnamed, err = newShape(c, nil); err != nil {
		return nil, err
	}
	if m.topics, err = compilePatterns(c, "topic", c.Topic); err != nil {
		return nil, err
	}
	if m.paths, err = compilePatterns(c, "path", c.Path); err != nil {
		return nil, err
	}
	for _, text := range c.Ignore {
		p, err := parsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("ignore: %w", err)
		}
		m.ignore = append(m.ignore, p)
	}
	return m, nil
}

func compilePatterns(c Config, key string, texts []string) ([]pattern, error) {
	patterns := make([]pattern, len(texts))
	for i, text := range texts {
		p, err := parsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		if p.shape, err = newShape(c, p.names); err != nil {
			return nil, err
		}
		patterns[i] = p
	}
	return patterns, nil
}

func newShape(c Config, captures []string) (s shape, err error) {
	if c.Device == "" && slices.Contains(captures, "device") {
		c.Device = "{device}"
	}
	if c.Metric == "" && slices.Contains(captures, "metric") {
		c.Metric = "{metric}"
	}
	if s.device, err = parseTemplate(c.Device, captures); err != nil {
		return s, fmt.Errorf("device: %w", err)
	}
	if s.metric, err = parseTemplate(c.Metric, captures); err != nil {
		return s, fmt.Errorf("metric: %w", err)
	}
	s.token = slices.Index(captures, "token") + 1
	s.used = slices.Concat(s.device.fields(), s.metric.fields())
	for _, name := range slices.Sorted(maps.Keys(c.Tags)) {
		value, err := parseTemplate(c.Tags[name], captures)
		if err != nil {
			return s, fmt.Errorf("tags.%s: %w", name, err)
		}
		s.tags = append(s.tags, tagTemplate{name, value})
		s.used = append(s.used, value.fields()...)
	}
	s.native = len(s.used)+len(c.Time)+len(c.Values)+len(c.SkipWithout)+len(c.Exclude) == 0 &&
		c.TimeFormat == "" && c.Each == "" && c.Metric == ""
	return s, nil
}

func (m *mapping) parseTime(text string) (time.Time, error) {
	if m.timeFormat == "" {
		return reading.ParseTime(text, m.zone)
	}
	if unit := epochUnit(m.timeFormat); unit != 0 {
		return reading.ParseEpoch(text, unit)
	}
	t, err := time.ParseInLocation(m.timeFormat, text, m.zone)
	if err != nil || t.IsZero() {
		return t, fmt.Errorf("time %.64q does not fit the mapping's time_format %q", text, m.timeFormat)
	}
	return t, nil
}

func epochUnit(format string) time.Duration {
	switch format {
	case "s":
		return time.Second
	case "ms":
		return time.Millisecond
	case "us":
		return time.Microsecond
	case "ns":
		return time.Nanosecond
	}
	return 0
}
