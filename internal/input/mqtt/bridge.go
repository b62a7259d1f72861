package mqtt

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	keepAlive                     = time.Minute
	firstReconnect, lastReconnect = 100 * time.Millisecond, 10 * time.Second
	// sessionLife is how long an MQTT 5 broker queues for a bridge that is away.
	sessionLife = 7 * 24 * time.Hour
)

// Bridge subscribes to a broker, in a session that the broker keeps while it is away.
type Bridge struct {
	*side
	cfg       config.Bridge
	tls       *tls.Config
	filters   []string
	maxPacket int

	received     idSet
	hasConnected bool
	subscribed   atomic.Bool
}

// NewBridge returns a bridge that has not connected yet.
func NewBridge(cfg config.MQTT, in *intake.Intake, registerer prometheus.Registerer, log *slog.Logger) (*Bridge, error) {
	b := &Bridge{side: newSide("bridge", in, registerer, log), cfg: cfg.Bridge, filters: cfg.Bridge.Topics, maxPacket: int(cfg.MaxPacket)}
	var err error
	if b.tls, err = cfg.Bridge.TLS.Client(); err != nil {
		return nil, fmt.Errorf("mqtt.bridge.tls.%w", err)
	}
	if len(b.filters) == 0 {
		b.filters = in.Mappings.Filters()
	}
	if b.cfg.ClientID == "" {
		// Gateways that do not share must not each get every message, so they get one id.
		b.cfg.ClientID = "saltline"
		if b.cfg.Share != "" {
			host, err := os.Hostname()
			if err != nil {
				return nil, fmt.Errorf("set mqtt.bridge.client_id: %w", err)
			}
			b.cfg.ClientID += "-" + host
		}
	}
	registerer.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "saltline_bridge_up", Help: "1 while the bridge is connected to the broker and subscribed.",
	}, func() float64 {
		if b.subscribed.Load() {
			return 1
		}
		return 0
	}))
	return b, nil
}

// Run takes messages until ctx ends, and connects again whenever it has to.
func (b *Bridge) Run(ctx context.Context) {
	for wait := firstReconnect; ; wait = min(2*wait, lastReconnect) {
		began := time.Now()
		err := b.connect(ctx)
		b.subscribed.Store(false)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > lastReconnect {
			wait = firstReconnect
		}
		b.log.Warn("the MQTT bridge is disconnected", "broker", b.cfg.Broker, "reason", err, "retry_in", wait)
		if pause.For(ctx, wait) != nil {
			return
		}
	}
}

func (b *Bridge) connect(ctx context.Context) error {
	conn, err := b.dial(ctx)
	if err != nil {
		return err
	}
	s := &broker{bridge: b}
	s.stream = stream{wire: newWire(conn, b.maxPacket, listen.NewBudget(math.MaxInt64)), side: b.side, peer: s, received: &b.received}
	// Refusing a packet would only make the broker send it again, ahead of all others.
	s.clip, s.version = true, 4
	if b.cfg.Version == "5" {
		s.version = 5
	}
	defer listen.HangUp(conn)
	defer s.interruptOn(ctx)()
	ping, err := b.greet(ctx, s)
	if err != nil {
		return err
	}
	s.idle = 2 * ping

	var pinger sync.WaitGroup
	defer pinger.Wait()
	pinging, stop := context.WithCancel(ctx)
	defer stop()
	pinger.Go(func() { keepPinging(pinging, s.wire, ping/2) })

	err = s.run(ctx)
	_ = s.send(s.packet(packets.Disconnect).DisconnectEncode)
	return err
}

func (b *Bridge) dial(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: handshakeTimeout}
	if b.tls != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: b.tls}).DialContext(ctx, "tcp", b.cfg.Broker)
	}
	return dialer.DialContext(ctx, "tcp", b.cfg.Broker)
}

// greet connects and asks for the subscriptions. It returns the keep-alive in force.
func (b *Bridge) greet(ctx context.Context, w *broker) (time.Duration, error) {
	connect := w.packet(packets.Connect)
	connect.Connect = packets.ConnectParams{
		ProtocolName: []byte("MQTT"), ClientIdentifier: b.cfg.ClientID, Keepalive: uint16(keepAlive / time.Second),
		Username: []byte(b.cfg.User), UsernameFlag: b.cfg.User != "",
		Password: []byte(b.cfg.Password.Reveal()), PasswordFlag: b.cfg.Password != "",
	}
	connect.Properties = packets.Properties{
		SessionExpiryInterval: uint32(sessionLife / time.Second), SessionExpiryIntervalFlag: true,
		ReceiveMaximum: uint16(b.cfg.InFlight), // The setting is checked to fit.
	}
	if err := w.send(connect.ConnectEncode); err != nil {
		return 0, err
	}
	f, err := w.await(ctx)
	if err != nil {
		return 0, fmt.Errorf("no answer to CONNECT (check mqtt.bridge.tls and mqtt.bridge.version): %w", err)
	}
	answer := w.packet(packets.Connack)
	if f.header.Type != packets.Connack {
		return 0, errUnexpected(f)
	}
	if err := answer.ConnackDecode(f.body); answer.ReasonCode != 0 {
		return 0, fmt.Errorf("the broker refused with code %#x: check mqtt.bridge.user, password, client_id and version", answer.ReasonCode)
	} else if err != nil {
		return 0, err
	}
	if !answer.SessionPresent {
		b.received = idSet{}
		if b.hasConnected {
			b.log.Warn("the broker has lost the bridge's session, and with it any queued messages", "broker", b.cfg.Broker)
		}
	}
	w.first, b.hasConnected = !b.hasConnected && !answer.SessionPresent, true
	ping := keepAlive
	if answer.Properties.ServerKeepAlive > 0 {
		ping = time.Duration(answer.Properties.ServerKeepAlive) * time.Second
	}
	return ping, w.send(b.subscription(w.wire).SubscribeEncode)
}

// subscription is sent on every connection, since the filters may have changed.
func (b *Bridge) subscription(w *wire) *packets.Packet {
	subscribe := w.packet(packets.Subscribe)
	subscribe.FixedHeader.Qos, subscribe.PacketID = 1, 1
	for _, filter := range b.filters {
		if b.cfg.Share != "" {
			filter = "$share/" + b.cfg.Share + "/" + filter
		}
		subscribe.Filters = append(subscribe.Filters, packets.Subscription{Filter: filter, Qos: byte(b.cfg.QoS)}) // It is at most 2.
	}
	return subscribe
}

func keepPinging(ctx context.Context, w *wire, every time.Duration) {
	for {
		if pause.For(ctx, every) != nil {
			return
		}
		_ = w.write([]byte{packets.Pingreq << 4, 0}) // The stream's next read meets the same failure.
	}
}
