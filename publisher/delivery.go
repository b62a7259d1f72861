package publisher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/support/pause"
)

// delivery is the state of a batch on its way to Kafka.
//
// franz-go holds on to an idempotent record until it knows its fate, however
// long that takes, so a timer of ours reports the outcome if the records do
// not. The batch is reused only when all who may still touch it have let go.
type delivery struct {
	client   *kgo.Client
	records  []kgo.Record // of the part at hand
	starts   []int32      // memory for part.groupStarts
	reserved int64
	admitted bool         // by Admit, and not yet sent
	holders  atomic.Int32 // the sender, the records and the timer
	reported atomic.Bool
	done     func(error)
	timer    *time.Timer

	// A client runs promises one at a time, so these need no lock.
	nextPart, nextHeaders int
	unproduced            int // records in the parts that the client has yet to get
	pending               int
	failure               error

	// These are made once, as a method value allocates.
	promise func(*kgo.Record, error)
	wake    func(error)
	outcome chan error
}

func (b *Batch) initDelivery() {
	b.promise = b.recordDone
	b.outcome = make(chan error, 1)
	b.wake = func(err error) { b.outcome <- err }
	b.timer = time.AfterFunc(time.Hour, b.timedOut)
	b.timer.Stop()
}

// Send gives up the batch and returns once Kafka has all of it. The error is
// an [ErrOverloaded], an [ErrUnavailable] or an [ErrOutcomeUnknown]. If ctx
// ends first, the readings still go to Kafka; if it has ended already, they do
// not, and its error is returned.
func (b *Batch) Send(ctx context.Context) error { return b.SendOn(ctx, b.publisher.client) }

// SendOn is [Batch.Send] through a client of the caller's, such as one in a
// transaction. The client must have the [Publisher.ProducerOptions].
func (b *Batch) SendOn(ctx context.Context, client *kgo.Client) error {
	if err := ctx.Err(); err != nil || b.Len() == 0 {
		b.Discard()
		return err
	}
	if err := b.produce(client, b.wake); err != nil {
		return err
	}
	select {
	case err := <-b.outcome:
		b.letGo()
		return err
	case <-ctx.Done():
		// The batch is never reused, as its outcome will be left in the channel.
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, ctx.Err())
	}
}

// SendAsync gives up the batch and starts to send it. Either it returns
// [ErrOverloaded] or [ErrUnavailable], or it returns nil and done is called
// once, with nil or an [ErrOutcomeUnknown]. done may be called from any
// goroutine, even before SendAsync returns, and must not block.
//
// Batches that one goroutine sends keep their order within each partition, up to
// 16,384 readings or 4 MiB each. The next may overtake the rest of a larger one.
func (b *Batch) SendAsync(done func(error)) error {
	if b.Len() == 0 {
		b.Discard()
		done(nil)
		return nil
	}
	if err := b.produce(b.publisher.client, done); err != nil {
		return err
	}
	b.letGo()
	return nil
}

// Admit waits until Kafka is there and the buffer has room for the batch, for
// a sender that would rather wait than be refused. After it, add nothing more:
// send the batch, which will not be refused, or discard it.
//
// If ctx or the publisher's timeout ends first, the batch is given up.
func (b *Batch) Admit(ctx context.Context) error {
	const retryEvery = 2 * time.Millisecond
	p, size := b.publisher, int64(b.Size())
	for deadline := time.Now().Add(p.options.Timeout); ; _ = pause.For(ctx, retryEvery) {
		err := cmp.Or(ctx.Err(), p.Ready())
		switch {
		case ctx.Err() == nil && b.Len() == 0:
			return nil
		case err == nil && p.buffer.reserve(size, b.heavy):
			b.count()
			b.reserved, b.admitted = size, true
			return nil
		case ctx.Err() != nil || time.Now().After(deadline):
			b.Discard()
			return cmp.Or(err, ctx.Err(), ErrOverloaded)
		}
	}
}

