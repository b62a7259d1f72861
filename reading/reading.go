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
	// Time is the device's own. If it is zero, [Rules.Check] stamps it.
	Time   time.Time
	Values []Value
	// Tags tell apart the series of one device and metric.
	Tags []Tag
	// Skipped counts the values left out because the sensor gave null or NaN.
	Skipped int
	// Keep stores the reading even if an equal one is stored. Otherwise it counts as a resend.
	Keep bool
	// Replace puts the values in place of any others of their series and time.
	Replace bool
}

// Stamp gives a reading that has no time the time of its arrival. That tells nothing
// of which reading it is, so it is neither a resend nor a correction of another.
func (r *Reading) Stamp(arrived time.Time) { r.Time, r.Keep, r.Replace = arrived, true, false }

// Tag is a label on all values of a reading.
type Tag struct {
	Name, Value string
}

// Reset empties the reading and keeps its slices for reuse.
func (r *Reading) Reset() {
	*r = Reading{Values: r.Values[:0], Tags: r.Tags[:0]}
}
