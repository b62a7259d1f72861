// Package intake is the one path from a message to the publisher, whatever its format and
// however it came: a [Converter] reads it, stamps its readings, adds them to a [Batch], and
// lists or dead-letters the bad ones. For a gateway, an [Intake] also keeps the batches
// within a memory budget and counts what became of them.
package intake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/input/refusals"
	"github.com/saltline/saltline/publisher"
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
	Refusals  *refusals.Recorder

	cfg               config.Config
	memory            *listen.Budget
	readings, skipped *prometheus.CounterVec
}

// New returns an intake for the publisher.
func New(cfg config.Config, pub *publisher.Publisher, registerer prometheus.Registerer, log *slog.Logger) (*Intake, error) {
	mappings, err := mapping.NewSet(cfg.Mappings)
	if err != nil {
		return nil, err
	}
	in := &Intake{
		Publisher: pub, Mappings: mappings, Refusals: refusals.NewRecorder(log), cfg: cfg,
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

// NewConverter returns a converter with the gateway's limits.
func (in *Intake) NewConverter() *Converter { return NewConverter(in.cfg) }

// Batch is the records of one or more messages, which are produced together.
//
// One from [Input.NewBatch] has a memory budget, and ends with Send or Discard. Other
// callers set only Records, and send those themselves.
type Batch struct {
	Records *publisher.Batch
	Counts

	input   *Input
	claimed int
	// refused is recorded only once the batch is sent, as one that fails is read again.
	refused refusals.Table
}

// NewBatch returns an empty batch.
func (in *Input) NewBatch() Batch { return Batch{input: in, Records: in.Publisher.NewBatch()} }

// HasRoom reports whether the batch should take another message. It stops at a quarter of the
// budget, so that a message always has another quarter before it counts as too large.
func (b *Batch) HasRoom() bool { return b.Records.Size() < b.input.memory.Total()/4 }

func (b *Batch) halfFull() bool { return b.input != nil && b.Records.Size() > b.input.memory.Total()/2 }

// claim pays for what has been added, or returns errBusy or ErrTooLarge.
func (b *Batch) claim() error {
	owed := b.Records.Size() - claimStep - b.claimed
	switch {
	case owed <= 0 || b.input == nil:
		return nil
	case b.claimed+owed+claimStep > b.input.memory.Total():
		return fmt.Errorf("%w; about %d fit", ErrTooLarge, b.Records.Len())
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
	if err := b.Records.Send(context.Background()); err != nil {
		return err
	}
	b.input.accepted.Add(float64(b.Accepted))
	if b.Rejected+b.Skipped > 0 {
		b.input.Refusals.Merge(&b.refused)
		b.input.rejected.Add(float64(b.Rejected))
		b.input.skippedValues.Add(float64(b.Skipped))
	}
	return nil
}

// Drop takes the records out of the batch. Send then only counts what was rejected.
func (b *Batch) Drop() {
	b.Records.Discard()
	b.Records, b.Accepted = b.input.Publisher.NewBatch(), 0
}

// Discard gives up the batch.
func (b *Batch) Discard() {
	b.Records.Discard()
	b.input.memory.Give(b.claimed)
}
