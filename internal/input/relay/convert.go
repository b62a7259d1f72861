package relay

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/publisher"
)

// converter makes readings of source records.
type converter struct {
	settings config.Relay
	mappings *mapping.Set
	named    mapping.Route
	intake   *intake.Converter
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
	return &converter{settings: cfg.Relay, mappings: mappings, named: named, intake: intake.NewConverter(cfg)}, nil
}

// convert adds the readings in a record to batch, and one dead letter for whatever is none.
func (c *converter) convert(record *kgo.Record, batch *publisher.Batch, counts *tally) {
	counts.records++
	m := c.message(record)
	if len(m.Body) == 0 || errors.Is(m.Fault, mapping.ErrIgnored) {
		counts.skipped++
		return
	}
	out, _ := c.intake.Add(&intake.Batch{Records: batch}, &m) // With no token and no budget it cannot fail.
	counts.readings += out.Accepted
	if out.Rejected > 0 {
		counts.deadLetters++
	} else if out.Accepted == 0 {
		counts.skipped++
	}
}

// message says how to read a record: by the MQTT topic that it carries, or else by the relay's mapping.
func (c *converter) message(record *kgo.Record) intake.Message {
	// The relay's own clock would differ with each run, and be hours off for a backlog.
	m := intake.Message{Route: c.named, Body: record.Value, Arrived: record.Timestamp}
	if record.Timestamp.Unix() <= 0 {
		m.Arrived = time.Now()
	}
	m.Source = intake.Source{Kind: intake.FromKafka, Name: record.Topic, Record: record}
	var mqttTopic []byte
	if c.settings.Key == config.RelayKeyTopic {
		mqttTopic = record.Key
	}
	for _, header := range record.Headers {
		if header.Key == c.settings.TopicHeader && header.Key != "" {
			mqttTopic = header.Value
		}
	}
	if len(mqttTopic) > 0 {
		m.Source.Kind, m.Source.Name = intake.FromMQTT, string(mqttTopic)
		m.Route, m.Fault = c.mappings.Topic(m.Source.Name)
	}
	if c.settings.Key == config.RelayKeyDevice {
		m.Route.Device, m.Source.Key = string(record.Key), record.Key
	}
	return m
}
