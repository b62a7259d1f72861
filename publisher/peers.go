package publisher

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/kafka/topic"
)

// peers is what a publisher reads from the control topics.
type peers struct {
	self    string
	topics  control.Topics
	options []kgo.Opt
	log     *slog.Logger

	rules atomic.Pointer[control.State]
	// rulesTried is closed once the rules have been read, or have failed to be.
	rulesTried         chan struct{}
	rulesUp, reportsUp atomic.Bool

	mu     sync.Mutex
	roster control.Roster
}

func newPeers(self string, options Options) *peers {
	p := &peers{
		self:       self,
		topics:     control.Topics{Readings: options.Topic, Replication: options.ControlReplication},
		options:    options.clientOptions(kgo.RequestRetries(2)),
		log:        options.Log,
		rulesTried: make(chan struct{}),
	}
	p.rules.Store(new(control.State))
	return p
}

func (p *peers) followRules(ctx context.Context) {
	tried := sync.OnceFunc(func() { close(p.rulesTried) })
	follower := topic.Follower{Client: p.options, Topic: p.topics.Rules()}
	follow(ctx, follower, p.log, &p.rulesUp, tried, func(changes []control.Change, backlog bool) {
		state := *p.rules.Load()
		if backlog {
			state = control.State{}
		}
		p.rules.Store(new(state.With(changes...)))
	})
}

func (p *peers) followReports(ctx context.Context, sender *kgo.Client) {
	follower := topic.Follower{Client: p.options, Topic: p.topics.Reports(), Lookback: time.Millisecond} // Old reports are of no use.
	follow(ctx, follower, p.log, &p.reportsUp, func() {}, func(reports []control.Report, backlog bool) {
		if backlog {
			sender.PurgeTopicsFromProducing(follower.Topic.Name) // The topic may have been made anew.
		}
		for _, report := range reports {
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

// follow applies a control topic's messages until ctx ends, and logs each kind
// of trouble once. It calls tried after each update and each failure.
func follow[M control.Message](ctx context.Context, follower topic.Follower, log *slog.Logger, up *atomic.Bool, tried func(), apply func(messages []M, backlog bool)) {
	var failing, skipping bool
	follower.Follow(ctx, func(update topic.Update) {
		messages, skipped := control.Decode[M](update.Records)
		if skipped != nil && !skipping {
			log.Error("skipping control messages that cannot be read", "error", skipped)
			skipping = true
		}
		apply(messages, update.Backlog)
		up.Store(true)
		failing = false
		tried()
	}, func(err error) {
		if !failing {
			log.Warn("a control topic is unreachable; salting goes by this gateway's own view and the last rules read", "error", err)
		}
		up.Store(false)
		failing = true
		tried()
	})
}
