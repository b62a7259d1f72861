package publisher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	probeInterval = 500 * time.Millisecond
	probeTimeout  = 3 * time.Second
	// probePause keeps a run of failed connections from becoming a run of probes.
	probePause = 20 * time.Millisecond
	// prepareTimeout leaves a cluster time to create a topic.
	prepareTimeout = 15 * time.Second
)

// health keeps asking Kafka about the topic. That tells whether to refuse
// batches at once, and when partitions have been added.
type health struct {
	options          Options
	topicChanged     func(id [16]byte, partitions int, recreated bool)
	problem          atomic.Pointer[error]
	suspension       atomic.Pointer[error]
	closed           atomic.Bool
	acknowledgements atomic.Uint64
	disconnected     chan struct{}

	// Only one check runs at a time.
	prepared bool
	topic    topic.Info
}

func newHealth(options Options, topicChanged func([16]byte, int, bool)) *health {
	return &health{options: options, topicChanged: topicChanged, disconnected: make(chan struct{}, 1), prepared: options.Prepare == nil}
}

func (h *health) err() error {
	if h.closed.Load() {
		return fmt.Errorf("%w: the publisher is closed", ErrUnavailable)
	}
	if reason := h.suspension.Load(); reason != nil {
		return *reason
	}
	if problem := h.problem.Load(); problem != nil {
		return *problem
	}
	return nil
}

// close reports whether this is the first call.
func (h *health) close() bool { return !h.closed.Swap(true) }

// OnBrokerDisconnect implements [kgo.HookBrokerDisconnect].
func (h *health) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) {
	select {
	case h.disconnected <- struct{}{}:
	default:
	}
}

func (h *health) run(ctx context.Context, client *kgo.Client) {
	for pause.For(ctx, probePause) == nil {
		select {
		case <-ctx.Done():
			return
		case <-h.disconnected:
		case <-time.After(probeInterval):
		}
		_ = h.check(ctx, client) // It is kept for Ready.
	}
}

func (h *health) check(ctx context.Context, client *kgo.Client) error {
	acknowledgements := h.acknowledgements.Load()
	info, err := h.probe(ctx, client)
	if err == nil {
		if info != h.topic {
			h.topicChanged(info.ID, info.Partitions, !topic.SameID(info.ID, h.topic.ID))
			h.topic = info
		}
		if h.problem.Swap(nil) != nil {
			h.options.Log.Info("the Kafka topic is available", "topic", h.options.Topic)
		}
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) && h.acknowledgements.Load() != acknowledgements {
		return nil // One broker is silent or all are busy, but readings get through.
	}
	err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	if h.problem.Swap(&err) == nil && ctx.Err() == nil {
		h.options.Log.Warn("readings are refused until Kafka answers", "error", err)
	}
	return err
}

func (h *health) probe(ctx context.Context, client *kgo.Client) (topic.Info, error) {
	info, err := h.describe(ctx, client)
	if missing := errors.Is(err, kerr.UnknownTopicOrPartition); !h.prepared && (err == nil || missing) {
		ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
		defer cancel()
		if err := h.options.Prepare(ctx, client); err != nil {
			return topic.Info{}, err
		}
		h.prepared = true
		return h.describe(ctx, client)
	}
	return info, err
}

func (h *health) describe(ctx context.Context, client *kgo.Client) (topic.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	info, err := topic.Describe(ctx, client, h.options.Topic)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return info, fmt.Errorf("topic %s does not exist; create it, or start ingest, which does: %w", h.options.Topic, err)
	case err != nil:
		return info, fmt.Errorf("ask %s about topic %s (is Kafka running there?): %w", strings.Join(h.options.Brokers, ","), h.options.Topic, err)
	}
	return info, nil
}
