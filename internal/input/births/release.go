package births

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	releaseInterval = 200 * time.Millisecond
	// A gateway stores another's overdue messages after one to two times takeoverDelay.
	// Each draws its own, so that two rarely store the same ones.
	takeoverDelay = 10 * time.Second
)

// release is a held message that is due.
type release struct {
	key   string
	birth *sparkplug.Birth
	*Message
}

// keepReleasing stores the held messages as they come due, until ctx ends.
func (s *Store) keepReleasing(ctx context.Context) {
	delay := takeoverDelay + rand.N(takeoverDelay)
	for pause.For(ctx, releaseInterval) == nil {
		if err := s.releaseDue(ctx, delay); err != nil {
			s.noteInterruption()
			s.warn("cannot store held Sparkplug data yet", "error", err)
		}
	}
}

// releaseDue stores nothing more until what it has stored is deleted, since that would come due again.
// A batch whose outcome is unknown stays held: ingest folds what is sent twice.
func (s *Store) releaseDue(ctx context.Context, takeoverDelay time.Duration) error {
	if err := s.deleteStored(ctx); err != nil {
		return err
	}
	due, held := s.allDue(time.Now(), takeoverDelay)
	if held == 0 {
		return nil
	}
	// This is asked even if nothing is due, so that a takeover counts from the end of an outage.
	if err := s.intake.Publisher.Ready(); err != nil {
		return err
	}
	for len(due) > 0 && ctx.Err() == nil {
		stored, err := s.store(due)
		if err != nil {
			return err
		}
		s.undeleted, due = due[:stored], due[stored:]
		if err := s.deleteStored(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) noteInterruption() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupted = time.Now()
}

// allDue returns the oldest first, and how many are held in all.
func (s *Store) allDue(now time.Time, takeoverDelay time.Duration) (due []release, held int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, h := range s.held {
		if birth, ok := s.due(h, now, takeoverDelay); ok {
			due = append(due, release{key, birth, &h.Message})
		}
	}
	slices.SortFunc(due, func(a, b release) int { return a.Arrived.Compare(b.Arrived) })
	return due, len(s.held)
}

// store sends the first messages as one batch. What their births do not explain becomes a dead letter.
func (s *Store) store(due []release) (stored int, err error) {
	batch, converter := s.intake.Input(due[0].Input).NewBatch(), s.intake.NewConverter()
	for ; stored < len(due) && due[stored].Input == due[0].Input && batch.HasRoom(); stored++ {
		m, topic := due[stored], due[stored].Topic.String()
		route, ignored := s.intake.Mappings.Topic(topic)
		if ignored != nil {
			continue
		}
		route.Birth = m.birth
		if _, err := converter.Add(&batch, &intake.Message{
			Route: route, Body: m.Payload, Arrived: m.Arrived, Sender: m.Sender, Source: intake.Source{Kind: intake.FromMQTT, Name: topic},
		}); err != nil {
			batch.Discard()
			return 0, err
		}
	}
	return stored, batch.Send()
}

// deleteStored deletes the stored messages from the topic, and then from the table.
func (s *Store) deleteStored(ctx context.Context) error {
	tombstones := make([]*kgo.Record, len(s.undeleted))
	for i, m := range s.undeleted {
		tombstones[i] = &kgo.Record{Key: []byte(m.key)}
	}
	if err := s.Save(ctx, tombstones); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.undeleted {
		s.setHeld(m.key, nil)
	}
	s.undeleted = nil
	return nil
}
