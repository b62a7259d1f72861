package cluster

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go"

	"github.com/saltline/saltline/internal/support/pause"
)

// A frozen server, such as a stopped process, accepts connections and never answers. A deadline
// cannot tell it from a slow query, so while a query runs its servers are probed with handshakes.
const (
	// firstProbe spares quick queries the probe. With probeTimeout it stays under DialTimeout, so the verdict comes first.
	firstProbe    = 500 * time.Millisecond
	probeInterval = 2 * time.Second
	probeTimeout  = 4 * time.Second
	// closeTimeout leaves time to cancel an insert and store the next batch, all within 5 s of a freeze.
	closeTimeout = time.Second
	// For suspectTime after it was found frozen, a server gets only recheckTimeout. So a series of queries waits once.
	suspectTime    = 30 * time.Second
	recheckTimeout = 500 * time.Millisecond
)

// ErrFrozen means that a server accepts connections and does not answer.
var ErrFrozen = errors.New("it accepts connections but does not answer, as if stopped or overloaded")

// Watch calls run. If the shard is or becomes frozen, it cancels run's context and returns an error that names the shard.
func (s *Shard) Watch(ctx context.Context, run func(context.Context) error) error {
	if s.isSuspect() {
		// Checked first, as the driver cannot be interrupted during a handshake.
		if err := s.checkFrozen(ctx); err != nil {
			return err
		}
	}
	return watch(ctx, s.checkFrozen, run)
}

// WatchClosely is [Shard.Watch] for a caller that can do without the shard, and so would rather be wrong than wait.
func (s *Shard) WatchClosely(ctx context.Context, run func(context.Context) error) error {
	return watch(ctx, func(ctx context.Context) error {
		if slices.ContainsFunc(s.Replicas, func(replica *Server) bool { return !replica.isFrozen(ctx, closeTimeout) }) {
			return nil
		}
		return s.WrapError(ErrFrozen)
	}, run)
}

// WatchEntry is [Shard.Watch] for the DSN's server.
func (c *Cluster) WatchEntry(ctx context.Context, run func(context.Context) error) error {
	entry, err := c.shard(c.Client.Addr)
	if err != nil {
		return err
	}
	return entry.Watch(ctx, run)
}

// Watch is [Shard.Watch] for a query that the DSN's server sends on to every shard.
func (c *Cluster) Watch(ctx context.Context, run func(context.Context) error) error {
	if c.Name == "" {
		return c.WatchEntry(ctx, run)
	}
	return c.WatchEntry(ctx, func(ctx context.Context) error { return watch(ctx, c.checkFrozen, run) })
}

func watch(ctx context.Context, check, run func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var checking sync.WaitGroup
	defer checking.Wait()
	defer cancel(nil)
	checking.Go(func() {
		for wait := firstProbe; pause.For(ctx, wait) == nil; wait = probeInterval {
			if err := check(ctx); err != nil {
				cancel(err)
			}
		}
	})
	err := run(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrFrozen) {
		return cause
	}
	return err
}

func (c *Cluster) checkFrozen(ctx context.Context) error {
	members, _ := c.Members(ctx) // If they cannot be listed, the query will say why.
	errs := make([]error, len(members))
	var checking sync.WaitGroup
	for i, member := range members {
		checking.Go(func() { errs[i] = member.checkFrozen(ctx) })
	}
	checking.Wait()
	return errors.Join(errs...)
}

func (s *Shard) isSuspect() bool {
	found := s.foundFrozen.Load()
	return found != nil && time.Since(*found) < suspectTime
}

// checkFrozen returns an error if every replica is frozen. One that cannot be connected to does not
// count: a query fails on that by itself, and the DSN's server may reach a shard that we cannot.
func (s *Shard) checkFrozen(ctx context.Context) error {
	timeout, suspect := probeTimeout, s.isSuspect()
	if suspect {
		timeout = recheckTimeout
	}
	for _, replica := range s.Replicas {
		if !replica.isFrozen(ctx, timeout) {
			if ctx.Err() == nil {
				s.foundFrozen.Store(nil)
			}
			return nil
		}
	}
	if !suspect {
		s.foundFrozen.Store(new(time.Now()))
	}
	return s.WrapError(ErrFrozen)
}

// isFrozen uses a new connection, as those of the pools may all be busy.
func (s *Server) isFrozen(ctx context.Context, timeout time.Duration) bool {
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	options := s.native
	options.ReadTimeout = ch.NoTimeout
	client, err := ch.Dial(ctx, options)
	if err == nil {
		_ = client.Close()
		return false
	}
	failure, ok := errors.AsType[*net.OpError](err)
	unreachable := ok && failure.Op == "dial"
	return !unreachable && !time.Now().Before(deadline)
}
