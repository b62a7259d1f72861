package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

const (
	tick = 10 * time.Millisecond
	// A batch of this many values, with this many in flight, keeps Kafka busy
	// and stays well inside the publisher's buffer.
	batchValues   = 4000
	batchesAtOnce = 16
	// maxBacklog is how much of a stall is made up for afterwards.
	maxBacklog = time.Second
)

// Totals counts readings by what became of them.
type Totals struct {
	Acknowledged int64 `json:"acknowledged"`
	// Refused readings were not produced; Unknown ones may have been.
	Refused int64 `json:"refused"`
	Unknown int64 `json:"unknown"`
}

// Sender publishes a fleet's readings, stamped with the current time.
type Sender struct {
	Fleet     *Fleet
	Publisher *publisher.Publisher
	// Rate is in readings a second. With 0, they go as fast as Kafka takes them.
	Rate float64
	// Count is how many readings to make. With 0 there is no end to them.
	Count int64

	mu     sync.Mutex
	totals Totals
}

// Totals returns the outcomes so far. It may be called during [Sender.Run].
func (s *Sender) Totals() Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.totals
}

// Run sends until Count is reached or ctx ends, and then waits for every
// outcome. It fails only if the publisher's rules refuse the readings.
func (s *Sender) Run(ctx context.Context) error {
	slots := make(chan struct{}, batchesAtOnce)
	defer func() {
		for range batchesAtOnce {
			slots <- struct{}{}
		}
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	largest := max(1, batchValues/int64(s.Fleet.options.Values))
	due, last := 1.0, time.Now()
	for made := int64(0); ctx.Err() == nil && (s.Count == 0 || made < s.Count); {
		now, size := time.Now(), largest
		if s.Rate > 0 {
			due = min(due+s.Rate*now.Sub(last).Seconds(), max(1, s.Rate*maxBacklog.Seconds()))
			last, size = now, min(size, int64(due))
			due -= float64(size)
		}
		if s.Count > 0 {
			size = min(size, s.Count-made)
		}
		made += size
		slots <- struct{}{}
		admitted, err := s.send(size, func() { <-slots })
		if err != nil {
			return err
		}
		if size < largest || !admitted {
			<-ticker.C
		}
	}
	return nil
}

// send makes and sends one batch, and calls finished when its outcome is counted.
func (s *Sender) send(size int64, finished func()) (admitted bool, err error) {
	var r reading.Reading
	batch, now := s.Publisher.NewBatch(), time.Now().Truncate(time.Millisecond)
	for range size {
		s.Fleet.Next(&r, now)
		r.Keep = true // A hot device repeats itself within a millisecond.
		if err := batch.Add(&r); err != nil {
			batch.Discard()
			finished()
			return false, err
		}
	}
	done := func(err error) {
		s.count(size, err)
		finished()
	}
	refusal := batch.SendAsync(done)
	if refusal != nil {
		done(refusal)
	}
	return refusal == nil, nil
}

func (s *Sender) count(size int64, outcome error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case outcome == nil:
		s.totals.Acknowledged += size
	case errors.Is(outcome, publisher.ErrOutcomeUnknown):
		s.totals.Unknown += size
	default:
		s.totals.Refused += size
	}
}
