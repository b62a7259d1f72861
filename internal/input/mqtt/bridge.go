package mqtt

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/internal/input/births"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/internal/support/pause"
)

const firstReconnect, lastReconnect = 100 * time.Millisecond, 10 * time.Second

// Bridge subscribes to a broker, in sessions that the broker keeps while it is away.
type Bridge struct {
	*endpoint
	cfg       config.Bridge
	kafka     config.Kafka
	dial      config.DialFunc
	filters   []string
	maxPacket int

	// running is set once the bridge knows which sessions are its own.
	running atomic.Bool
	// unsubscribed counts those of them that are not connected and subscribed.
	unsubscribed atomic.Int32
}

// NewBridge returns a bridge that has not connected yet.
func NewBridge(cfg config.Config, in *intake.Intake, store *births.Store, registerer prometheus.Registerer, log *slog.Logger) (*Bridge, error) {
	b := &Bridge{
		endpoint: newEndpoint("bridge", in, store, registerer, log), cfg: cfg.MQTT.Bridge, kafka: cfg.Kafka,
		filters: cfg.MQTT.Bridge.Topics, maxPacket: int(cfg.MQTT.MaxPacket),
	}
	var err error
	if b.dial, err = b.cfg.TLS.Dialer(handshakeTimeout); err != nil {
		return nil, fmt.Errorf("mqtt.bridge.tls.%w", err)
	}
	if len(b.filters) == 0 {
		b.filters = in.Mappings.Filters()
	}
	if all := sparkplug.Namespace + "#"; b.cfg.Sparkplug && !slices.Contains(b.filters, all) {
		b.filters = append(slices.Clip(b.filters), all)
	}
	registerer.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "saltline_bridge_up", Help: "1 while all the bridge's sessions are connected to the broker and subscribed.",
	}, func() float64 {
		if b.isUp() {
			return 1
		}
		return 0
	}))
	return b, nil
}

func (b *Bridge) isUp() bool { return b.running.Load() && b.unsubscribed.Load() == 0 }

// Run takes messages until ctx ends, and connects again whenever it has to.
func (b *Bridge) Run(ctx context.Context) {
	if b.cfg.Share != "" && b.cfg.ClientID == "" {
		b.runShared(ctx)
		return
	}
	// Gateways that do not share must not each get every message, so they get one id.
	only := b.newSubscriber(cmp.Or(b.cfg.ClientID, "saltline"), b.withShare(b.filters))
	b.running.Store(true)
	only.run(ctx)
}

// withShare returns the filters as shared subscriptions, if the bridge has a share.
func (b *Bridge) withShare(filters []string) []string {
	if b.cfg.Share == "" {
		return filters
	}
	shared := make([]string, len(filters))
	for i, filter := range filters {
		shared[i] = "$share/" + b.cfg.Share + "/" + filter
	}
	return shared
}

// keepRunning calls run until ctx ends, with a growing pause after each failure.
func (b *Bridge) keepRunning(ctx context.Context, warning string, run func(context.Context) error) {
	for wait := firstReconnect; ; wait = min(2*wait, lastReconnect) {
		began := time.Now()
		err := run(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > lastReconnect {
			wait = firstReconnect
		}
		b.log.Warn(warning, "broker", b.cfg.Broker, "reason", err, "retry_in", wait)
		if pause.For(ctx, wait) != nil {
			return
		}
	}
}
