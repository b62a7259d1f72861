package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/saltline/saltline/reading"
)

// Limits say which readings are accepted.
type Limits struct {
	MaxValues    int           `key:"max_values" default:"10000" doc:"The most values in one reading."`
	MaxTags      int           `key:"max_tags" default:"128" doc:"The most tags on one reading."`
	MaxNameBytes int           `key:"max_name_bytes" default:"1024" doc:"Longest device id, metric name, tag name or tag value."`
	MaxDepth     int           `key:"max_depth" default:"32" doc:"Deepest nesting of JSON."`
	Earliest     string        `key:"earliest" default:"1990-01-01T00:00:00Z" doc:"Readings from before this time are refused, which catches clocks that were never set."`
	MaxAhead     time.Duration `key:"max_ahead" default:"1d" doc:"How far a device's clock may run ahead."`
}

// Validate implements the check that follows loading.
func (l Limits) Validate() error {
	switch _, err := reading.ParseTime(l.Earliest, time.UTC); {
	case err != nil:
		return fmt.Errorf("earliest: %w", err)
	case l.MaxValues < 1:
		return errors.New("max_values: must be at least 1")
	case l.MaxTags < 0:
		return errors.New("max_tags: must not be negative")
	case l.MaxNameBytes < 1:
		return errors.New("max_name_bytes: must be at least 1")
	case l.MaxDepth < 2:
		return errors.New("max_depth: must be at least 2")
	}
	return nil
}

// Rules returns the rules that every input and ingest apply to a reading.
func (c Config) Rules() reading.Rules {
	l := c.Limits
	earliest, _ := reading.ParseTime(l.Earliest, time.UTC) // Loading has checked it.
	return reading.Rules{
		MaxValues: l.MaxValues, MaxTags: l.MaxTags, MaxNameBytes: l.MaxNameBytes, MaxDepth: l.MaxDepth,
		Earliest: earliest, MaxAhead: l.MaxAhead, Retention: c.Storage.Retention, KeepRepeats: c.Repeats == reading.Keep,
	}
}
