// Package intake is the step between a listener and the publisher. It keeps the
// readings at hand within a memory budget, and counts what became of them.
package intake

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

// Why a batch has no room for a reading. Nothing of it has been produced.
var (
	errBusy     = errors.New("too many readings are being decoded at once (gateway.reading_memory)")
	ErrTooLarge = errors.New("too many readings at once (gateway.reading_memory): send fewer at a time")
)

// claimStep is how much of the budget a batch takes at a time. The first step is
// free, so that single readings get through whatever the large requests do.
const claimStep = 16 << 10

// Intake is what all listeners of a gateway share.
type Intake struct {
	Publisher *publisher.Publisher
	Mappings  *mapping.Set
	Rules     *reading.Rules

	memory            *listen.Budget
	readings, skipped *prometheus.CounterVec
}

// New returns an intake for the publisher.
func New(cfg config.Config, pub *publisher.Publisher, registerer prometheus.Registerer) (*Intake, error) {
	mappings, err := mapping.NewSet(cfg.Mappings)
	if err != nil {
		return nil, err
	}
	in := &Intake{
		Publisher: pub, Mappings: mappings, Rules: new(cfg.Rules()),
		memory: listen.NewBudget(int64(cfg.Gateway.ReadingMemory)),
		readings: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "saltline_gateway_readings_total",
			Help: "Readings by input (http, influx, mqtt, bridge) and outcome: accepted once Kafka had them, or rejected as bad.",
		}, []string{"input", "outcome"}),
		skipped: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "saltline_gateway_skipped_values_total",
			Help: "Values left out because the sensor gave null or NaN, by input.",
		}, []string{"input"}),
	}
	registerer.MustRegister(in.readings, in.skipped,
		in.memory.Gauge("saltline_gateway_reading_bytes", "Memory of the readings at hand, which gateway.reading_memory limits."))
	return in, nil
}

// Input is an Intake with the counters of one way in.
type Input struct {
	*Intake
	accepted, rejected, skippedValues prometheus.Counter
}

// Input returns the way in that the metrics call name.
func (in *Intake) Input(name string) *Input {
	return &Input{in, in.readings.WithLabelValues(name, "accepted"), in.readings.WithLabelValues(name, "rejected"), in.skipped.WithLabelValues(name)}
}

// Counts say what is in a batch, and what was left out of it.
type Counts struct {
	Accepted, Rejected int // readings
	Skipped            int // values
}

// Batch is readings that are produced together. It ends with Send or Discard.
type Batch struct {
	Counts
	input   *Input
	batch   *publisher.Batch
	claimed int
}

// NewBatch returns an empty batch.
func (in *Input) NewBatch() Batch { return Batch{input: in, batch: in.Publisher.NewBatch()} }

// Add takes what a reader yielded, and returns the reason if it is rejected. A
// reading whose sensors all failed is no fault of its sender, and is only counted.
func (b *Batch) Add(r *reading.Reading, err error) error {
	if err == nil {
		err = b.batch.Add(r)
	}
	switch {
	case err == nil:
		b.Accepted++
	case !reading.SensorsFailed(r, err):
		b.Rejected++
		return err
	}
	b.Skipped += r.Skipped
	return nil
}

// AddUnreadable adds a dead letter.
func (b *Batch) AddUnreadable(source string, payload []byte, reason string) {
	b.batch.AddUnreadable(source, payload, reason)
}

// Size returns the memory that the batch takes.
func (b *Batch) Size() int { return b.batch.Size() }

// Capacity returns the Size that no batch can pass.
func (b *Batch) Capacity() int { return b.input.memory.Total() }

// Claim pays for what has been added, or returns errBusy or ErrTooLarge.
func (b *Batch) Claim() error {
	owed := b.Size() - claimStep - b.claimed
	switch {
	case owed <= 0:
		return nil
	case b.claimed+owed+claimStep > b.Capacity():
		return fmt.Errorf("%w; about %d fit", ErrTooLarge, b.Accepted)
	case !b.input.memory.Take(owed + claimStep):
		return errBusy
	}
	b.claimed += owed + claimStep
	return nil
}

// Send returns once Kafka has the batch, or with one of the publisher's errors.
// It takes no context, because the outcome is wanted even of a sender who has left.
func (b *Batch) Send() error {
	defer b.input.memory.Give(b.claimed)
	if err := b.batch.Send(context.Background()); err != nil {
		return err
	}
	b.input.accepted.Add(float64(b.Accepted))
	if b.Rejected+b.Skipped > 0 {
		b.input.rejected.Add(float64(b.Rejected))
		b.input.skippedValues.Add(float64(b.Skipped))
	}
	return nil
}

// Discard gives up the batch.
func (b *Batch) Discard() {
	b.batch.Discard()
	b.input.memory.Give(b.claimed)
}
