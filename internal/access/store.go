package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/config"
	"github.com/saltline/saltline/internal/kafka"
)

// kafkaTimeout bounds loading and changing the tokens.
const kafkaTimeout = time.Minute

// Store holds the tokens, and follows their topic until it is closed. While
// Kafka is away it goes on with what it last read.
type Store struct {
	mode   string
	topic  string
	client *kgo.Client
	log    *slog.Logger
	index  *index

	failure atomic.Pointer[error]
	stop    context.CancelFunc
	stopped chan struct{}
}

// Open creates the token topic if it is missing, and returns once all of it is read.
func Open(ctx context.Context, cfg config.Config, log *slog.Logger) (*Store, error) {
	// One partition keeps a revocation after the creation. The topic is never
	// compacted or expired, so it is also the tokens' history.
	topic := kafka.Topic{Name: cfg.Kafka.Topic + ".tokens", Partitions: 1, Replication: cfg.Kafka.Replication}
	client, err := kafka.Connect(ctx, cfg.Kafka, kgo.DefaultProduceTopic(topic.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return nil, err
	}
	s := &Store{mode: cfg.Access.Mode, topic: topic.Name, client: client, log: log, index: newIndex(), stopped: make(chan struct{})}
	if err := s.load(ctx, topic); err != nil {
		client.Close()
		return nil, fmt.Errorf("read the tokens: %w", err)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.follow(ctx)
	return s, nil
}

// Close stops following the topic.
func (s *Store) Close() {
	s.stop()
	<-s.stopped
	s.client.Close()
}

// Err reports why the store has stopped following its topic, if it has. It then
// accepts no token, since it may have missed a revocation.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) load(ctx context.Context, topic kafka.Topic) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	if _, err := kafka.EnsureTopic(ctx, s.client, topic); err != nil {
		return err
	}
	admin := kadm.NewClient(s.client)
	starts, startErr := admin.ListStartOffsets(ctx, s.topic)
	ends, endErr := admin.ListEndOffsets(ctx, s.topic)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return err
	}
	s.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{s.topic: {0: kgo.NewOffset().AtStart()}})
	for next := starts[s.topic][0].Offset; next < ends[s.topic][0].Offset; {
		last, err := s.poll(ctx)
		if err != nil {
			return err
		}
		next = max(next, last+1)
	}
	return nil
}

func (s *Store) follow(ctx context.Context) {
	defer close(s.stopped)
	for {
		if _, err := s.poll(ctx); err != nil {
			if ctx.Err() == nil {
				s.failure.Store(&err)
				s.log.Error("refusing all tokens", "error", err)
			}
			return
		}
	}
}

// poll applies the next records, and returns the offset of the last, or -1.
func (s *Store) poll(ctx context.Context) (last int64, err error) {
	fetches := s.client.PollFetches(ctx)
	if ctx.Err() != nil {
		return -1, ctx.Err()
	}
	if err := fetches.Err(); err != nil {
		s.log.Warn("cannot read the token topic", "topic", s.topic, "error", err)
	}
	last = -1
	for record := range fetches.RecordsAll() {
		last = record.Offset
		e, err := decodeEvent(record.Value)
		if _, newer := errors.AsType[newerFormatError](err); newer {
			return last, err
		}
		if err != nil {
			s.log.Warn("skipping a record that is no token", "topic", s.topic, "offset", record.Offset, "error", err)
			continue
		}
		s.index.apply(e)
	}
	return last, nil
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
	// An idempotent produce outlives its context, and ends at the latest with Close.
	result := make(chan error, 1)
	go func() { result <- s.client.ProduceSync(ctx, records...).FirstErr() }()
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("write to topic %s: %w", s.topic, err)
	}
	for _, e := range events {
		s.index.apply(e)
	}
	return nil
}
