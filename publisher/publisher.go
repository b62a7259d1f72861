// Package publisher sends readings to Kafka, and salts the devices that would
// make a partition hot.
//
// [Publisher.Publish] is the simple call; a [Batch] is the fast one. Both
// succeed only once every in-sync replica has the records.
//
// Each publisher counts its readings by device, shares the counts with the
// other publishers to its topic, and follows the operators' rules, all through
// two control topics beside it. If those cannot be reached it goes on with what
// it sees itself.
package publisher

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/reading"
)

// The ways in which sending fails. Match them with [errors.Is].
var (
	// ErrOverloaded means that the buffer had no room. Nothing was produced.
	ErrOverloaded = errors.New("too many readings are waiting for Kafka (publisher.max_buffered_bytes)")
	// ErrUnavailable means that Kafka or the topic is absent. Nothing was produced.
	ErrUnavailable = errors.New("the Kafka topic is unavailable")
	// ErrOutcomeUnknown means that Kafka may have all, some or none of the
	// readings. Send them again: only those without a time can then be stored twice.
	ErrOutcomeUnknown = errors.New("the outcome is unknown, as Kafka did not acknowledge every reading")
)

// Publisher sends readings to one topic. It is safe for concurrent use.
type Publisher struct {
	options  Options
	client   *kgo.Client // for the readings
	control  *kgo.Client // for probes and reports, which must not queue behind them
	buffer   buffer
	health   *health
	balancer *balancer
	metrics  *metrics
	batches  sync.Pool

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// rulesPatience is how long New waits for the operators' rules.
const rulesPatience = 5 * time.Second

// New returns a publisher that has found its topic. The context bounds only
// the start: the publisher runs until [Publisher.Close].
func New(ctx context.Context, options Options) (*Publisher, error) {
	p := &Publisher{options: options.withDefaults()}
	if err := p.options.validate(); err != nil {
		return nil, fmt.Errorf("publisher options: %w", err)
	}
	p.buffer.limit = p.options.MaxBufferedBytes
	p.batches.New = func() any { return newBatch(p) }
	p.balancer = newBalancer(p.options)
	p.health = newHealth(p.options, p.topicChanged)
	p.metrics = newMetrics(p)
	if err := p.connect(ctx); err != nil {
		return nil, err
	}

	var running context.Context
	running, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.workers.Go(func() { p.health.run(running, p.control) })
	p.workers.Go(func() { p.balancer.run(running, p.control) })
	p.workers.Go(func() { p.balancer.peers.followRules(running) })
	p.workers.Go(func() { p.balancer.peers.followReports(running, p.control) })
	if p.Ready() == nil {
		select {
		case <-p.balancer.peers.rulesTried:
		case <-time.After(rulesPatience):
		case <-ctx.Done():
		}
		p.balancer.applyRules()
	}
	return p, nil
}

func (p *Publisher) connect(ctx context.Context) (err error) {
	p.client, err = kgo.NewClient(p.options.clientOptions(append(p.ProducerOptions(),
		kgo.RecordDeliveryTimeout(max(p.options.Timeout, time.Second)),
		kgo.WithHooks(p.health),
	)...)...)
	if err != nil {
		return fmt.Errorf("publisher options: %w", err)
	}
	p.control, err = kgo.NewClient(p.options.clientOptions(
		kgo.RequestRetries(2),
		kgo.ProducerLinger(0),
		// A late report is worse than none.
		kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()),
		kgo.MaxBufferedRecords(2), kgo.RecordDeliveryTimeout(time.Second),
	)...)
	if err != nil {
		p.client.Close()
		return fmt.Errorf("publisher options: %w", err)
	}
	if err = p.health.check(ctx, p.control); p.options.StartOffline {
		err = ctx.Err()
	}
	if err == nil && p.options.Metrics != nil {
		err = p.options.Metrics.Register(p.metrics)
	}
	if err != nil {
		p.client.Close()
		p.control.Close()
	}
	return err
}

// topicChanged is called when the topic is first seen, grows, gets an id or is made anew.
func (p *Publisher) topicChanged(id [16]byte, partitions int, recreated bool) {
	if recreated {
		p.client.PurgeTopicsFromProducing(p.options.Topic)
	}
	p.client.ForceMetadataRefresh()
	p.balancer.setTopic(id, partitions, recreated)
}

// ProducerOptions returns the options that a client needs for [Batch.SendOn].
// They include none for reaching the cluster.
func (p *Publisher) ProducerOptions() []kgo.Opt {
	const batchFraming = 1024
	return []kgo.Opt{
		kgo.RecordPartitioner(routed{p.options.Strategy}),
		kgo.ProducerBatchCompression(*p.options.Compression),
		kgo.ProducerBatchMaxBytes(int32(min(p.options.MaxRecordBytes+batchFraming, math.MaxInt32))),
		// Requests in flight batch by themselves, and a linger would hold up
		// every sender that waits for each answer.
		kgo.ProducerLinger(0),
		// Room is reserved for a whole batch beforehand, never record by record.
		kgo.MaxBufferedRecords(math.MaxInt32),
		kgo.MetadataMaxAge(10 * time.Second),
	}
}

// Publish sends readings and returns once Kafka has them. If one of them is
// invalid, none is sent. A reading with no time is given the current time.
func (p *Publisher) Publish(ctx context.Context, readings ...reading.Reading) error {
	batch := p.NewBatch()
	for i, r := range readings {
		// Checking reorders the slices, which are the caller's.
		own := &batch.scratch
		own.Device, own.Time, own.Keep, own.Replace = r.Device, r.Time, r.Keep, r.Replace
		own.Values, own.Tags = append(own.Values[:0], r.Values...), append(own.Tags[:0], r.Tags...)
		if err := batch.Add(own); err != nil {
			batch.Discard()
			return fmt.Errorf("reading %d: %w", i, err)
		}
	}
	return batch.Send(ctx)
}

// Ready returns nil if Kafka answered the last time it was asked, which is at
// most about a second ago, and otherwise an [ErrUnavailable] that says why. It
// does no I/O.
func (p *Publisher) Ready() error { return p.health.err() }

// Suspend has new batches refused with an [ErrUnavailable] that gives the reason,
// such as a broker's disk that is nearly full, until it is called with nil.
func (p *Publisher) Suspend(reason error) {
	if reason == nil {
		p.health.suspension.Store(nil)
		return
	}
	p.health.suspension.Store(new(fmt.Errorf("%w: %w", ErrUnavailable, reason)))
}

// Close refuses new batches, waits for those under way until ctx or the
// timeout ends, and releases everything. Closing again does nothing.
func (p *Publisher) Close(ctx context.Context) error {
	if !p.health.close() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	err := p.client.Flush(ctx)
	p.stop()
	p.workers.Wait()
	p.client.Close()
	p.control.Close()
	if p.options.Metrics != nil {
		p.options.Metrics.Unregister(p.metrics)
	}
	if err != nil {
		return fmt.Errorf("%w: closed before its answer: %w", ErrOutcomeUnknown, err)
	}
	return nil
}
