package intake

import (
	"cmp"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/input/refusals"
	"github.com/saltline/saltline/reading"
)

// maxListed bounds the bad readings that an Outcome lists. It counts them all.
const maxListed = 1000

// Message is one HTTP request, MQTT message, Kafka record or replayed dead letter.
type Message struct {
	Route mapping.Route
	Body  []byte
	// Arrived is the time of the first reading that has none of its own. The next are a
	// nanosecond later each, so that the last is the latest.
	Arrived time.Time
	// Resent says that an earlier attempt, with the same time of arrival, may have reached Kafka.
	Resent bool
	// Replace sets [reading.Reading.Replace] on the readings that have a time.
	Replace bool
	// Sender, if set, limits the devices that the message may name.
	Sender *access.Grant
	// From is the network address of an HTTP sender.
	From string
	// Source is set if the sender cannot be told of bad readings. They then become a dead letter.
	Source Source
	// Fault, if set, makes the whole body a dead letter without being read.
	Fault error
}

// Counts say what became of readings.
type Counts struct {
	Accepted, Rejected int // readings
	Skipped            int // values
}

// Outcome is what became of one message.
type Outcome struct {
	Counts
	// Untimed counts the readings that were given the time of arrival.
	Untimed int
	// Reason is why the first bad reading is bad.
	Reason error
	// Rejections are the first bad readings of a message that has no Source.
	Rejections []Rejection
}

// Rejection is one bad reading. Both numbers count from 1.
type Rejection struct {
	Position int    `json:"position"`
	Line     int    `json:"line"`
	Reason   string `json:"reason"`
}

// Converter is the one path from a message in any format to Kafka records. It serves one
// goroutine, and is worth keeping for its buffers.
type Converter struct {
	Reader mapping.Reader
}

// NewConverter returns a converter with the limits of the settings.
func NewConverter(cfg config.Config) *Converter {
	return &Converter{Reader: mapping.Reader{Rules: new(cfg.Rules()), DeviceTags: cfg.Influx.DeviceTags}}
}

// Add reads a message and adds its good readings to the batch. The bad ones are listed in the
// outcome or, if the message has a Source, added as one dead letter.
//
// After an error the batch must be discarded. It is a [ForbiddenError] or, if the batch has a
// memory budget, says that this is used up.
func (c *Converter) Add(b *Batch, m *Message) (Outcome, error) {
	var (
		out  Outcome
		left mapping.Leftover
	)
	if m.Fault != nil {
		out.Rejected, out.Reason = 1, m.Fault
		b.refuse(m, m.Route.Device, m.Fault)
	} else if err := c.addReadings(b, m, &out, &left); err != nil {
		return out, err
	}
	if out.Rejected > 0 && m.Source.Kind != "" {
		reason := out.Reason.Error()
		if out.Rejected > 1 {
			reason += fmt.Sprintf(" (and %d more)", out.Rejected-1)
		}
		b.Records.AddUnreadable(m.Source.marked(m.Sender), left.Payload(m.Body, out.Accepted > 0), reason+m.Source.place())
	}
	b.Records.EndMessage()
	b.Accepted, b.Rejected, b.Skipped = b.Accepted+out.Accepted, b.Rejected+out.Rejected, b.Skipped+out.Skipped
	return out, nil
}

// ForbiddenError means that a message names a device that its sender's token does not cover.
type ForbiddenError struct{ error }

func (e ForbiddenError) Unwrap() error { return e.error }

func (c *Converter) addReadings(b *Batch, m *Message, out *Outcome, left *mapping.Leftover) error {
	limited, keepsBad := m.Sender != nil && m.Sender.Limited(), m.Source.Kind != ""
	if limited {
		m.Route.Device = m.Sender.Device
	}
	c.Reader.Arrived = m.Arrived
	position := 0
	for r, err := range c.Reader.Read(m.Route, m.Body) {
		position++
		switch {
		case err != nil:
		case limited && r.Device != "" && !m.Sender.Covers(r.Device):
			return ForbiddenError{fmt.Errorf("%w (reading %d)", m.Sender.CheckDevice(r.Device), position)}
		case keepsBad && b.halfFull():
			err = ErrTooLarge // The sender would only repeat the message, so the rest is kept for a replay.
		default:
			err = addReading(b, r, m, out)
		}
		if err != nil {
			b.refuse(m, c.deviceOf(r), err)
			if out.Rejected++; out.Reason == nil {
				out.Reason = err
			}
			if keepsBad {
				left.Add(&c.Reader)
			} else if len(out.Rejections) < maxListed {
				out.Rejections = append(out.Rejections, Rejection{position, c.Reader.Line(), err.Error()})
			}
		}
		if err := b.claim(); err != nil {
			return err
		}
	}
	return nil
}

// deviceOf takes the reading that was yielded last, which is nil if it could not be read.
func (c *Converter) deviceOf(r *reading.Reading) string {
	if r == nil {
		return c.Reader.DeviceOfError()
	}
	return r.Device
}

// refuse notes a bad reading for a gateway's operators.
func (b *Batch) refuse(m *Message, device string, reason error) {
	if b.input == nil {
		return
	}
	sender := refusals.Sender{Device: device, From: cmp.Or(m.From, m.Source.Name)}
	if m.Sender != nil {
		sender.Token = m.Sender.ID
	}
	b.refused.Add(sender, reason, m.Arrived)
}

func addReading(b *Batch, r *reading.Reading, m *Message, out *Outcome) error {
	if r.Replace = r.Replace || m.Replace; r.Time.IsZero() {
		r.Stamp(m.Arrived.Add(time.Duration(out.Untimed)))
		r.Keep = !m.Resent
		out.Untimed++
	}
	// A reading whose sensors all failed is no fault of its sender, and is only counted.
	if err := b.Records.Add(r); err == nil {
		out.Accepted++
	} else if !reading.SensorsFailed(r, err) {
		return err
	}
	out.Skipped += r.Skipped
	return nil
}
