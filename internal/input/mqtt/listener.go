package mqtt

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/input/births"
	"github.com/saltline/saltline/internal/input/intake"
)

// acceptPause lets a shortage of file descriptors pass.
const acceptPause = 100 * time.Millisecond

// Listener is a broker that only takes publishes, over TCP or WebSocket. It passes none of them on to a subscriber.
type Listener struct {
	*endpoint
	listener  net.Listener
	guard     *access.Guard
	maxPacket int
	memory    *listen.Budget
	sessions  *sessions
	opened    time.Time
	refused   prometheus.Counter
}

// Listen binds the address of the settings.
func Listen(ctx context.Context, cfg config.MQTT, in *intake.Intake, store *births.Store, tokens *access.Store, registerer prometheus.Registerer, log *slog.Logger) (*Listener, error) {
	l := &Listener{
		endpoint: newEndpoint("mqtt", in, store, registerer, log), maxPacket: int(cfg.MaxPacket),
		memory: listen.NewBudget(int64(cfg.PacketMemory)), sessions: newSessions(), opened: time.Now(),
		refused: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "saltline_mqtt_unauthorized_total",
			Help: "Connections and messages refused for their token.",
		}),
	}
	var err error
	l.listener, err = listen.Open(ctx, listen.Options{
		Section: "mqtt", Address: cfg.Listen, TLS: cfg.TLS, MaxConnections: cfg.MaxConnections, Refuse: l.refuse,
	}, registerer)
	if err != nil {
		return nil, err
	}
	l.guard = tokens.Guard(l.Addr())
	registerer.MustRegister(l.refused, l.memory.Gauge("saltline_mqtt_packet_bytes", "Memory of the listener's read buffers, which mqtt.packet_memory limits."))
	return l, nil
}

// Addr returns the address that is bound.
func (l *Listener) Addr() net.Addr { return l.listener.Addr() }

// Close frees the address. Run does so too.
func (l *Listener) Close() { _ = l.listener.Close() }

// Run serves until ctx ends, and returns once every connection has had the
// acknowledgements of what Kafka took from it.
func (l *Listener) Run(ctx context.Context) {
	serving, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, l.Close)()
	var connections sync.WaitGroup
	for ctx.Err() == nil {
		conn, err := l.listener.Accept()
		if err == nil {
			connections.Go(func() { l.serve(serving, conn) })
		} else if ctx.Err() == nil {
			l.warn("cannot accept an MQTT connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
	l.Close()
	stop(packets.ErrServerShuttingDown)
	connections.Wait()
}

func (l *Listener) serve(ctx context.Context, conn net.Conn) {
	c := &client{listener: l, stream: stream{wire: newWire(conn, maxConnect, l.memory), endpoint: l.endpoint, logMemory: l.sessions.logMemory}}
	defer c.hangUp()
	defer c.release()
	if err := c.serve(ctx); !isNormalClose(err) {
		l.warn("closed an MQTT connection", "from", conn.RemoteAddr().String(), "reason", err)
	}
}

// refuse answers the CONNECT of a connection past the limit.
func (l *Listener) refuse(conn net.Conn, reason string) {
	l.warn("refused an MQTT connection", "reason", reason)
	c := &client{stream: stream{wire: newWire(conn, baseBuffer, l.memory)}}
	defer c.hangUp()
	ctx, cancel := context.WithTimeout(context.Background(), listen.RefusalTimeout)
	defer cancel()
	if _, err := c.awaitConnect(ctx); err == nil {
		c.deny(packets.Code{Code: packets.ErrServerBusy.Code, Reason: reason})
	}
}
