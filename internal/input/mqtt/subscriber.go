package mqtt

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	keepAlive = time.Minute
	// sessionLife is how long an MQTT 5 broker queues for a bridge that is away.
	sessionLife = 7 * 24 * time.Hour
	// drainedAfter is the silence after which a session's queue is taken to be empty.
	drainedAfter = 10 * time.Second
)

// subscriber is one of the bridge's sessions with the broker, through all its connections.
type subscriber struct {
	bridge   *Bridge
	clientID string
	filters  []string

	deliveries   deliveries
	hasConnected bool
	subscribed   bool
}

// newSubscriber returns a session that counts as down until it is run and has subscribed.
func (b *Bridge) newSubscriber(clientID string, filters []string) *subscriber {
	b.unsubscribed.Add(1)
	return &subscriber{bridge: b, clientID: clientID, filters: filters}
}

// run serves the session until ctx ends.
func (s *subscriber) run(ctx context.Context) {
	defer s.setSubscribed(true) // A session that is given up is no longer down.
	s.bridge.keepRunning(ctx, "the MQTT bridge is disconnected", func(ctx context.Context) error {
		defer s.setSubscribed(false)
		return s.withConnection(ctx, false, s.subscribe)
	})
}

func (s *subscriber) setSubscribed(subscribed bool) {
	switch {
	case subscribed && !s.subscribed:
		s.bridge.unsubscribed.Add(-1)
	case !subscribed && s.subscribed:
		s.bridge.unsubscribed.Add(1)
	}
	s.subscribed = subscribed
}

// withConnection connects, calls use with the broker's CONNACK, and disconnects.
// A clean connection deletes the session.
func (s *subscriber) withConnection(ctx context.Context, clean bool, use func(context.Context, *broker, *packets.Packet) error) error {
	conn, err := s.bridge.dial(ctx, "tcp", s.bridge.cfg.Broker)
	if err != nil {
		return err
	}
	b := &broker{subscriber: s}
	unlimited := listen.NewBudget(math.MaxInt64) // There are only a few connections.
	b.stream = stream{wire: newWire(conn, s.bridge.maxPacket, unlimited), endpoint: s.bridge.endpoint, peer: b, deliveries: &s.deliveries, logMemory: unlimited}
	b.sparkplug = sparkplugPeer{listeningSince: time.Now(), takesCommands: true}
	s.deliveries.connection++
	// Refusing a packet would only make the broker send it again, ahead of all others.
	b.clip, b.version = true, 4
	if s.bridge.cfg.Version == "5" {
		b.version = 5
	}
	defer b.hangUp()
	defer b.interruptOn(ctx)()
	connack, err := s.connect(ctx, b.wire, clean)
	if err != nil {
		return err
	}
	err = use(ctx, b, connack)
	_ = b.send(b.packet(packets.Disconnect).DisconnectEncode)
	return err
}

func (s *subscriber) connect(ctx context.Context, w *wire, clean bool) (connack *packets.Packet, err error) {
	cfg, connect := &s.bridge.cfg, w.packet(packets.Connect)
	connect.Connect = packets.ConnectParams{
		ProtocolName: []byte("MQTT"), ClientIdentifier: s.clientID, Keepalive: uint16(keepAlive / time.Second), Clean: clean,
		Username: []byte(cfg.User), UsernameFlag: cfg.User != "",
		Password: []byte(cfg.Password.Reveal()), PasswordFlag: cfg.Password != "",
	}
	connect.Properties = packets.Properties{
		SessionExpiryInterval: uint32(sessionLife / time.Second), SessionExpiryIntervalFlag: !clean,
		ReceiveMaximum: uint16(cfg.InFlight), // The setting is checked to fit.
	}
	if err := w.send(connect.ConnectEncode); err != nil {
		return nil, err
	}
	f, err := w.await(ctx)
	if err != nil {
		return nil, fmt.Errorf("no answer to CONNECT (check mqtt.bridge.tls and mqtt.bridge.version): %w", err)
	}
	if f.header.Type != packets.Connack {
		return nil, errUnexpected(f)
	}
	connack = w.packet(packets.Connack)
	if err = connack.ConnackDecode(f.body); connack.ReasonCode != 0 {
		err = fmt.Errorf("the broker refused client %s with code %#x: check mqtt.bridge.user, password, client_id and version", s.clientID, connack.ReasonCode)
	}
	return connack, err
}

// subscribe takes messages until the connection ends. It subscribes on every
// connection, since the filters may have changed.
func (s *subscriber) subscribe(ctx context.Context, b *broker, connack *packets.Packet) error {
	if !connack.SessionPresent {
		s.deliveries = deliveries{}
		if s.hasConnected {
			b.log.Warn("the broker has lost the bridge's session, and with it any queued messages", "broker", s.bridge.cfg.Broker, "client_id", s.clientID)
		}
	}
	b.first, s.hasConnected = !s.hasConnected && !connack.SessionPresent, true
	if err := b.send(s.withFilters(b.packet(packets.Subscribe)).SubscribeEncode); err != nil {
		return err
	}
	interval := keepAlive
	if connack.Properties.ServerKeepAlive > 0 {
		interval = time.Duration(connack.Properties.ServerKeepAlive) * time.Second
	}
	b.idle = 2 * interval

	var pinger sync.WaitGroup
	defer pinger.Wait()
	pinging, stop := context.WithCancel(ctx)
	defer stop()
	pinger.Go(func() {
		for pause.For(pinging, interval/2) == nil {
			_ = b.write([]byte{packets.Pingreq << 4, 0}) // The stream's next read meets the same failure.
		}
	})
	return b.run(ctx)
}

// retire unsubscribes the session, stores what the broker has queued for it, and deletes it.
func (s *subscriber) retire(ctx context.Context) error {
	err := s.withConnection(ctx, false, func(ctx context.Context, b *broker, connack *packets.Packet) error {
		if !connack.SessionPresent {
			return nil
		}
		if err := b.send(s.withFilters(b.packet(packets.Unsubscribe)).UnsubscribeEncode); err != nil {
			return err
		}
		b.idle = drainedAfter
		return b.run(ctx)
	})
	if err != nil && !errors.Is(err, packets.ErrKeepAliveTimeout) {
		return err
	}
	return s.withConnection(ctx, true, func(context.Context, *broker, *packets.Packet) error { return nil })
}

// withFilters completes a SUBSCRIBE or an UNSUBSCRIBE.
func (s *subscriber) withFilters(request *packets.Packet) *packets.Packet {
	request.FixedHeader.Qos, request.PacketID = 1, 1
	for _, filter := range s.filters {
		request.Filters = append(request.Filters, packets.Subscription{Filter: filter, Qos: byte(s.bridge.cfg.QoS)}) // It is at most 2.
	}
	return request
}
