package consumers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/saltline/saltline/internal/support/pause"
)

// keepTrying calls try every checkInterval until ctx ends or try meets a [*StopError].
func (s *session) keepTrying(ctx context.Context, what string, try func(context.Context) error) error {
	var lastLogged time.Time
	for pause.For(ctx, checkInterval) == nil {
		switch err := try(ctx); {
		case isStop(err):
			return s.unlessReplaced(ctx, err)
		case err != nil && ctx.Err() == nil && time.Since(lastLogged) > time.Minute:
			s.log.Warn("cannot "+what+" yet", "error", err)
			lastLogged = time.Now()
		}
	}
	return nil
}

// admit brings back the shards that have returned, unless they have lost what they had.
func (s *session) admit(ctx context.Context) error {
	marks := s.currentMarks()
	if _, offline := s.shards.Availability(); len(offline) == 0 && oldestDebt(marks) == 0 {
		return nil
	}
	return admit(ctx, s.shards, s.topic, s.owned, marks)
}

// owe records a write's deferrals in the marks, which the next commit confirms. It returns any other error.
func (s *session) owe(marks, before map[int32]Mark, intent Intent, err error) (map[int32]Mark, error) {
	deferred, ok := errors.AsType[*DeferredError](err)
	if !ok {
		return marks, err
	}
	marks = maps.Clone(marks)
	for _, r := range intent.Ranges {
		if mark, owned := marks[r.Partition]; owned {
			if marks[r.Partition] = mark.owing(before[r.Partition], deferred.Shards); len(marks[r.Partition].Owed) > maxDebts {
				return marks, fmt.Errorf("more than %d shards are behind: %w", maxDebts, err)
			}
		}
	}
	s.log.Debug("batch deferred", "batch", intent.Batch, "shards", deferred.Shards)
	return marks, nil
}

// catchUp goes once through the batches that are owed to shards which are not offline, oldest first.
func (s *session) catchUp(ctx context.Context) error {
	_, offline := s.shards.Availability()
	first, last := BatchID(math.MaxUint64), BatchID(0)
	for _, mark := range s.currentMarks() {
		for _, debt := range mark.Owed {
			if !slices.Contains(offline, debt.Shard) {
				first, last = min(first, debt.First), max(last, debt.Last)
			}
		}
	}
	if first > last {
		return nil
	}
	// A debt is paid in order, so a shard that misses one batch waits for the next round.
	waiting, ledgerIsWhole := slices.Clone(offline), len(offline) == 0
	for entry, err := range s.shards.Ledger(ctx, s.topic, first-1) {
		if err != nil || entry.Batch > last {
			return err
		}
		_, offline = s.shards.Availability()
		ledgerIsWhole = ledgerIsWhole && len(offline) == 0 // A shard that comes back was not asked for this page.
		due, blocked := dueShards(s.currentMarks(), entry.Intent, ledgerIsWhole)
		waiting = append(waiting, blocked...)
		if due = slices.DeleteFunc(due, func(shard Shard) bool { return slices.Contains(waiting, shard) }); len(due) == 0 {
			continue
		}
		unpaid, err := s.pay(ctx, entry.Intent, due)
		if err != nil {
			return fmt.Errorf("batch %s: %w", entry.Batch, err)
		}
		waiting = append(waiting, unpaid...)
	}
	return nil
}

// dueShards lists those that are owed a batch. Where the ledger has skipped some of a debt's offsets, retention
// removed them unread. But unless the ledger is whole they may be in a batch that only an offline shard has noted.
func dueShards(marks map[int32]Mark, intent Intent, ledgerIsWhole bool) (due, blocked []Shard) {
	for _, r := range intent.Ranges {
		for _, debt := range marks[r.Partition].Owed {
			switch {
			case !debt.overlaps(r):
			case r.Start > debt.Start && !ledgerIsWhole:
				blocked = append(blocked, debt.Shard)
			case !slices.Contains(due, debt.Shard):
				due = append(due, debt.Shard)
			}
		}
	}
	return due, blocked
}

// pay completes a batch on some shards, and returns those on which it could not.
func (s *session) pay(ctx context.Context, intent Intent, shards []Shard) (unpaid []Shard, err error) {
	batch, gone, err := s.options.Rebuild(ctx, s.generation.client, s.shards, intent)
	if err != nil {
		return nil, err
	}
	// While this is the generation, the debt is ours, and no commit has cleared it.
	asOf := time.Now()
	if err := s.generation.check(ctx); err != nil {
		return nil, fmt.Errorf("the assignment is out of date: %w", err)
	}
	err = s.shards.Complete(ctx, batch, intent, asOf, shards)
	if deferred, ok := errors.AsType[*DeferredError](err); ok {
		unpaid = deferred.Shards
	} else if err != nil {
		return nil, err
	}
	shards = slices.DeleteFunc(shards, func(shard Shard) bool { return slices.Contains(unpaid, shard) })
	if len(shards) == 0 {
		return unpaid, nil
	}
	s.countRecovery(intent, gone)
	s.log.Debug("batch caught up", "batch", intent.Batch, "shards", shards)

	s.marking.Lock()
	defer s.marking.Unlock()
	s.marks = maps.Clone(s.marks)
	for _, r := range intent.Ranges {
		mark, owned := s.marks[r.Partition]
		if !owned {
			continue
		}
		if mark = mark.owingAgain(unpaid, shards, intent.Batch, r); len(mark.Owed) > maxDebts {
			return append(unpaid, shards...), nil
		}
		for _, shard := range shards {
			mark = mark.paid(shard, intent.Batch, r)
		}
		s.marks[r.Partition] = mark
	}
	s.hasPaid.Store(true)
	return unpaid, nil
}
