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
		for due := s.allDue(time.Now(), delay); len(due) > 0 && ctx.Err() == nil; {
			stored, err := s.store(due)
			if err == nil {
				err = s.forget(ctx, due[:stored])
			}
			if err != nil {
				s.warn("cannot store held Sparkplug data yet", "error", err)
				break
			}
			due = due[stored:]
		}
	}
}

// allDue returns the oldest first.
func (s *Store) allDue(now time.Time, takeoverDelay time.Duration) (due []release) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, h := range s.held {
		if birth, ok := s.due(h, now, takeoverDelay); ok {
			due = append(due, release{key, birth, &h.Message})
		}
	}
	slices.SortFunc(due, func(a, b release) int { return a.Arrived.Compare(b.Arrived) })
	return due
}

// store sends the first messages as one batch. What their births do not explain becomes a dead letter.
func (s *Store) store(due []release) (stored int, err error) {
	if err := s.intake.Publisher.Ready(); err != nil {
		return 0, err
	}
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

// forget deletes stored messages. If that fails they are stored again later, with the same times, as a resend.
func (s *Store) forget(ctx context.Context, stored []release) error {
	tombstones := make([]*kgo.Record, len(stored))
	s.mu.Lock()
	for i, m := range stored {
		s.setHeld(m.key, nil)
		tombstones[i] = &kgo.Record{Key: []byte(m.key)}
	}
	s.mu.Unlock()
	return s.Save(ctx, tombstones)
}
