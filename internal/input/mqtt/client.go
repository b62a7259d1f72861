package mqtt

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/internal/input/refusals"
)

// maxConnect bounds what is read from a peer that has shown no token yet.
const maxConnect = 32 << 10

// client is one device's connection to the listener.
type client struct {
	stream
	listener *Listener
	grant    *access.Grant
	// upgrade is the request that opened a WebSocket, until CONNECT is checked.
	upgrade *http.Request
	will    *will
}

var errRevoked = fault(packets.ErrNotAuthorized, errors.New("the token was revoked"))

func (c *client) serve(ctx context.Context) error {
	ctx, kick := context.WithCancelCause(ctx)
	defer kick(nil)
	connect, err := c.awaitConnect(ctx)
	defer c.interruptOn(ctx)()
	if err == nil {
		err = c.authorize(connect)
	}
	if err != nil {
		if code, ok := errors.AsType[packets.Code](err); ok && c.version != 0 {
			c.deny(code)
		}
		return err
	}
	defer c.grant.OnRevoke(func() { kick(errRevoked) })()

	accept := c.packet(packets.Connack)
	id, keep := connect.Connect.ClientIdentifier, sessionExpiry(connect)
	if id == "" {
		id = rand.Text()
		accept.Properties.AssignedClientID = id
	}
	session, resumed := c.listener.sessions.attach(keyOf(c.grant.ID, id), connect.Connect.Clean, kick)
	defer c.listener.sessions.detach(session, keep)

	c.peer, c.deliveries, c.maxPacket = c, &session.deliveries, c.listener.maxPacket
	c.will = sparkplugWill(connect)
	c.sparkplug = sparkplugPeer{listeningSince: c.listener.opened, takesCommands: session.takesCommands, lastHeard: time.Now()}
	c.idle = time.Duration(connect.Connect.Keepalive) * time.Second * 3 / 2
	accept.SessionPresent = resumed && c.version > 3
	accept.Properties.MaximumPacketSize = uint32(c.maxPacket) // The setting is at most 256 MiB.
	if err := c.send(accept.ConnackEncode); err != nil {
		return err
	}
	err = c.run(ctx)
	c.disconnect(err)
	session.takesCommands = c.sparkplug.takesCommands
	if c.will != nil {
		c.storeWill(ctx)
	}
	return err
}

func (c *client) awaitConnect(ctx context.Context) (_ *packets.Packet, err error) {
	if c.upgrade, err = c.acceptWebSocket(ctx); err != nil {
		return nil, err
	}
	defer c.interruptOn(ctx)()
	f, err := c.await(ctx)
	if err != nil {
		return nil, err
	}
	if f.header.Type != packets.Connect {
		return nil, packets.ErrProtocolViolationRequireFirstConnect
	}
	connect := c.packet(packets.Connect)
	if err := connect.ConnectDecode(f.body); err != nil {
		return nil, err
	}
	// ConnectValidate would refuse an empty will or password, which MQTT allows.
	c.version = connect.ProtocolVersion
	name := string(connect.Connect.ProtocolName)
	if known := name == "MQTT" && (c.version == 4 || c.version == 5) || name == "MQIsdp" && c.version == 3; !known {
		c.version = 4
		return nil, packets.ErrUnsupportedProtocolVersion
	}
	return connect, nil
}

func (c *client) authorize(connect *packets.Packet) (err error) {
	if connect.Properties.AuthenticationMethod != "" {
		return packets.ErrBadAuthenticationMethod
	}
	user, password := string(connect.Connect.Username), string(connect.Connect.Password)
	if request := c.upgrade; request != nil {
		// A web page can open a WebSocket to any address, so it is held to the rules for its POSTs.
		request.Method, c.upgrade = http.MethodPost, nil
		request.SetBasicAuth("", access.Credential(user, password))
		c.grant, err = c.listener.guard.AuthorizeRequest(request, access.Write)
	} else {
		c.grant, err = c.listener.guard.Authorize(access.Credential(user, password), access.Write)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, access.ErrNotLoaded):
		return fault(packets.ErrServerUnavailable, err)
	}
	c.refuse(refusals.Sender{Token: access.PresentedID(access.Credential(user, password)), From: c.conn.RemoteAddr().String()}, err)
	return fault(packets.ErrNotAuthorized, err)
}

