// Package relay is the Kafka source: it reads topics that hold the user's own JSON, and writes
// each message to the readings topic, keyed and salted like any other, exactly once.
//
// The readings and the source offsets that they came from are committed in one Kafka
// transaction. Whatever goes wrong, the remedy is the same: drop the client, and start again
// from the committed offsets. ingest reads only what was committed.
//
// Kafka lets a group's offsets expire, and its tools can reset them. So each transaction also
// writes them to a topic, and a relay that finds the group behind that does not start.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/support/pause"
	"github.com/saltline/saltline/publisher"
)

const (
	// A transaction gathers records for this long, since it costs several round trips and a
	// marker in each partition however few it holds.
	gatherFor = 100 * time.Millisecond
	// pollRecords is few enough that a transaction ends soon after gatherFor.
	pollRecords = 5000
	// A fetch is held decompressed, which can be hundreds of times its size.
	fetchBytes = 1 << 20
	retryPause = time.Second
)

// Relay is one member of the group that relays the topics.
type Relay struct {
	cluster   config.Kafka
	settings  config.Relay
	options   []kgo.Opt
	publisher *publisher.Publisher
	converter *converter
	metrics   *metrics
	log       *slog.Logger
	problem   atomic.Pointer[error]
}

// New checks the settings and returns a relay that writes through p.
func New(cfg config.Config, p *publisher.Publisher, registerer prometheus.Registerer, log *slog.Logger) (*Relay, error) {
	settings, err := settingsOf(cfg)
	if err != nil {
		return nil, err
	}
	converter, err := newConverter(cfg)
	if err != nil {
		return nil, err
	}
	connection, err := connect.KafkaOptions(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	start := kgo.NewOffset().AtStart()
	if startTime, _ := settings.StartTime(); !startTime.IsZero() {
		start = kgo.NewOffset().AfterMilli(startTime.UnixMilli())
	}
	r := &Relay{cluster: cfg.Kafka, settings: settings, publisher: p, converter: converter, metrics: newMetrics(registerer), log: log}
	r.options = slices.Concat(connection, p.ProducerOptions(), []kgo.Opt{
		connect.KafkaLogger(log),
		kgo.ConsumerGroup(settings.Group),
		kgo.ConsumeTopics(settings.Topics...),
		kgo.ConsumeStartOffset(start),
		// After a broker has lost data, the default would read the last minute again.
		kgo.ConsumeResetOffset(kgo.RewindOffset(0)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.MaxConcurrentFetches(2),
		kgo.FetchMaxWait(retryPause / 2), // An idle fetch ends within the poll that waits for it.
		kgo.SessionTimeout(settings.Timeout),
		kgo.HeartbeatInterval(settings.Timeout / 10), // Several may be lost before the session ends.
		// The embedded broker never answers a member whose session ends while it waits for another to
		// rejoin. The client gives up, and can stop, only after this, which is a minute by default.
		kgo.RebalanceTimeout(2 * settings.Timeout),
		kgo.TransactionTimeout(settings.Timeout),
	})
	r.problem.Store(new(errors.New("the relay is starting")))
	return r, nil
}

// settingsOf completes the relay's settings, and checks them against the others.
func settingsOf(cfg config.Config) (config.Relay, error) {
	settings := cfg.Relay
	settings.Group = cmp.Or(settings.Group, cfg.Kafka.Group+"-relay")
	startTime, _ := settings.StartTime() // Loading has checked it.
	switch {
	case len(settings.Topics) == 0:
		return settings, errors.New("relay.topics: name the topics to read")
	case slices.Contains(settings.Topics, cfg.Kafka.Topic):
		return settings, fmt.Errorf("relay.topics: %s is where the relay writes; give kafka.topic another name", cfg.Kafka.Topic)
	case settings.Group == cfg.Kafka.Group:
		return settings, errors.New("relay.group: must differ from kafka.group")
	case startTime.After(time.Now()):
		return settings, errors.New("relay.start: must not be in the future")
	}
	return settings, nil
}

// Ready returns nil while the relay is working, and otherwise what is in its way.
func (r *Relay) Ready(context.Context) error {
	if problem := r.problem.Load(); problem != nil {
		return *problem
	}
	return r.publisher.Ready()
}

// Run relays until ctx ends, and then finishes the transaction at hand. It outlasts outages, and
// returns an error only for what the user must put right.
func (r *Relay) Run(ctx context.Context) error {
	for {
		err := r.runSession(ctx)
		if ctx.Err() != nil {
			return nil
		}
		r.problem.Store(&err)
		if _, isFatal := errors.AsType[fatalError](err); isFatal {
			return err
		}
		if errors.Is(err, kerr.InvalidSessionTimeout) || errors.Is(err, kerr.InvalidTransactionTimeout) {
			return fmt.Errorf("relay.timeout: the brokers do not allow %s: %w", r.settings.Timeout, err)
		}
		r.log.Warn("the relay starts again from its last commit", "error", err)
		if pause.For(ctx, retryPause) != nil {
			return nil
		}
	}
}

// fatalError is one that starting again would not cure.
type fatalError struct{ error }

func (r *Relay) runSession(ctx context.Context) error {
	if err := r.publisher.Ready(); err != nil {
		return err
	}
	positions, err := r.checkedPositions(ctx)
	if err != nil {
		return err
	}
	// The group's generation fences a member that has been replaced, so the id can be new each
	// time, and any number of relays need no names of their own.
	id := kgo.TransactionalID(r.settings.Group + "-" + rand.Text())
	session, err := kgo.NewGroupTransactSession(append(slices.Clip(r.options), id)...)
	if err != nil {
		return fatalError{err}
	}
	defer session.Close()
	r.log.Info("relaying", "topics", r.settings.Topics, "group", r.settings.Group)
	for ctx.Err() == nil {
		records, err := r.poll(ctx, session, time.Now().Add(retryPause))
		if err == nil && len(records) > 0 {
			err = r.transact(ctx, session, positions, records)
		} else {
			r.metrics.delay.Set(0)
		}
		if err != nil {
			return err
		}
		r.problem.Store(nil)
	}
	return nil
}

// checkedPositions comes before the relay joins its group, which would keep [Resume] from working.
func (r *Relay) checkedPositions(ctx context.Context) (*positions, error) {
	client, err := connect.Kafka(ctx, r.cluster)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	positions, err := openPositions(ctx, client, r.cluster, r.settings)
	if err != nil {
		return nil, err
	}
	return positions, positions.check(ctx, client)
}

// poll returns the next records, or none once the deadline has passed. After an error the
// session must not commit, as it has passed records that were not returned.
func (r *Relay) poll(ctx context.Context, session *kgo.GroupTransactSession, deadline time.Time) ([]*kgo.Record, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	fetches := session.PollRecords(ctx, pollRecords)
	for _, failed := range fetches.Errors() {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](failed.Err); lost {
			r.log.Error("a broker has lost records of the source topic", "error", failed.Err)
		} else if !errors.Is(failed.Err, ctx.Err()) {
			return nil, fmt.Errorf("read %s: %w", cmp.Or(failed.Topic, "the source topics"), failed.Err)
		}
	}
	return fetches.Records(), nil
}

// transact relays records, and those that follow closely, in one transaction.
func (r *Relay) transact(ctx context.Context, session *kgo.GroupTransactSession, positions *positions, records []*kgo.Record) error {
	if err := session.Begin(); err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	oldest := records[0].Timestamp
	// Stopping must not cut a transaction short: one left open holds up every reader of the topic.
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.settings.Timeout)
	defer cancel()

	var (
		counts  tally
		reached kadm.Offsets
		err     error
	)
	for deadline := time.Now().Add(gatherFor); err == nil && len(records) > 0; {
		for _, record := range records {
			reached.AddOffset(record.Topic, record.Partition, record.Offset+1, -1)
		}
		if err = r.send(lasting, session.Client(), records, &counts); err != nil || time.Now().After(deadline) {
			break
		}
		records, err = r.poll(ctx, session, deadline)
	}
	if err == nil {
		err = positions.write(lasting, session.Client(), reached)
	}

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.settings.Timeout)
	defer cancel()
	committed, endErr := session.End(ending, kgo.TransactionEndTry(err == nil))
	if committed {
		r.metrics.commit(counts, time.Since(oldest))
	} else {
		r.metrics.aborted.Inc() // With no error, the group has rebalanced and the session has gone back by itself.
	}
	return cmp.Or(err, endErr)
}

func (r *Relay) send(ctx context.Context, client *kgo.Client, records []*kgo.Record, counts *tally) error {
	const batchBytes = 2 << 20 // Enough to fill requests to many partitions, and a small share of the publisher's buffer.
	for len(records) > 0 {
		batch := r.publisher.NewBatch()
		for ; len(records) > 0 && batch.Size() < batchBytes; records = records[1:] {
			r.converter.convert(records[0], batch, counts)
		}
		if err := batch.Admit(ctx); err != nil {
			return err
		}
		if err := batch.SendOn(ctx, client); err != nil {
			return err
		}
	}
	return nil
}
