// Package reading defines the one type that every input ends in, the rules for
// its time, numbers and names, and its encoding as a Kafka record.
//
// The package does no I/O and reads no clock.
package reading

import "time"

// Reading is what one device measured at one time.
//
// A Reading that a [Decoder] filled borrows its strings from the decoder and
// its input. Clone any string that must outlive them.
type Reading struct {
	Device string
	// Time is the device's own. If it is zero, [Rules.Check] sets the time of arrival.
	Time   time.Time
	Values []Value
	// Tags tell apart the series of one device and metric.
	Tags []Tag
	// Skipped counts the values left out because the sensor gave null or NaN.
	Skipped int
}

// Tag is a label on all values of a reading.
type Tag struct {
	Name, Value string
}

// Reset empties the reading and keeps its slices for reuse.
func (r *Reading) Reset() {
	*r = Reading{Values: r.Values[:0], Tags: r.Tags[:0]}
}
