package refusals

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// lifetime is how long a sender stays listed after its last refusal.
	lifetime = time.Hour
	// sendInterval is the time between a gateway's lists. A reader looks back over several, in case one is late.
	sendInterval = 3 * time.Second
	lookback     = 5 * sendInterval
	// The log gets the first few refusals, and then one at each interval.
	loggedAtFirst = 20
	logInterval   = 10 * time.Second
)

// Recorder is one gateway's table. It is safe for concurrent use.
type Recorder struct {
	log    *slog.Logger
	sample rate.Sometimes

	mu    sync.Mutex
	table Table
}

// NewRecorder returns a recorder that logs a sample of what it is told.
func NewRecorder(log *slog.Logger) *Recorder {
	return &Recorder{log: log, sample: rate.Sometimes{First: loggedAtFirst, Interval: logInterval}}
}

// Record counts the refusal of a whole request, message or connection.
func (r *Recorder) Record(sender Sender, reason error) {
	var one Table
	one.Add(sender, reason, time.Now())
	r.Merge(&one)
}

// Merge counts the refusals in a table.
func (r *Recorder) Merge(table *Table) {
	list := table.list()
	if len(list.Refusals) == 0 {
		return
	}
	r.sample.Do(func() {
		e := list.Refusals[0]
		r.log.Warn("refused; 'saltline devices refusals' lists all", "device", e.Device, "token_id", e.Token, "from", e.From, "reason", e.Reason)
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table.merge(list)
}

func (r *Recorder) recent(now time.Time) List {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table.forget(now.Add(-lifetime))
	return r.table.list()
}

// Publish sends the table to Kafka until ctx ends. It sends nothing while that is empty.
func (r *Recorder) Publish(ctx context.Context, cfg config.Kafka) error {
	options, err := connect.KafkaOptions(cfg)
	if err != nil {
		return err
	}
	// An idempotent write would outlive its context, and pile up while Kafka is away.
	client, err := kgo.NewClient(append(options, kgo.DisableIdempotentWrite())...)
	if err != nil {
		return err
	}
	defer client.Close()
	topics, gateway, warning := connect.ControlTopics(cfg), rand.Text(), rate.Sometimes{Interval: lifetime}
	for pause.For(ctx, sendInterval) == nil {
		list := r.recent(time.Now())
		if len(list.Refusals) == 0 {
			continue
		}
		sending, cancel := context.WithTimeout(ctx, lookback)
		err := topics.SendRefusals(sending, client, control.RefusalList{Gateway: gateway, Refusals: list.Refusals, Unlisted: list.Unlisted})
		if cancel(); err != nil && ctx.Err() == nil {
			warning.Do(func() { r.log.Warn("the console cannot be told of refusals", "error", err) })
		}
	}
	return nil
}

// Read sums up the recent refusals of all gateways that are running.
func Read(ctx context.Context, cfg config.Kafka) (List, error) {
	options, err := connect.KafkaOptions(cfg)
	if err != nil {
		return List{}, err
	}
	lists, err := control.Backlog[control.RefusalList](ctx, topic.Follower{Client: options, Topic: connect.ControlTopics(cfg).Refusals(), Lookback: lookback})
	if err != nil {
		return List{}, err
	}
	latest := map[string]List{}
	for _, list := range lists {
		latest[list.Gateway] = List{list.Refusals, list.Unlisted}
	}
	var all Table
	for _, list := range latest {
		all.merge(list)
	}
	return all.list(), nil
}
