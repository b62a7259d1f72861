package publisher

import (
	"context"
	"crypto/rand"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/support/pause"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

const (
	// Gateways report on the same marks of the clock, and plan this much later,
	// when the others' reports have arrived.
	planDelay = 100 * time.Millisecond
	// maxShards bounds the detector's memory on a large machine.
	maxShards = 16
)

// balancer reports this publisher's traffic, plans from everyone's, and hands
// the result to the batches as a router.
type balancer struct {
	options  Options
	detector *hotdetect.Detector
	router   atomic.Pointer[salting.Router]
	peers    *peers
	// markRenewed belongs to the goroutine of run.
	markRenewed bool

	mu        sync.Mutex // never taken by a batch
	topicID   [16]byte
	placement *partitioner.Placement // nil until the topic is found
	tracker   *hotdetect.Tracker
	planner   *salting.Planner
	heavy     []string
	mismatch  bool
	status
}

// status is the balancer's last decision.
type status struct {
	rates       hotdetect.Rates
	plan        salting.Plan
	mode        salting.Mode
	gateways    int
	planChanges int
}

func newBalancer(options Options) *balancer {
	host, _ := os.Hostname() // It only makes the name easier to recognize.
	return &balancer{
		options:  options,
		detector: hotdetect.NewDetector(min(runtime.GOMAXPROCS(0), maxShards)),
		peers:    newPeers(host+"-"+strings.ToLower(rand.Text()[:8]), options),
	}
}

func (b *balancer) run(ctx context.Context, client *kgo.Client) {
	last := time.Now()
	for pause.For(ctx, time.Until(time.Now().Truncate(control.ReportInterval).Add(control.ReportInterval))) == nil {
		now := time.Now()
		elapsed := now.Sub(last)
		if elapsed < control.ReportInterval/2 {
			continue // Too short to give a rate.
		}
		last = now
		report, ok := b.report(now, elapsed)
		if !ok {
			continue
		}
		b.peers.note(report)
		if err := b.peers.topics.Send(client, report); err != nil {
			b.options.Log.Error("cannot share this gateway's rates", "error", err)
		}
		if pause.For(ctx, planDelay) == nil {
			b.step(time.Now(), elapsed)
			b.renewMark(ctx, client)
		}
	}
}

// renewMark adds the topic's id to the mark that saltline created it, once an
// upgrade of the brokers has brought one. A later topic of the same name is then
// told apart. It tries once, as a gateway may lack the right to write rules.
func (b *balancer) renewMark(ctx context.Context, client *kgo.Client) {
	b.mu.Lock()
	id := b.topicID
	b.mu.Unlock()
	if b.markRenewed || id == [16]byte{} || !b.peers.rules.Load().CreatedWithoutID() {
		return
	}
	b.markRenewed = true
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_ = b.peers.topics.MarkCreated(ctx, client, id) // The old mark still holds.
}

// setTopic starts over unless the topic has only got an id, since rates by
// partition and salts both depend on the number of partitions.
func (b *balancer) setTopic(id [16]byte, partitions int, recreated bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.topicID = id
	if b.placement != nil {
		if !recreated && partitions == b.placement.Partitions() {
			return
		}
		b.options.Log.Info("the topic has changed", "topic", b.options.Topic, "partitions", partitions)
	}
	b.placement = b.options.Strategy.Place(partitions)
	b.tracker = hotdetect.NewTracker(partitions, b.placement.Home)
	b.planner = salting.NewPlanner(b.options.Salting, b.placement)
	b.rates = b.tracker.Observe(control.ReportInterval)
	b.detector.Drain(control.ReportInterval, partitions)
	b.replan(time.Now())
}

// applyRules brings in the rules without waiting for the next tick.
func (b *balancer) applyRules() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replan(time.Now())
}

func (b *balancer) report(now time.Time, elapsed time.Duration) (report control.Report, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.placement == nil {
		return report, false
	}
	window := b.detector.Drain(elapsed, b.placement.Partitions())
	b.heavy = window.Heaviest()
	return control.Report{
		Gateway: b.peers.self, At: now.UTC(), Strategy: b.options.Strategy, Settings: b.options.Salting,
		Mode: b.options.Mode, Window: window, Plan: b.plan.Chosen(),
	}, true
}

func (b *balancer) step(now time.Time, elapsed time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	live := b.peers.live(now)
	mismatch := slices.ContainsFunc(live, func(r control.Report) bool { return !r.Strategy.Equal(b.options.Strategy) })
	if mismatch && !b.mismatch {
		b.options.Log.Warn("another gateway places devices differently, which breaks their order: give all the same salting.strategy")
	}
	reports, windows := control.Matching(live, b.placement)
	b.mismatch, b.gateways = mismatch, len(reports)
	b.rates = b.tracker.Observe(elapsed, windows...)
	if len(reports) > 0 && reports[0].Gateway != b.peers.self {
		b.planner.Adopt(now, reports[0].Plan)
	}
	b.replan(now)
}

func (b *balancer) replan(now time.Time) {
	state := b.peers.rules.Load()
	plan := b.planner.Step(now, b.rates, state.Rules(now))
	b.mode, _ = state.Mode(b.options.Mode, b.topicID)
	if b.plan.Partitions > 0 && !plan.Equal(b.plan) {
		b.planChanges++
		if len(plan.Devices) != len(b.plan.Devices) {
			b.options.Log.Info("the salting plan has changed", "devices", len(plan.Devices), "mode", b.mode)
		}
	}
	b.plan = plan
	b.router.Store(salting.NewRouter(b.placement, plan.Applied(b.mode), b.heavy))
}

func (b *balancer) snapshot() status {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}
