package deadletters

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/input/births"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/publisher"
)

// converter reads letters under today's mappings and limits.
type converter struct {
	mappings *mapping.Set
	// forced names the mapping for every letter, or is empty. relayed names the one for the relay's.
	forced, relayed string
	intake          *intake.Converter
	// births reads the Sparkplug births when a letter first needs them.
	births func() (births.Lookup, error)
}

func newConverter(ctx context.Context, cfg config.Config, forced string) (*converter, error) {
	mappings, err := mapping.NewSet(cfg.Mappings)
	if err == nil && forced != "" {
		_, err = mappings.Named(forced)
	}
	return &converter{mappings, forced, cfg.Relay.Mapping, intake.NewConverter(cfg),
		sync.OnceValues(func() (births.Lookup, error) { return births.Load(ctx, cfg) })}, err
}

func (c *converter) route(source intake.Source) (route mapping.Route, err error) {
	switch {
	case c.forced != "":
		return c.mappings.Named(c.forced)
	case source.Kind == intake.FromKafka:
		return c.mappings.Named(c.relayed)
	case source.Kind == intake.FromMQTT:
		route, err = c.mappings.Topic(source.Name)
	case source.Kind == intake.FromHTTP:
		var path *url.URL
		if path, err = url.ParseRequestURI(source.Name); err == nil {
			route, err = c.mappings.URL(path)
		}
	default:
		return c.mappings.Named("native")
	}
	if err != nil {
		err = fmt.Errorf("%.200q: %w", source.Name, err)
	}
	return route, err
}

// add puts a letter's good readings in the batch, and returns the reason if any is still bad.
func (c *converter) add(letter Letter, batch *publisher.Batch) error {
	if len(letter.Payload) < letter.Size {
		return fmt.Errorf("only %d of its %d bytes are stored so far", len(letter.Payload), letter.Size)
	}
	source, limits, err := intake.ParseSource(letter.Source)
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
	if topic, ok := route.Sparkplug(); ok {
		birthOf, err := c.births()
		if err != nil {
			return err
		}
		route.Birth = birthOf(topic)
	}
	route.Device, limits.ID = string(source.Key), "of its sender"
	out, err := c.intake.Add(&intake.Batch{Records: batch}, &intake.Message{
		Route: route, Body: []byte(letter.Payload), Arrived: letter.Received, Sender: &access.Grant{Token: limits},
	})
	if err != nil {
		return err
	}
	return out.Reason
}
