package deadletters

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

// converter reads letters under today's mappings and limits.
type converter struct {
	mappings *mapping.Set
	// forced names the mapping for every letter, or is empty. relayed names the one for the relay's.
	forced, relayed string
	reader          mapping.Reader
}

func newConverter(cfg config.Config, forced string) (*converter, error) {
	mappings, err := mapping.NewSet(cfg.Mappings)
	if err == nil && forced != "" {
		_, err = mappings.Named(forced)
	}
	return &converter{mappings, forced, cfg.Relay.Mapping, mapping.Reader{Rules: new(cfg.Rules())}}, err
}

func (c *converter) route(source string) (mapping.Route, error) {
	switch kind, topic, _ := strings.Cut(source, ":"); {
	case c.forced == "" && kind == "mqtt":
		route, err := c.mappings.Topic(topic)
		if err != nil {
			err = fmt.Errorf("topic %.200q: %w", topic, err)
		}
		return route, err
	case c.forced == "" && kind == "kafka":
		return c.mappings.Named(c.relayed)
	default:
		return c.mappings.Named(cmp.Or(c.forced, "native"))
	}
}

// add puts a letter's readings in the batch, up to the first that is still bad.
func (c *converter) add(letter Letter, batch *publisher.Batch) error {
	sender, source, err := access.UnmarkSource(letter.Source)
	if err != nil {
		return err
	}
	route, err := c.route(source)
	if errors.Is(err, mapping.ErrIgnored) {
		return nil // Today it would not have become a dead letter.
	}
	if err != nil {
		return err
	}
	route.Device = sender.Device
	for r, err := range c.reader.Read(route, []byte(letter.Payload)) {
		if err != nil {
			return err
		}
		if r.Device != "" && !sender.Covers(r.Device) {
			return fmt.Errorf("its sender's token may not write as device %.80q", r.Device)
		}
		if r.Time.IsZero() {
			r.Time = letter.Received
		}
		if err := batch.Add(r); err != nil && !reading.SensorsFailed(r, err) {
			return err
		}
	}
	return nil
}
