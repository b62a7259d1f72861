package mapping

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Config is one mapping as the user writes it. A field is a dotted path into
// the message, such as "uplink.rx.0.rssi". A template is text with {names},
// each a capture of the topic or path, or else a field.
type Config struct {
	Preset      string            `key:"preset" doc:"Start from tasmota, zigbee2mqtt, esphome, shelly, thingsboard, ecowitt, ttn or chirpstack. The other keys override it."`
	Name        string            `key:"name" doc:"Name by which other settings refer to the mapping. By default the preset's."`
	Topic       []string          `key:"topic" doc:"MQTT topic patterns, with +, a final #, {name} for one level and {name...} for several."`
	Path        []string          `key:"path" doc:"HTTP path patterns, written like topics. The capture {token} is the sender's token."`
	Ignore      []string          `key:"ignore" doc:"Patterns of topics and paths that carry no readings. They are acknowledged and dropped."`
	Format      string            `key:"format" doc:"json, senml, line (InfluxDB line protocol), form or thingsboard-gateway. By default JSON if the mapping names fields, and otherwise told from each message."`
	Device      string            `key:"device" doc:"Template of the device id. {name?} may be missing. By default the capture {device}, else the field device, device_id or deviceId."`
	Time        []string          `key:"time" doc:"Fields that may hold the time; the first that is there counts. By default ts, timestamp, time. With none there, the time of arrival."`
	TimeFormat  string            `key:"time_format" doc:"s, ms, us, ns or a Go layout such as 02.01.2006 15:04:05. By default RFC 3339 or an epoch in any unit."`
	Timezone    string            `key:"timezone" doc:"Zone of times that state none, such as Europe/Berlin. By default UTC."`
	Values      []string          `key:"values" doc:"Fields that hold the values. If the first is an object, it gives its members. Any other is named by its last level. By default every field that is not used for something else."`
	Exclude     []string          `key:"exclude" doc:"Metrics to leave out, with all that is nested in them. A first level of * stands for any."`
	Metric      string            `key:"metric" doc:"Template of the metric, for messages that are one bare value. By default the capture {metric}, if there is one."`
	Tags        map[string]string `key:"tags" doc:"Tags to add, each a template. A tag whose fields are missing is left out."`
	Each        string            `key:"each" doc:"Field that holds an array of readings. Fields missing from an element are looked up around the array."`
	SkipWithout []string          `key:"skip_without" doc:"Drop the messages that have none of these fields, as events that are no readings."`
	Repeats     string            `key:"repeats" doc:"keep stores every reading, even one that equals a stored one: for devices whose clock is coarser than their events."`
	Webhook     bool              `key:"webhook" doc:"The HTTP sender never sends a message again, so keep a bad one as a dead letter, and answer 202."`
}

// Validate reports the first fault, starting with the key that has it.
func (c Config) Validate() error {
	_, err := compileAll(c)
	return err
}

// withPreset returns c with the keys that it leaves out filled in from the preset that it names,
// and then the preset's mappings for other kinds of message, unless c has topics of its own.
func (c Config) withPreset() ([]preset, error) {
	if c.Preset == "" {
		return []preset{{Config: c}}, nil
	}
	all := presets()
	mappings, ok := all[c.Preset]
	if !ok {
		return nil, fmt.Errorf("preset: %q is not one of %s", c.Preset, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
	}
	if c.Preset == "tasmota" && c.Timezone == "" {
		return nil, fmt.Errorf("timezone: %s sends local time without an offset, so name the devices' zone, such as Europe/Berlin or UTC", c.Preset)
	}
	if len(c.Topic) > 0 {
		mappings = mappings[:1]
	}
	main := mappings[0].Config
	c.Name = cmp.Or(c.Name, c.Preset)
	c.Device = cmp.Or(c.Device, main.Device)
	c.Format = cmp.Or(c.Format, main.Format)
	c.Each = cmp.Or(c.Each, main.Each)
	c.Metric = cmp.Or(c.Metric, main.Metric)
	c.Webhook = c.Webhook || main.Webhook
	c.Topic = orList(c.Topic, main.Topic)
	c.Path = orList(c.Path, main.Path)
	c.Time = orList(c.Time, main.Time)
	c.Values = orList(c.Values, main.Values)
	c.SkipWithout = orList(c.SkipWithout, main.SkipWithout)
	c.Ignore = slices.Concat(c.Ignore, main.Ignore)
	c.Exclude = slices.Concat(c.Exclude, main.Exclude)
	mappings[0].Config = c
	for i := range mappings[1:] {
		m := &mappings[1+i]
		m.Device, m.Timezone, m.Tags, m.Ignore, m.Exclude, m.Repeats = c.Device, c.Timezone, c.Tags, c.Ignore, c.Exclude, c.Repeats
	}
	return mappings, nil
}

func orList(list, fallback []string) []string {
	if len(list) == 0 {
		return fallback
	}
	return list
}
