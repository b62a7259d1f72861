// Package births keeps the Sparkplug births that give aliases their names, and holds
// the data messages that come before their birth.
//
// Both are written to a compacted Kafka topic before they are acknowledged, and every
// gateway follows that topic. So they outlast a restart, and a birth at one gateway
// releases the data that came to another. The topic is not created until the first
// Sparkplug message.
package births

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// kafkaTimeout is how long an input waits for the topic, and stopGrace how long once it is told to stop.
	kafkaTimeout, stopGrace = 30 * time.Second, 2 * time.Second
	// compactAfter lets Kafka drop the held messages soon after they are stored.
	compactAfter = time.Hour
	// maxValue leaves room for key and header in the million bytes that Kafka takes by default.
	maxValue = 800 << 10
)

// Store is shared by a gateway's listener and bridge.
type Store struct {
	intake   *intake.Intake
	follower topic.Follower
	client   *kgo.Client
	writer   string
	log      *slog.Logger
	warnings rate.Sometimes

	mu sync.Mutex
	table

	// undeleted are the messages that are stored and still in the topic. Only keepReleasing uses it.
	undeleted []release

	start   func()
	loaded  chan struct{}
	failure atomic.Pointer[error] // why it is not loaded yet
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newFollower(cfg config.Kafka) (topic.Follower, error) {
	options, err := connect.KafkaOptions(cfg)
	return topic.Follower{Client: options, Topic: topic.Spec{
		Name: cfg.Topic + ".sparkplug", Partitions: 1, Replication: cfg.Replication, Compact: true, SegmentAge: compactAfter,
	}}, err
}

// Open returns a store that connects in the background. The caller must close it.
func Open(cfg config.Config, in *intake.Intake, registerer prometheus.Registerer, log *slog.Logger) (*Store, error) {
	s := &Store{
		intake: in, writer: rand.Text(), log: log, warnings: rate.Sometimes{Interval: rebirthWait},
		table: newTable(new(cfg.Rules()), int(cfg.MQTT.SparkplugMemory/2)), loaded: make(chan struct{}),
	}
	var err error
	if s.follower, err = newFollower(cfg.Kafka); err != nil {
		return nil, err
	}
	if s.client, err = kgo.NewClient(append([]kgo.Opt{kgo.ProducerLinger(0)}, s.follower.Client...)...); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop, s.start = stop, sync.OnceFunc(func() {
		s.running.Go(func() { s.follow(ctx) })
		s.running.Go(func() { s.keepReleasing(ctx) })
	})
	gauge := func(name, help string, value func() int) {
		registerer.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			return float64(value())
		}))
	}
	gauge("saltline_sparkplug_held_messages", "Sparkplug data messages that wait for a birth, at any gateway.", func() int { return len(s.held) })
	gauge("saltline_sparkplug_birth_bytes", "Memory of the Sparkplug births, which half of mqtt.sparkplug_memory limits.", func() int { return s.birthBytes })
	s.running.Go(func() { s.startIfTopicExists(ctx) })
	return s, nil
}

// startIfTopicExists sees to the data that was held before a restart, even if no Sparkplug message follows.
func (s *Store) startIfTopicExists(ctx context.Context) {
	for {
		_, err := topic.Describe(ctx, s.client, s.follower.Topic.Name)
		if err == nil {
			s.start()
			return
		}
		if errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.TopicAuthorizationFailed) || pause.For(ctx, time.Second) != nil {
			return
		}
	}
}

// Close stops following the topic. No input may be running.
func (s *Store) Close() {
	s.stop()
	s.running.Wait()
	s.client.Close()
}

// Await returns once the topic has been read. It must have done so before Decide is called.
func (s *Store) Await(ctx context.Context) error {
	select {
	case <-s.loaded:
		return nil
	default:
	}
	s.start()
	ctx, cancel := withPatience(ctx)
	defer cancel()
	select {
	case <-s.loaded:
		return nil
	case <-ctx.Done():
	}
	err := ctx.Err()
	if failure := s.failure.Load(); failure != nil {
		err = *failure
	}
	return fmt.Errorf("read the Sparkplug births: %w", err)
}

// withPatience returns a context for Kafka that ends stopGrace after ctx, so that what has been read is still stored.
func withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	patient, cancel := context.WithTimeout(context.WithoutCancel(ctx), kafkaTimeout)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	return patient, func() { stop(); cancel() }
}

