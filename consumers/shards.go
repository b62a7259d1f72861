package consumers

import (
	"context"
	"fmt"
	"iter"
	"time"
)

// Shard names a part of a sink that can fall behind the others.
type Shard uint32

func (s Shard) String() string { return fmt.Sprintf("%08x", uint32(s)) }

// Sharded is a [Sink] that a member need not wait for while only some of its shards are down or slow.
type Sharded interface {
	Sink
	// Open returns a sink for one session, with every shard offline.
	// The session is nil if the sink will only be asked about its ledger.
	Open(Session) Shards
}

// Session is what a sink may know of the session that it was opened for, from its first batch on.
type Session interface {
	// Partitions counts those that the member has, and those of the topic.
	Partitions() (owned, all int)
	// Owes reports whether a shard may lack any confirmed batch of the member's partitions.
	Owes(Shard) bool
}

// Shards is a [Sink] that reads and writes only the shards that are online. One that fails goes offline.
// Its batches may answer Store and Repair with a [*DeferredError].
type Shards interface {
	Sink
	// Admit brings online each shard that answers, and whose ledger has the batches that held gives for it.
	// It returns the batches that a shard has lost, and fails if no shard is online.
	Admit(ctx context.Context, topic Topic, held func(Shard) []BatchID) (lost []BatchID, err error)
	// Availability divides the shards that new batches are for.
	Availability() (online, offline []Shard)
	// Ledger is as for an [Archive].
	Ledger(ctx context.Context, topic Topic, after BatchID) iter.Seq2[Entry, error]
	// Complete is [Batch.Repair] on some shards, for as long as it takes. It may defer the batch on others too.
	Complete(ctx context.Context, batch Batch, intent Intent, asOf time.Time, shards []Shard) error
}

// DeferredError says that a batch is in the ledger, and is stored but for what some shards lack.
// The member confirms the batch with a [Debt] to each of them.
type DeferredError struct{ Shards []Shard }

func (d *DeferredError) Error() string {
	return fmt.Sprintf("shards %s lack rows of the batch", d.Shards)
}

// shardsOf treats a sink that is not [Sharded] as one that is always whole.
func shardsOf(sink Sink, session Session) Shards {
	switch sink := sink.(type) {
	case Shards:
		return sink
	case Sharded:
		return sink.Open(session)
	default:
		return unsharded{sink}
	}
}

// unsharded defers nothing, and so is never asked to complete anything.
type unsharded struct{ Sink }

func (u unsharded) Admit(ctx context.Context, topic Topic, held func(Shard) []BatchID) ([]BatchID, error) {
	return u.Lost(ctx, topic, held(0))
}

func (unsharded) Availability() (online, offline []Shard) { return nil, nil }

func (unsharded) Ledger(context.Context, Topic, BatchID) iter.Seq2[Entry, error] {
	return func(func(Entry, error) bool) {}
}

func (unsharded) Complete(ctx context.Context, batch Batch, intent Intent, asOf time.Time, _ []Shard) error {
	return batch.Repair(ctx, intent, asOf)
}