// admit decides for the whole batch.
func (b *Batch) admit() error {
	p := b.publisher
	if b.admitted {
		b.admitted = false // From here on, its delivery gives the room back.
		return nil
	}
	if err := p.Ready(); err != nil {
		p.metrics.unavailable.Add(float64(b.Len()))
		return err
	}
	// Counted even if it is refused, or shedding a device would make it look light.
	b.count()
	b.reserved = int64(b.Size())
	if !p.buffer.reserve(b.reserved, b.heavy) {
		p.metrics.overloaded(b.heavy).Add(float64(b.Len()))
		return ErrOverloaded
	}
	return nil
}

// produce discards the batch if it is refused. Otherwise the caller holds it.
func (b *Batch) produce(client *kgo.Client, done func(error)) error {
	if err := b.admit(); err != nil {
		b.Discard()
		return err
	}
	b.EndMessage()
	b.client, b.done, b.failure = client, done, nil
	b.nextPart, b.nextHeaders, b.unproduced = 0, 0, b.Len()
	b.reported.Store(false)
	b.holders.Store(3)
	b.timer.Reset(b.publisher.options.Timeout)
	b.producePart()
	return nil
}

// producePart gives the client the next part. A record takes more memory than most
// readings do, so a huge batch, though admitted whole, makes them a part at a time.
func (b *Batch) producePart() {
	next, start := b.partAt(b.nextPart), 0
	encoded, entries := next.encoded, next.entries
	b.nextPart, b.unproduced, b.pending = b.nextPart+1, b.unproduced-len(entries), len(entries)
	b.records = slices.Grow(b.records[:0], len(entries))[:len(entries)]
	b.starts = next.groupStarts(b.starts)
	records, places := b.records, b.starts
	// Retention follows the record's timestamp, so it is our clock and not the device's.
	now := time.Now()
	for i := range entries {
		e := &entries[i]
		place := &places[e.partition-unrouted]
		record := &records[*place]
		*place++
		record.Key, record.Value = encoded[start:e.keyEnd], encoded[e.keyEnd:e.end]
		record.Topic, record.Partition, record.Timestamp = b.publisher.options.Topic, e.partition, now
		record.Headers, record.Attrs = e.headers(), kgo.RecordAttrs{}
		if e.unreadable {
			record.Headers = b.headers[b.nextHeaders]
			b.nextHeaders++
		}
		start = e.end
	}
	for i := range records {
		// A caller's context, once cancelled, would fail other callers' records too.
		b.client.TryProduce(context.Background(), &records[i], b.promise)
	}
}

// groupStarts returns where the records of each partition start if they are grouped by partition,
// beginning with the unrouted. It reuses memory.
//
// The client sends a request as soon as it has a record. Given in their own order, a part's
// records would go out as several small batches for every partition, each of which costs the
// broker a write, and perhaps a sync.
func (p *part) groupStarts(memory []int32) []int32 {
	starts := memory[:0]
	for i := range p.entries {
		group := int(p.entries[i].partition - unrouted)
		if missing := group + 1 - len(starts); missing > 0 {
			starts = append(starts, make([]int32, missing)...)
		}
		starts[group]++
	}
	var start int32
	for group, count := range starts {
		starts[group], start = start, start+count
	}
	return starts
}

func (b *Batch) recordDone(_ *kgo.Record, err error) {
	if err != nil && b.failure == nil {
		b.failure = fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	if b.pending--; b.pending > 0 {
		return
	}
	if b.unproduced > 0 && b.failure == nil && !b.reported.Load() {
		go b.producePart() // The records still hold the batch, and a promise must not produce.
		return
	}
	b.publisher.buffer.release(b.reserved)
	if b.timer.Stop() {
		b.letGo()
	}
	b.report(b.failure)
	b.letGo()
}

func (b *Batch) timedOut() {
	b.report(fmt.Errorf("%w: no answer within %s (publisher.timeout)", ErrOutcomeUnknown, b.publisher.options.Timeout))
	b.letGo()
}

func (b *Batch) report(err error) {
	if !b.reported.CompareAndSwap(false, true) {
		return
	}
	if p := b.publisher; err == nil {
		p.health.acknowledgements.Add(1)
		p.metrics.acknowledged.Add(float64(b.Len()))
	} else {
		p.metrics.unknown.Add(float64(b.Len()))
	}
	b.done(err)
}

func (b *Batch) letGo() {
	if b.holders.Add(-1) == 0 {
		b.client, b.done = nil, nil
		b.Discard()
	}
}
