package relay

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

// converter makes readings of source records.
type converter struct {
	settings config.Relay
	mappings *mapping.Set
	named    mapping.Route
	reader   mapping.Reader
}

// tally counts what became of source records.
type tally struct{ records, readings, deadLetters, skipped int }

func newConverter(cfg config.Config) (*converter, error) {
	mappings, err := mapping.NewSet(cfg.Mappings)
	if err != nil {
		return nil, err
	}
	named, err := mappings.Named(cfg.Relay.Mapping)
	if err != nil {
		return nil, fmt.Errorf("relay.mapping: %w", err)
	}
	return &converter{settings: cfg.Relay, mappings: mappings, named: named, reader: mapping.Reader{Rules: new(cfg.Rules())}}, nil
}

// convert adds the readings in a record to batch, and one dead letter for whatever is none.
func (c *converter) convert(record *kgo.Record, batch *publisher.Batch, counts *tally) {
	counts.records++
	route, mqttTopic, reason := c.route(record)
	if len(record.Value) == 0 || errors.Is(reason, mapping.ErrIgnored) {
		counts.skipped++
		return
	}
	before, bad := batch.Len(), record.Value
	if reason == nil {
		bad, reason = c.addReadings(route, record, batch)
	}
	added := batch.Len() - before
	counts.readings += added
	if reason == nil {
		if added == 0 {
			counts.skipped++
		}
		return
	}

	source := "kafka:" + record.Topic
	if mqttTopic != "" {
		source = "mqtt:" + mqttTopic
	}
	counts.deadLetters++
	batch.AddUnreadable(source, bad, fmt.Sprintf("%v (in %s, partition %d, offset %d)", reason, record.Topic, record.Partition, record.Offset))
}

// addReadings returns the parts of the record that it could not add, and why not the first.
func (c *converter) addReadings(route mapping.Route, record *kgo.Record, batch *publisher.Batch) (bad []byte, reason error) {
	var left mapping.Leftover
	before := batch.Len()
	for r, err := range c.reader.Read(route, record.Value) {
		if err == nil {
			// The time of arrival would differ with each run, and be hours off for a backlog.
			if r.Time.IsZero() && record.Timestamp.Unix() > 0 {
				r.Time = record.Timestamp
			}
			if err = batch.Add(r); reading.SensorsFailed(r, err) {
				continue
			}
		}
		if err != nil {
			left.Add(&c.reader, err)
		}
	}
	return left.Letter(record.Value, batch.Len() > before)
}

// route returns how to read a record, and the MQTT topic that it carries, if any.
func (c *converter) route(record *kgo.Record) (route mapping.Route, mqttTopic string, err error) {
	if c.settings.Key == config.RelayKeyTopic {
		mqttTopic = string(record.Key)
	}
	for _, header := range record.Headers {
		if header.Key == c.settings.TopicHeader && header.Key != "" {
			mqttTopic = string(header.Value)
		}
	}
	route = c.named
	if mqttTopic != "" {
		route, err = c.mappings.Topic(mqttTopic)
	}
	if c.settings.Key == config.RelayKeyDevice {
		route.Device = string(record.Key)
	}
	return route, mqttTopic, err
}
