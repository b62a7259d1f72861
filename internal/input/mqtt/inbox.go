package mqtt

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/input/births"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/internal/support/pause"
	"github.com/saltline/saltline/publisher"
)

const (
	// holdFor is how long messages wait for a Kafka that is full or away before
	// their connection is closed. It is within the usual keep-alive of a minute,
	// and spares a short outage the QoS 0 messages that a close would lose.
	holdFor = 30 * time.Second
	// The pause between tries grows from firstRetry, as a full buffer drains in milliseconds, to lastRetry.
	firstRetry, lastRetry = 2 * time.Millisecond, 250 * time.Millisecond
	// The first warnings are all logged, and then one at each interval, so that a faulty fleet cannot flood the log.
	firstWarnings, warningInterval = 20, 10 * time.Second
)

// endpoint is what the connections of the listener, or of the bridge, share.
type endpoint struct {
	name                 string
	births               *births.Store
	input                *intake.Input
	log                  *slog.Logger
	dropped, redelivered prometheus.Counter
	warnings             rate.Sometimes
	inboxes              sync.Pool
}

func newEndpoint(name string, in *intake.Intake, store *births.Store, registerer prometheus.Registerer, log *slog.Logger) *endpoint {
	e := &endpoint{name: name, births: store, input: in.Input(name), log: log, warnings: rate.Sometimes{First: firstWarnings, Interval: warningInterval}}
	e.dropped = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "saltline_" + name + "_ignored_messages_total",
		Help: "Messages acknowledged and dropped as carrying no new reading: an ignored topic, an empty payload or a retained replay.",
	})
	e.redelivered = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "saltline_" + name + "_redelivered_messages_total",
		Help: "QoS 1 and 2 messages that were sent again within their session, and not stored again.",
	})
	registerer.MustRegister(e.dropped, e.redelivered)
	return e
}

// warn logs at a rate that a fleet of failing devices cannot turn into a flood.
func (e *endpoint) warn(text string, attributes ...any) {
	e.warnings.Do(func() { e.log.Warn(text, attributes...) })
}

// message is a publish. It borrows from the connection's buffer.
type message struct {
	topic   string
	payload []byte
	arrived time.Time
	route   mapping.Route
	id      uint16
	qos     byte
	resent  bool // arrived is that of an earlier attempt, and must stay
	isWill  bool
	skipped bool          // it is held for its Sparkplug birth, or is out of date
	sender  *access.Grant // nil for the bridge
	fault   error         // if set, the payload is a dead letter without being read
}

// inbox is what one read of a connection brought.
type inbox struct {
	messages []message
	replies  []byte // to write once the messages are in Kafka

	hasSparkplug bool
	// now is the time of the read, and then the first nanosecond that no untimed reading has taken.
	now time.Time

	candidate message
	converter *intake.Converter
}

func (e *endpoint) newInbox() *inbox {
	if box, ok := e.inboxes.Get().(*inbox); ok {
		return box
	}
	return &inbox{converter: e.input.NewConverter()}
}

func (e *endpoint) recycle(box *inbox) {
	clear(box.messages)
	box.messages, box.replies, box.hasSparkplug, box.now = box.messages[:0], box.replies[:0], false, time.Time{}
	e.inboxes.Put(box)
}

// deliver returns once Kafka has the messages, or else with those that it may not have.
func (e *endpoint) deliver(ctx context.Context, box *inbox) (pending []message, err error) {
	start, wait := time.Now(), firstRetry
	for pending = box.messages; len(pending) > 0; {
		sent, err := e.produce(box, pending)
		switch {
		case err == nil:
			pending = pending[sent:]
			continue
		case errors.Is(err, publisher.ErrOutcomeUnknown) || time.Since(start) > holdFor:
			return pending, fault(packets.ErrServerBusy, err)
		}
		// Nothing was produced, so trying again cannot double anything.
		if pause.For(ctx, wait) != nil {
			return pending, context.Cause(ctx)
		}
		wait = min(2*wait, lastRetry)
	}
	return nil, nil
}

// produce sends the first messages, which is all of them unless they are huge.
func (e *endpoint) produce(box *inbox, messages []message) (sent int, err error) {
	if err := e.input.Publisher.Ready(); err != nil {
		return 0, err
	}
	batch := e.input.NewBatch()
	for ; sent < len(messages) && batch.HasRoom(); sent++ {
		m := &messages[sent]
		if m.skipped {
			continue
		}
		if !m.resent {
			m.arrived = box.now
		}
		out, err := box.converter.Add(&batch, &intake.Message{
			Route: m.route, Body: m.payload, Arrived: m.arrived, Resent: m.resent, Sender: m.sender, Fault: m.fault,
			Source: intake.Source{Kind: intake.FromMQTT, Name: m.topic},
		})
		if err != nil {
			batch.Discard()
			return 0, err
		}
		box.now = box.now.Add(time.Duration(out.Untimed)) // So that the last is the latest.
	}
	return sent, batch.Send()
}
