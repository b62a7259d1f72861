package consumers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// session reads a fixed set of partitions until anything at all goes wrong. It
// starts from Kafka's commits alone, so every failure has the same cure: drop
// what is in memory and start another.
type session struct {
	*Member
	generation *generation
	owned      []int32
	shards     Shards

	topic      Topic
	partitions int
	// committed is what Kafka holds for the owned partitions, and marks where they really stand.
	committed, marks map[int32]Mark
	// marking guards marks, which the writer and the catch-up both replace. Neither changes the map itself.
	marking sync.Mutex
	// hasPaid is set while the catch-up has progress to commit.
	hasPaid atomic.Bool
	// unwritten counts the steps that the writer has been offered and has not finished.
	unwritten atomic.Int32
}

// step is one turn of the writer: a batch to store or, with none, only a commit that confirms the last.
type step struct {
	batch  Batch
	intent Intent
	// leaders hold each range's [Mark.Leader].
	leaders map[int32]int32
	epoch   Epoch
	// oldest is the Kafka timestamp of the batch's earliest record.
	oldest  time.Time
	records int
}

// stepTimeout bounds each call to Kafka or the sink that a healthy server answers at once.
const stepTimeout = 30 * time.Second

// run returns nil only after ctx has ended and the last batch is confirmed.
func (s *session) run(ctx context.Context) error {
	bounds, err := s.takeOver(ctx)
	if err != nil {
		return err
	}
	reader, err := s.newReader(ctx, bounds)
	if err != nil {
		return err
	}
	defer reader.close()

	// Writes outlive ctx a little, so that a stop does not cut one short.
	writeCtx, stopWriting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWriting()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, stopWriting) })()

	// This commit confirms the repairs, and proves the generation before any new work.
	epoch := reader.epoch
	if err := s.write(writeCtx, step{epoch: epoch}); err != nil {
		return err
	}

	readCtx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	steps := make(chan step)
	reading, readCtx := errgroup.WithContext(readCtx)
	reading.Go(func() error {
		defer close(steps)
		return reader.run(readCtx, steps)
	})
	reading.Go(func() error { return s.keepTrying(readCtx, "reach every shard", s.admit) })
	reading.Go(func() error { return s.keepTrying(readCtx, "catch up", s.catchUp) })
	for next := range steps {
		if err := s.write(writeCtx, next); err != nil {
			stopReading()
			_ = reading.Wait()
			return err
		}
		epoch = next.epoch
		s.unwritten.Add(-1)
		s.report(nil)
	}
	readErr := reading.Wait()
	if ctx.Err() != nil && !isStop(readErr) {
		readErr = nil
	}
	return errors.Join(readErr, s.write(writeCtx, step{epoch: epoch}))
}

// write commits the step's intent, which also confirms the batch before, and then stores its batch.
func (s *session) write(ctx context.Context, next step) error {
	next.intent.Topic = s.topic
	const day = 24 * time.Hour
	floor := BatchAt(time.Now().Add(-day).Truncate(day))
	if next.batch != nil {
		floor = min(floor, next.intent.Batch-1)
	}
	s.marking.Lock()
	marks := intend(s.marks, next.intent, next.epoch, floor)
	for _, r := range next.intent.Ranges {
		mark := marks[r.Partition]
		mark.Leader = next.leaders[r.Partition]
		marks[r.Partition] = mark
	}
	s.marks = marks
	s.marking.Unlock()
	next.intent.OwedSince = oldestDebt(marks)
	changed := maps.Clone(marks)
	maps.DeleteFunc(changed, func(partition int32, mark Mark) bool { return mark.equal(s.committed[partition]) })

	if next.batch != nil {
		s.metrics.waitingSince(next.oldest)
		s.log.Debug("committing intent", "batch", next.intent.Batch, "ranges", next.intent.Ranges)
	}
	asOf := time.Now()
	commitCtx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if err := s.generation.commit(commitCtx, s.topic, changed); err != nil {
		return err
	}
	s.committed = marks
	if next.batch == nil {
		return nil
	}
	s.log.Debug("intent committed", "batch", next.intent.Batch)
	err := next.batch.Store(ctx, next.intent, asOf)
	s.marking.Lock()
	s.marks, err = s.owe(s.marks, marks, next.intent, err)
	s.marking.Unlock()
	if err != nil {
		return fmt.Errorf("store batch %s: %w", next.intent.Batch, err)
	}
	s.log.Debug("batch stored", "batch", next.intent.Batch, "records", next.records)
	s.metrics.stored(next, time.Since(asOf))
	return nil
}

func (s *session) currentMarks() map[int32]Mark {
	s.marking.Lock()
	defer s.marking.Unlock()
	return s.marks
}