// Decide takes note of a message. A record that it returns must be saved before the message is acknowledged.
func (s *Store) Decide(m *Message) (Decision, *kgo.Record) {
	switch m.Topic.Kind {
	case sparkplug.KindBirth:
		return s.decideBirth(m)
	case sparkplug.KindData:
		return s.decideData(m)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.death(m), nil
}

func (s *Store) decideBirth(m *Message) (Decision, *kgo.Record) {
	var value []byte
	birth, err := sparkplug.ParseBirth(m.Payload, s.rules, s.limit)
	if errors.Is(err, sparkplug.ErrBirthTooLarge) {
		s.warn("a Sparkplug birth is too large to remember (mqtt.sparkplug_memory)", "topic", m.Topic.String())
	} else if err == nil {
		value = birth.Encode()
	}
	if len(value) > maxValue {
		value = nil // Only this gateway knows it. The others forget the one before, and ask for a rebirth.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setBirth(m.Topic, birth, m.Arrived)
	return Decision{Birth: birth}, newRecord(m, value, s.writer)
}

func (s *Store) decideData(m *Message) (Decision, *kgo.Record) {
	s.mu.Lock()
	birth, doubtful := s.lookup(m)
	s.mu.Unlock()
	if doubtful {
		birth = nil // A message that names and types its metrics needs none.
	}
	if birth.Explains(m.Payload, s.rules) {
		return Decision{Birth: birth}, nil
	}
	s.mu.Lock()
	d := s.lacksBirth(m, maxValue)
	s.mu.Unlock()
	if !d.Skip {
		s.warn("there is no room to hold Sparkplug data for its birth (mqtt.sparkplug_memory)", "topic", m.Topic.String())
		return d, nil
	}
	s.warn("holding Sparkplug data until its node publishes a birth", "topic", m.Topic.String())
	// The client may still have the record after a timeout, when the input has reused its buffer.
	return d, newRecord(m, bytes.Clone(m.Payload), s.writer)
}

// Save returns once Kafka has the records.
func (s *Store) Save(ctx context.Context, records []*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	ctx, cancel := withPatience(ctx)
	defer cancel()
	return topic.Produce(ctx, s.client, s.follower.Topic.Name, records...)
}

func (s *Store) warn(text string, attributes ...any) {
	s.warnings.Do(func() { s.log.Warn(text, attributes...) })
}

func (s *Store) follow(ctx context.Context) {
	announce := sync.OnceFunc(func() { close(s.loaded) })
	s.follower.Follow(ctx, func(update topic.Update) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if update.Backlog {
			s.held, s.heldBytes, s.interrupted = map[string]*held{}, 0, time.Now()
		}
		for _, record := range update.Records {
			s.apply(record, s.writer)
		}
		announce()
	}, func(err error) {
		s.failure.Store(&err)
		s.noteInterruption()
		s.client.PurgeTopicsFromProducing(s.follower.Topic.Name) // It may have been made anew.
		s.warn("cannot read the Sparkplug births", "error", err)
	})
}

// apply takes in a record of the topic. The writer self has taken in its own births already.
func (t *table) apply(record *kgo.Record, self string) {
	m, writer, ok := parseRecord(record)
	at := origin{record.Offset, writer == self}
	switch {
	case !ok && record.Value == nil:
		t.setHeld(string(record.Key), nil)
	case !ok:
	case m.Topic.Kind == sparkplug.KindData:
		t.setHeld(string(record.Key), &held{Message: m, origin: at})
	default:
		if known := t.birthOf(m.Topic); !at.mine && (known == nil || m.Arrived.After(known.arrived)) {
			var birth *sparkplug.Birth
			if m.Payload != nil {
				birth, _ = sparkplug.ParseBirth(m.Payload, t.rules, t.limit) // One that is too large is not known.
			}
			t.setBirth(m.Topic, birth, m.Arrived)
		}
		if known := t.birthOf(m.Topic); known != nil {
			known.origin = at
		}
	}
}

// Lookup returns the last birth of a topic's node or device, or nil.
type Lookup func(sparkplug.Topic) *sparkplug.Birth

// Load reads the births once, for a program that is no gateway.
func Load(ctx context.Context, cfg config.Config) (Lookup, error) {
	follower, err := newFollower(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	records, err := follower.Backlog(ctx)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, fmt.Errorf("read the Sparkplug births: %w", err)
	}
	t := newTable(new(cfg.Rules()), int(cfg.MQTT.SparkplugMemory/2))
	for _, record := range records {
		t.apply(record, "")
	}
	return func(topic sparkplug.Topic) *sparkplug.Birth {
		birth, _ := t.lookup(&Message{Topic: topic})
		return birth
	}, nil
}
