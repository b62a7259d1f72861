// Package consumers reads a topic as one member of a consumer group and hands
// each record to a [Sink] exactly once.
//
// Records are stored in batches, each in three steps:
//
//  1. Intend: commit the batch's start offsets, with a [Mark] that names the batch.
//  2. Store: once every partition has acknowledged that, write the batch.
//  3. Recover: whoever finds an intent that no later commit confirmed rebuilds
//     the batch from Kafka and writes what is missing.
//
// docs/guarantees.md says why that is enough.
package consumers

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Sink stores batches and keeps a ledger of them.
//
// An error from a sink is taken to be passing, and the member recovers and
// tries again, unless it is a [*StopError].
type Sink interface {
	// Epoch is the version of the sink's layout that new batches must use. It
	// is read afresh, and never goes down.
	Epoch(ctx context.Context) (Epoch, error)
	// Begin starts an empty batch under today's terms.
	Begin() Builder
	// Rebuild starts an empty batch that treats records exactly as the batch
	// with these terms did, or fails if it cannot.
	Rebuild(terms string) (Builder, error)
	// Progress says how far the ledger's batches from since onward reach in each partition.
	Progress(ctx context.Context, topic Topic, since BatchID) (map[int32]Progress, error)
	// Lost returns those of the given batches, all once stored whole, that the ledger no longer has.
	Lost(ctx context.Context, topic Topic, batches []BatchID) ([]BatchID, error)
}

// Collector takes the records of one batch.
type Collector interface {
	// Add takes consecutive records of one partition, and may keep the slice.
	// They include transaction markers, which [kgo.RecordAttrs.IsControl] tells.
	Add(records []*kgo.Record)
	// Discard gives up the batch.
	Discard()
}

// Builder makes a batch. It must be ended by Seal or Discard.
type Builder interface {
	Collector
	// Full reports whether the batch has reached its share of memory.
	Full() bool
	// Seal makes the batch ready to store.
	Seal(ctx context.Context, id BatchID) (Batch, error)
}

// Batch is a sealed batch.
//
// Both ways to write it take asOf, a moment after which the intent was seen to
// be pending. The sink must see to it that a write does not land long after
// that, since the caller may have been stalled and replaced meanwhile.
type Batch interface {
	// Terms hold whatever besides the id decides how a record is stored.
	Terms() string
	// Store notes the intent in the ledger, and then writes a batch that nobody has written yet.
	// It uses the batch up, even if it fails.
	Store(ctx context.Context, intent Intent, asOf time.Time) error
	// Repair notes the intent in the ledger, and then writes the parts of the batch that are missing.
	Repair(ctx context.Context, intent Intent, asOf time.Time) error
}

// Progress is how far a sink's ledger reaches in one partition.
type Progress struct {
	Batch BatchID // The newest.
	End   int64   // The offset after the last record.
}

// StopError is a fault that trying again cannot mend, and after which going on
// could lose or double rows. It ends [Member.Run].
type StopError struct{ Err error }

func (e *StopError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *StopError) Unwrap() error { return e.Err }
