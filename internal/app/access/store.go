package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
)

// kafkaTimeout bounds changing the tokens.
const kafkaTimeout = time.Minute

// Store holds the tokens, and follows their topic until it is closed. While
// Kafka is away it goes on with what it last read.
type Store struct {
	mode   string
	topic  topic.Spec
	client *kgo.Client
	log    *slog.Logger
	index  *index

	failure atomic.Pointer[error]
	stop    context.CancelFunc
	stopped chan struct{}
}

// Open creates the token topic if it is missing, and returns once all of it is read.
func Open(ctx context.Context, cfg config.Config, log *slog.Logger) (*Store, error) {
	s, err := Follow(ctx, cfg, log)
	if err != nil {
		return nil, err
	}
	if err := s.Err(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Follow is Open for a service that may start before Kafka. If the tokens cannot
// be read at once it goes on trying, and [Store.Err] says why meanwhile.
func Follow(ctx context.Context, cfg config.Config, log *slog.Logger) (*Store, error) {
	options, err := connect.KafkaOptions(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	// One partition keeps a revocation after the creation. The topic is never
	// compacted or expired, so it is also the tokens' history.
	spec := topic.Spec{Name: cfg.Kafka.Topic + ".tokens", Partitions: 1, Replication: cfg.Kafka.Replication}
	client, err := kgo.NewClient(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	s := &Store{mode: cfg.Access.Mode, topic: spec, client: client, log: log, index: newIndex(), stopped: make(chan struct{})}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop = stop
	s.setErr(errors.New("no answer from Kafka yet"))
	tried := make(chan struct{})
	go s.follow(running, topic.Follower{Client: options, Topic: spec}, sync.OnceFunc(func() { close(tried) }))
	select {
	case <-tried:
	case <-ctx.Done():
	}
	return s, nil
}

// Close stops following the topic.
func (s *Store) Close() {
	s.stop()
	<-s.stopped
	s.client.Close()
}

// Err reports why the store does not know the tokens, if it does not. It then
// accepts none, since it may have missed a revocation.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) setErr(err error) {
	if err != nil {
		err = fmt.Errorf("read the tokens: %w", err)
	}
	s.failure.Store(&err)
}

// follow calls tried after each update and each failure.
func (s *Store) follow(ctx context.Context, follower topic.Follower, tried func()) {
	defer close(s.stopped)
	var failing bool
	follower.Follow(ctx, func(update topic.Update) {
		defer tried()
		if ctx.Err() != nil {
			return
		}
		err := s.apply(update)
		if s.setErr(err); err != nil {
			s.log.Error("refusing all tokens", "error", err)
			s.stop()
		}
		failing = false
	}, func(err error) {
		defer tried()
		if s.Err() != nil {
			s.setErr(err)
		} else if !failing {
			s.log.Warn("cannot read the token topic, so the tokens stay as they were last read", "error", err)
		}
		failing = true
	})
}

// apply fails only for a record of a newer format.
func (s *Store) apply(update topic.Update) error {
	created := map[string]bool{}
	for _, record := range update.Records {
		e, err := decodeEvent(record.Value)
		if _, newer := errors.AsType[newerFormatError](err); newer {
			return err
		}
		if err != nil {
			s.log.Warn("skipping a record that is no token", "topic", s.topic.Name, "offset", record.Offset, "error", err)
			continue
		}
		if s.index.apply(e); e.Create != nil {
			created[e.Create.ID] = true
		}
	}
	if update.Backlog {
		// Tokens end with a deleted topic: nobody could list or revoke them any more.
		s.index.keepOnly(created)
	}
	return nil
}

// Tokens returns the tokens that are valid, oldest first.
func (s *Store) Tokens() []Token { return s.index.list() }

// Issued is a new token with its secret, which is stored nowhere.
type Issued struct {
	Token
	Secret config.Secret
}

// Create makes a token of each description. It sets their ID and Created.
func (s *Store) Create(ctx context.Context, tokens ...Token) ([]Issued, error) {
	issued, events := make([]Issued, len(tokens)), make([]event, len(tokens))
	now := time.Now().UTC().Truncate(time.Second)
	for i, token := range tokens {
		if err := token.Validate(); err != nil {
			return nil, err
		}
		secret := newSecret()
		sum := digestOf(secret)
		token.ID, token.Created = sum.id(), now
		issued[i], events[i] = Issued{token, config.Secret(secret)}, creation(token, sum)
	}
	if err := s.record(ctx, events); err != nil {
		return nil, err
	}
	return issued, nil
}

// Revoke ends the tokens with these ids, on every gateway and for connections that are open.
func (s *Store) Revoke(ctx context.Context, ids ...string) error {
	events := make([]event, len(ids))
	for i, id := range ids {
		events[i] = revocation(id)
	}
	return s.record(ctx, events)
}

// record writes events to the topic, and applies them without waiting to read them back.
func (s *Store) record(ctx context.Context, events []event) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	records := make([]*kgo.Record, len(events))
	for i, e := range events {
		value, err := json.Marshal(e)
		if err != nil {
			return err
		}
		records[i] = kgo.SliceRecord(value)
	}
	if err := topic.Produce(ctx, s.client, s.topic.Name, records...); err != nil {
		return err
	}
	for _, e := range events {
		s.index.apply(e)
	}
	return nil
}