// Partitions implements [Session].
func (s *session) Partitions() (owned, all int) { return len(s.owned), s.partitions }

// Owes implements [Session].
func (s *session) Owes(shard Shard) bool {
	for _, mark := range s.currentMarks() {
		if mark.debtTo(shard) >= 0 {
			return true
		}
	}
	return false
}

// takeOver finishes what earlier owners left, and sets the marks to go on from.
func (s *session) takeOver(ctx context.Context) (bounds map[int32]Range, err error) {
	plan, err := s.plan(ctx)
	if err == nil {
		plan.marks, err = s.repairAll(ctx, plan)
	}
	if err == nil {
		bounds, err = s.place(ctx, plan.marks)
	}
	if isStop(err) {
		return nil, s.unlessReplaced(ctx, err)
	}
	return bounds, err
}

// unlessReplaced fences a stop: to a member that was stalled and replaced, the new owner's work looks like damage.
func (s *session) unlessReplaced(ctx context.Context, stop error) error {
	if stale := s.generation.check(ctx); stale != nil {
		return fmt.Errorf("the assignment is out of date: %w", stale)
	}
	return stop
}

func (s *session) plan(ctx context.Context) (plan takeover, err error) {
	kafkaCtx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	topic, partitions, err := s.options.Describe(kafkaCtx, s.generation.client)
	if err != nil {
		return plan, err
	}
	if !topic.hasID(s.generation.topic.ID) || int(s.owned[len(s.owned)-1]) >= partitions {
		return plan, errTopicReplaced
	}
	s.topic, s.generation.topic, s.partitions = topic, topic, partitions
	if s.committed, err = FetchMarks(kafkaCtx, s.generation.client, s.options.Group, topic); err != nil {
		return plan, err
	}
	return s.options.plan(ctx, s.generation.client, s.shards, topic, s.owned, s.committed)
}

// repairAll returns the plan's marks, with debts for what it had to defer.
func (s *session) repairAll(ctx context.Context, plan takeover) (marks map[int32]Mark, err error) {
	marks = plan.marks
	for _, intent := range plan.repairs {
		s.log.Info("recovering a batch", "batch", intent.Batch, "partitions", len(intent.Ranges))
		if marks, err = s.owe(marks, s.committed, intent, s.repair(ctx, intent)); err != nil {
			return nil, fmt.Errorf("recover batch %s: %w", intent.Batch, err)
		}
	}
	return marks, nil
}

func (s *session) repair(ctx context.Context, intent Intent) error {
	batch, gone, err := s.options.Rebuild(ctx, s.generation.client, s.shards, intent)
	if err != nil {
		return err
	}
	// Rebuilding takes time, in which another owner may have finished the batch.
	asOf := time.Now()
	marks, err := FetchMarks(ctx, s.generation.client, s.options.Group, s.topic)
	if err != nil {
		return err
	}
	if _, pending := gatherIntent(s.topic, Pending{Batch: intent.Batch, Partitions: len(intent.Ranges)}, marks); !pending {
		return errors.New("another member has moved on from it")
	}
	// A member that was replaced could be looking at a live owner's batch. If it used
	// up a token in a crash of the sink, the owner would take its own dropped write for a success.
	if err := s.generation.check(ctx); err != nil {
		return fmt.Errorf("the assignment is out of date: %w", err)
	}
	if err = batch.Repair(ctx, intent, asOf); err == nil {
		s.countRecovery(intent, gone)
	}
	return err
}

// countRecovery takes how many of the batch's offsets retention had removed.
func (s *session) countRecovery(intent Intent, gone int64) {
	s.metrics.recoveries.Inc()
	if gone > 0 {
		s.log.Error("retention removed records of a pending batch, which may not have been stored", "batch", intent.Batch, "offsets", gone)
		s.metrics.expired.Add(float64(gone))
	}
}

// place moves each mark into the offsets that Kafka still holds.
func (s *session) place(ctx context.Context, marks map[int32]Mark) (map[int32]Range, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	bounds, err := s.options.Bounds(ctx, s.generation.client)
	if err != nil {
		return nil, err
	}
	for _, partition := range s.owned {
		mark, committed := marks[partition]
		left, err := retained(Range{partition, mark.Offset, mark.Offset}, bounds)
		if err != nil {
			return nil, err
		}
		if gap := left.Start - mark.Offset; gap > 0 && committed {
			s.log.Error("retention removed records before they were stored", "partition", partition, "from", mark.Offset, "to", left.Start, "offsets", gap)
			s.metrics.expired.Add(float64(gap))
		}
		if left.Start != mark.Offset {
			mark.Offset, mark.Leader = left.Start, 0
		}
		marks[partition] = mark
	}
	s.marks = marks
	return bounds, nil
}
