package mqtt

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/support/pause"
)

// A broker goes on giving a persistent session its share of the messages while it has no
// connection, so a session that is named after a gateway is orphaned when that gateway goes.
// A shared bridge therefore has a fixed set of sessions, one for each partition of an empty
// Kafka topic. A consumer group deals those out among the gateways that are alive.
const (
	// sharedSessions divides evenly among one, two, three or six gateways.
	sharedSessions = 6
	// The broker has to queue a session's messages until it has a new owner. That takes
	// about a heartbeat after a start or a stop, and the timeout after a crash.
	groupHeartbeat, groupTimeout = 500 * time.Millisecond, 10 * time.Second
	// leaveTimeout bounds the wait for Kafka at a stop.
	leaveTimeout = 2 * time.Second
)

func (b *Bridge) runShared(ctx context.Context) {
	var retiring sync.WaitGroup
	defer retiring.Wait()
	retiring.Go(func() { b.retireHostSession(ctx) })
	b.keepRunning(ctx, "the MQTT bridge cannot share out its sessions through Kafka", b.joinGroup)
}

// joinGroup serves the sessions that the group assigns, until ctx ends or Kafka fails.
func (b *Bridge) joinGroup(ctx context.Context) error {
	spec := topic.Spec{Name: b.kafka.Topic + ".bridge", Partitions: sharedSessions, Replication: b.kafka.Replication}
	owned := ownedSessions{bridge: b, ctx: ctx, stops: map[int32]func(){}}
	// The client outlives ctx by the time that it takes to leave the group.
	alive, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	options, err := connect.KafkaOptions(b.kafka)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(append(options, kgo.WithContext(alive), kgo.DisableAutoCommit(),
		kgo.ConsumerGroup(spec.Name+"."+b.cfg.Share+"@"+b.cfg.Broker),
		kgo.HeartbeatInterval(groupHeartbeat), kgo.SessionTimeout(groupTimeout),
		kgo.OnPartitionsAssigned(owned.start), kgo.OnPartitionsRevoked(owned.stop), kgo.OnPartitionsLost(owned.stop))...)
	if err != nil {
		return err
	}
	if _, err = topic.Ensure(ctx, client, spec); err == nil {
		client.AddConsumeTopics(spec.Name)
	}
	for err == nil {
		err = client.PollFetches(ctx).Err()
	}
	owned.close()
	defer time.AfterFunc(leaveTimeout, abandon).Stop()
	client.Close()
	return err
}

// filtersOf returns a session's filters. The first takes all of Sparkplug, unshared,
// because a node's births, data and deaths mean what they do only in their order.
func (b *Bridge) filtersOf(session int32) []string {
	var filters []string
	for _, filter := range b.filters {
		if !strings.HasPrefix(filter, sparkplug.Namespace) {
			filters = append(filters, b.withShare([]string{filter})...)
		} else if session == 0 {
			filters = append(filters, filter)
		}
	}
	return filters
}

// ownedSessions runs a subscriber for each partition that this gateway is assigned.
type ownedSessions struct {
	bridge *Bridge
	ctx    context.Context

	mu sync.Mutex
	// stops end each subscriber, and wait until it has acknowledged all that it stored. It is nil once closed.
	stops map[int32]func()
}

func (o *ownedSessions) start(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stops == nil {
		return
	}
	for _, partitions := range assigned {
		for _, partition := range partitions {
			filters := o.bridge.filtersOf(partition)
			if len(filters) == 0 {
				continue
			}
			s := o.bridge.newSubscriber(fmt.Sprintf("saltline-%s-%d", o.bridge.cfg.Share, partition), filters)
			ctx, cancel := context.WithCancel(o.ctx)
			var running sync.WaitGroup
			running.Go(func() { s.run(ctx) })
			o.stops[partition] = func() { cancel(); running.Wait() }
		}
	}
	o.bridge.running.Store(true)
}

func (o *ownedSessions) stop(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, partitions := range revoked {
		for _, partition := range partitions {
			if stop := o.stops[partition]; stop != nil {
				stop()
				delete(o.stops, partition)
			}
		}
	}
}

func (o *ownedSessions) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bridge.running.Store(false)
	for _, stop := range o.stops {
		stop()
	}
	o.stops = nil
}

// retireHostSession ends the session that the first release named after this host,
// which would otherwise keep its queue and its share for ever.
func (b *Bridge) retireHostSession(ctx context.Context) {
	// Until the other sessions are subscribed, it may be the only one that the broker queues for.
	for !b.isUp() {
		if pause.For(ctx, groupHeartbeat) != nil {
			return
		}
	}
	host, err := os.Hostname()
	if err == nil {
		s := b.newSubscriber("saltline-"+host, b.withShare(b.filters))
		s.setSubscribed(true) // The bridge is up without it.
		err = s.retire(ctx)
	}
	if err != nil && ctx.Err() == nil {
		b.log.Warn("cannot check the broker for a session that is named after this host", "reason", err)
	}
}
