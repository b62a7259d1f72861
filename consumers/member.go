package consumers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/support/pause"
)

// Options configure a [Member].
type Options struct {
	Source
	Group string
	// SessionTimeout is how long the group waits for a silent member. Zero means 10 s.
	SessionTimeout time.Duration
	// Log and Metrics may be nil.
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Member is one member of the consumer group.
type Member struct {
	options Options
	sink    Sink
	log     *slog.Logger
	metrics *metrics
	// trouble is why the member is not storing, or points to nil.
	trouble atomic.Pointer[error]
}

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 5 * time.Second
	// stopGrace is how long a batch in flight may hold up a stop or a
	// rebalance. After that it is left to recovery.
	stopGrace = 10 * time.Second
)

var errJoining = errors.New("joining the consumer group")

// NewMember returns a member that has not joined yet.
func NewMember(options Options, sink Sink) *Member {
	m := &Member{options: options, sink: sink, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler))}
	m.metrics = newMetrics(options.Metrics, m.Ready)
	m.report(errJoining)
	return m
}

// Ready returns nil while the member is in the group and able to store, and otherwise why it is not.
func (m *Member) Ready() error { return *m.trouble.Load() }

func (m *Member) report(trouble error) { m.trouble.Store(&trouble) }

// Run stores records until ctx ends, and then confirms its last batch, leaves
// the group and returns nil. It outlasts any outage of Kafka or the sink, and
// fails only for bad options or with a [*StopError].
func (m *Member) Run(ctx context.Context) error {
	var pauses backoff
	for {
		err := m.join(ctx)
		switch {
		case ctx.Err() != nil && !isStop(err):
			return nil
		case isStop(err) || !errors.Is(err, errRejoin):
			m.report(err)
			return err
		}
		m.retryAfter(ctx, err, &pauses)
	}
}

// join is one membership, under one member id.
func (m *Member) join(parent context.Context) error {
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	work := &assignmentWork{}
	client, err := m.options.newGroupClient(
		// An eager balancer stops every member at each change, so that no
		// member works across two generations.
		kgo.Balancers(kgo.RoundRobinBalancer()),
		kgo.OnPartitionsAssigned(func(_ context.Context, client *kgo.Client, assigned map[string][]int32) {
			held := currentGeneration(client, m.options.Group)
			owned := slices.Sorted(slices.Values(assigned[m.options.Topic]))
			work.start(ctx, func(ctx context.Context) {
				if err := m.serve(ctx, held, owned); err != nil {
					end(err)
				}
			})
		}),
		kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) { work.stop() }),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { work.stop() }),
		kgo.WithHooks(onGroupError(func(err error) { m.report(fmt.Errorf("%w: %w", errJoining, explainJoin(err))) })),
	)
	if err != nil {
		return err
	}
	<-ctx.Done()
	work.stop()
	leave(ctx, client, m.log)
	return context.Cause(ctx)
}

// serve runs sessions for one assignment until ctx ends. It returns the errors
// that end the membership, and outlasts the others.
func (m *Member) serve(ctx context.Context, held *generation, owned []int32) error {
	m.log.Info("partitions assigned", "partitions", owned, "generation", held.number)
	defer m.metrics.lagRecords.Reset()
	if len(owned) == 0 {
		m.metrics.waitingSince(time.Time{})
		m.report(nil)
		return nil
	}
	var pauses backoff
	for ctx.Err() == nil {
		s := &session{Member: m, generation: held, owned: owned}
		s.shards = shardsOf(m.sink, s)
		switch err := s.run(ctx); {
		case isStop(err), errors.Is(err, errRejoin):
			return err
		case ctx.Err() == nil:
			m.retryAfter(ctx, err, &pauses)
		}
	}
	return nil
}

func (m *Member) retryAfter(ctx context.Context, err error, pauses *backoff) {
	m.report(err)
	m.metrics.retries.Inc()
	wait := pauses.next(time.Now())
	m.log.Warn("cannot store; recovering after a pause", "error", err, "pause", wait)
	_ = pause.For(ctx, wait) // The caller looks at ctx.
}

func isStop(err error) bool {
	_, ok := errors.AsType[*StopError](err)
	return ok
}

// backoff doubles its pauses while failures come close together.
type backoff struct {
	pause time.Duration
	last  time.Time
}

func (b *backoff) next(now time.Time) time.Duration {
	if now.Sub(b.last) > 3*maxBackoff {
		b.pause = 0
	}
	b.pause, b.last = min(max(2*b.pause, minBackoff), maxBackoff), now
	return b.pause
}

// assignmentWork owns the goroutine that serves the current assignment.
type assignmentWork struct {
	mu     sync.Mutex
	cancel context.CancelFunc
	done   sync.WaitGroup
}

func (w *assignmentWork) start(ctx context.Context, serve func(context.Context)) {
	w.stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() == nil {
		ctx, w.cancel = context.WithCancel(ctx)
		w.done.Go(func() { serve(ctx) })
	}
}

func (w *assignmentWork) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cancel != nil {
		w.cancel()
	}
	w.done.Wait()
}
