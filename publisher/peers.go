package publisher

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/support/pause"
)

// peers is what a publisher hears on the control topics.
type peers struct {
	self    string
	topics  control.Topics
	options []kgo.Opt
	log     *slog.Logger

	rules atomic.Pointer[control.State]
	// rulesTried is closed once the rules have been read, or have failed to be.
	rulesTried               chan struct{}
	hearsRules, hearsReports atomic.Bool

	mu     sync.Mutex
	roster control.Roster
}

func newPeers(self string, options Options) *peers {
	p := &peers{
		self:       self,
		topics:     control.Topics{Readings: options.Topic, Replication: options.ControlReplication},
		options:    options.clientOptions(kgo.RequestRetries(2)),
		log:        options.Logger,
		rulesTried: make(chan struct{}),
	}
	p.rules.Store(new(control.State))
	return p
}

func (p *peers) followRules(ctx context.Context) {
	tried := sync.OnceFunc(func() { close(p.rulesTried) })
	follow(ctx, p.topics.FollowRules(p.options), p.log, &p.hearsRules, tried, func(update control.Update[control.Change]) {
		state := *p.rules.Load()
		if update.First {
			state = control.State{}
		}
		p.rules.Store(new(state.With(update.Messages...)))
	})
}

func (p *peers) followReports(ctx context.Context) {
	follow(ctx, p.topics.FollowReports(p.options, 0), p.log, &p.hearsReports, func() {}, func(update control.Update[control.Report]) {
		for _, report := range update.Messages {
			if report.Gateway != p.self {
				p.note(report)
			}
		}
	})
}

// note goes by when a report arrives, so the gateways' clocks need not agree.
func (p *peers) note(report control.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.roster.Add(report, time.Now())
}

func (p *peers) live(now time.Time) []control.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roster.Live(now)
}

// follow runs a follower again whenever it fails, until ctx ends. It calls
// progress after each update and each failure.
func follow[M control.Message](ctx context.Context, follower control.Follower[M], log *slog.Logger, hearing *atomic.Bool, progress func(), apply func(control.Update[M])) {
	var failing, skipping bool
	for ok := true; ok; ok = pause.For(ctx, control.ReportInterval) == nil {
		err := follower.Run(ctx, func(update control.Update[M]) bool {
			if update.Skipped != nil && !skipping {
				log.Error("skipping control messages that cannot be read", "error", update.Skipped)
				skipping = true
			}
			apply(update)
			hearing.Store(true)
			failing = false
			progress()
			return true
		})
		hearing.Store(false)
		progress()
		if !failing && ctx.Err() == nil {
			log.Warn("a control topic is unreachable; salting goes by this gateway's own view and the last rules read", "error", err)
		}
		failing = true
	}
}
