package files

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

// batchBytes makes batches large enough to fill requests to many partitions, and small enough
// that several fit the publisher's buffer.
const batchBytes = 2 << 20

// sink takes the readings of one file.
type sink interface {
	// add checks a reading and keeps it. full asks for a flush.
	add(r *reading.Reading) (full bool, err error)
	// flush passes on what was added, which brings the file to the given totals. It returns
	// false once sending has failed.
	flush(through Totals) bool
	// started reports whether anything was passed on.
	started() bool
	// finish drops what was not flushed and waits for the rest. It returns the totals that are
	// safe, and the last row that may have been sent.
	finish() (settled Totals, sent int64, err error)
}

// dryRun refuses what a publisher would, and keeps nothing.
type dryRun struct {
	rules          *reading.Rules
	maxRecordBytes int
	record         []byte
	through        Totals
}

func (d *dryRun) add(r *reading.Reading) (full bool, err error) {
	if err := d.rules.Check(r, time.Now()); err != nil {
		return false, err
	}
	if d.record = r.AppendJSON(reading.AppendKey(d.record[:0], r.Device, r.Time, 0)); len(d.record) > d.maxRecordBytes {
		return false, fmt.Errorf("the reading is larger than %d bytes (publisher.max_record_bytes)", d.maxRecordBytes)
	}
	return false, nil
}

func (d *dryRun) flush(through Totals) bool {
	d.through = through
	return true
}

func (*dryRun) started() bool { return false }

func (d *dryRun) finish() (settled Totals, sent int64, err error) { return d.through, 0, nil }

// shipper hands batches to Kafka on a goroutine of its own, so that the next is parsed
// meanwhile, and takes their outcomes in order on another.
type shipper struct {
	publisher *publisher.Publisher
	batch     *publisher.Batch
	flushed   bool

	// ctx ends when a batch fails, or a while after the caller's does.
	ctx      context.Context
	fail     context.CancelCauseFunc
	queue    chan parcel
	inFlight chan parcel
	done     chan struct{}

	// These are valid once done is closed.
	settled Totals
	sent    int64
	err     error
}

type parcel struct {
	batch   *publisher.Batch
	through Totals
	outcome chan error
}

func startShipper(ctx context.Context, p *publisher.Publisher, grace time.Duration, acknowledged *atomic.Int64) *shipper {
	const maxInFlight = 8
	s := &shipper{
		publisher: p, batch: p.NewBatch(),
		queue: make(chan parcel, 1), inFlight: make(chan parcel, maxInFlight), done: make(chan struct{}),
	}
	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			s.fail(fmt.Errorf("%w, and Kafka did not answer within %s", ctx.Err(), grace))
		case <-s.done:
		}
	})
	go s.produce()
	go func() {
		defer close(s.done)
		defer stop()
		s.collect(acknowledged)
	}()
	return s
}

func (s *shipper) add(r *reading.Reading) (full bool, err error) {
	err = s.batch.Add(r)
	return s.batch.Size() >= batchBytes, err
}

func (s *shipper) flush(through Totals) bool {
	s.flushed = s.flushed || s.batch.Len() > 0
	s.queue <- parcel{batch: s.batch, through: through, outcome: make(chan error, 1)}
	s.batch = s.publisher.NewBatch()
	return s.ctx.Err() == nil
}

func (s *shipper) started() bool { return s.flushed }

func (s *shipper) produce() {
	defer close(s.inFlight)
	for p := range s.queue {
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

func (s *shipper) collect(acknowledged *atomic.Int64) {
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
func (s *shipper) await(p parcel) error {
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

func (s *shipper) finish() (settled Totals, sent int64, err error) {
	s.batch.Discard()
	close(s.queue)
	<-s.done
	s.fail(nil)
	return s.settled, s.sent, s.err
}