func (c *client) refuse(sender refusals.Sender, reason error) {
	c.listener.refused.Inc()
	c.input.Refusals.Record(sender, reason)
}

// deny answers a CONNECT with a refusal.
func (c *client) deny(code packets.Code) {
	answer := c.packet(packets.Connack)
	answer.Properties.ReasonString = code.Reason
	switch {
	case c.version == 5:
		answer.ReasonCode = code.Code
	case code.Code == packets.ErrUnsupportedProtocolVersion.Code:
		answer.ReasonCode = packets.Err3UnsupportedProtocolVersion.Code
	case code.Code == packets.ErrNotAuthorized.Code:
		answer.ReasonCode = packets.Err3NotAuthorized.Code
	default:
		answer.ReasonCode = packets.Err3ServerUnavailable.Code
	}
	_ = c.send(answer.ConnackEncode)
}

func sessionExpiry(connect *packets.Packet) time.Duration {
	switch {
	case connect.ProtocolVersion == 5:
		return time.Duration(connect.Properties.SessionExpiryInterval) * time.Second
	case connect.Connect.Clean || connect.Connect.ClientIdentifier == "":
		return 0
	}
	return neverExpires
}

// admit refuses a whole message if any of it is of a device that the token does not cover.
func (c *client) admit(m *message, _ packets.FixedHeader) error {
	if m.sender = c.grant; !c.grant.Limited() || m.fault != nil {
		return nil
	}
	m.route.Device = c.grant.Device
	err := c.checkDevices(m)
	if err != nil {
		c.refuse(refusals.Sender{Token: c.grant.ID, From: m.topic}, err)
	}
	return err
}

func (c *client) checkDevices(m *message) error {
	if device := m.route.CapturedDevice(); device != "" {
		return c.grant.CheckDevice(device)
	}
	for r, err := range c.converter.Reader.Read(m.route, m.payload) {
		if err == nil && r.Device != "" && !c.grant.Covers(r.Device) {
			return c.grant.CheckDevice(r.Device)
		}
	}
	return nil
}

func (c *client) control(f frame) error {
	switch f.header.Type {
	case packets.Pingreq:
		c.replies = append(c.replies, packets.Pingresp<<4, 0)
		return nil
	case packets.Subscribe, packets.Unsubscribe:
		return c.answerFilters(f)
	case packets.Disconnect:
		if len(f.body) == 0 || f.body[0] == packets.CodeDisconnect.Code { // Any other reason leaves the will in force.
			c.will = nil
		}
		return io.EOF
	}
	return errUnexpected(f)
}

// answerFilters grants every subscription, since some senders exit if one is refused.
// All that is ever delivered is a rebirth request to a Sparkplug node, for its own messages.
func (c *client) answerFilters(f frame) (err error) {
	// mochi-mqtt reads past the end of an MQTT 5 SUBSCRIBE whose last filter has no options.
	defer func() {
		if recover() != nil {
			err = packets.ErrMalformedPacket
		}
	}()
	request, answer := c.packet(f.header.Type), c.packet(f.header.Type+1)
	decode, encode := request.UnsubscribeDecode, answer.UnsubackEncode
	if f.header.Type == packets.Subscribe {
		decode, encode = request.SubscribeDecode, answer.SubackEncode
	}
	if len(f.body) > maxConnect {
		return packets.ErrPacketTooLarge // Decoded, a filter takes many times its size.
	}
	if err := decode(f.body); err != nil {
		return err
	}
	answer.PacketID = request.PacketID
	for _, filter := range request.Filters {
		answer.ReasonCodes = append(answer.ReasonCodes, min(filter.Qos, 2)) // For an UNSUBSCRIBE that is 0, or success.
		if sparkplug.MatchesNodeCommands(filter.Filter) {
			c.sparkplug.takesCommands = f.header.Type == packets.Subscribe
		}
	}
	replies := bytes.NewBuffer(c.replies)
	err = encode(replies)
	c.replies = replies.Bytes()
	return err
}
