package files

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

// batchBytes lets a batch be large enough to fill requests to many partitions, and keeps it small
// enough that several fit the publisher's buffer.
const batchBytes = 2 << 20

// sink takes the readings of one file.
type sink interface {
	// newBatch may be called concurrently.
	newBatch() batch
	// started reports whether any reading was sent.
	started() bool
	// finish waits for what was sent. It returns the totals that are safe, and the last row that
	// may have been sent.
	finish() (settled Totals, sent int64, err error)
}

// batch is readings for a sink. Several may be filled at once, but they are sent one at a time.
type batch interface {
	// Add checks a reading and keeps it.
	Add(r *reading.Reading) error
	Size() int
	Discard()
	// send gives up the batch, which brings the file to the given totals. It returns false once
	// sending has failed.
	send(through Totals) bool
}

// dryRun refuses what a publisher would, and keeps nothing.
type dryRun struct {
	rules          *reading.Rules
	maxRecordBytes int
	through        Totals
}

func (d *dryRun) newBatch() batch { return &dryBatch{run: d} }

func (*dryRun) started() bool { return false }

func (d *dryRun) finish() (settled Totals, sent int64, err error) { return d.through, 0, nil }

type dryBatch struct {
	run    *dryRun
	record []byte
	size   int
}

func (b *dryBatch) Add(r *reading.Reading) error {
	if err := b.run.rules.Check(r, time.Now()); err != nil {
		return err
	}
	if b.record, _ = r.AppendRecord(b.record[:0], 0); len(b.record) > b.run.maxRecordBytes {
		return fmt.Errorf("the reading is larger than %d bytes (publisher.max_record_bytes)", b.run.maxRecordBytes)
	}
	b.size += len(b.record)
	return nil
}

func (b *dryBatch) Size() int { return b.size }

func (*dryBatch) Discard() {}

func (b *dryBatch) send(through Totals) bool {
	b.run.through = through
	return true
}

// kafkaSink hands batches to Kafka on a goroutine of its own, so that no worker waits for
// that, and takes their outcomes in order on another.
type kafkaSink struct {
	publisher *publisher.Publisher
	repeats   *publisher.Repeats
	flushed   bool

	// ctx ends when a batch fails, or a while after the caller's does.
	ctx      context.Context
	fail     context.CancelCauseFunc
	queue    chan pendingBatch
	inFlight chan pendingBatch
	done     chan struct{}

	// These are valid once done is closed.
	settled Totals
	sent    int64
	err     error
}

type pendingBatch struct {
	batch   *publisher.Batch
	through Totals
	outcome chan error
}

func startKafkaSink(ctx context.Context, sender *Sender, repeats *publisher.Repeats) *kafkaSink {
	const maxInFlight = 8
	grace := sender.Grace
	s := &kafkaSink{
		publisher: sender.Publisher, repeats: repeats,
		queue: make(chan pendingBatch, 1), inFlight: make(chan pendingBatch, maxInFlight), done: make(chan struct{}),
	}
	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			s.fail(fmt.Errorf("%w, and Kafka did not answer within %s", ctx.Err(), grace))
		case <-s.done:
		}
	})
	go s.produce(func() { sender.Pacer.wait(ctx) })
	go func() {
		defer close(s.done)
		defer stop()
		s.collect(&sender.Acknowledged)
	}()
	return s
}

type kafkaBatch struct {
	*publisher.Batch
	kafkaSink *kafkaSink
}

func (s *kafkaSink) newBatch() batch { return kafkaBatch{s.publisher.NewBatch(), s} }

func (b kafkaBatch) send(through Totals) bool {
	s := b.kafkaSink
	s.repeats.Number(b.Batch)
	s.flushed = s.flushed || b.Len() > 0
	s.queue <- pendingBatch{batch: b.Batch, through: through, outcome: make(chan error, 1)}
	return s.ctx.Err() == nil
}

func (s *kafkaSink) started() bool { return s.flushed }

func (s *kafkaSink) produce(pace func()) {
	defer close(s.inFlight)
	for p := range s.queue {
		pace()
		err := p.batch.Admit(s.ctx)
		if err == nil {
			err = p.batch.SendAsync(func(err error) { p.outcome <- err })
		}
		if err != nil {
			s.fail(err) // Nothing of this batch or a later one is sent, so there is no gap.
			p.outcome <- context.Cause(s.ctx)
		} else {
			s.sent = p.through.Rows
		}
		s.inFlight <- p
	}
}

func (s *kafkaSink) collect(acknowledged *atomic.Int64) {
	for p := range s.inFlight {
		if s.err == nil {
			s.err = s.await(p)
		}
		if s.err != nil {
			s.fail(s.err)
			continue
		}
		acknowledged.Add(p.through.Readings - s.settled.Readings)
		s.settled = p.through
	}
}

// await prefers an outcome that has come to the end of waiting.
func (s *kafkaSink) await(p pendingBatch) error {
	select {
	case err := <-p.outcome:
		return err
	case <-s.ctx.Done():
	}
	select {
	case err := <-p.outcome:
		return err
	default:
		return context.Cause(s.ctx)
	}
}

func (s *kafkaSink) finish() (settled Totals, sent int64, err error) {
	close(s.queue)
	<-s.done
	s.fail(nil)
	return s.settled, s.sent, s.err
}
