package mqtt

import (
	"errors"
	"fmt"

	"github.com/mochi-mqtt/server/v2/packets"
)

// broker is the bridge's peer on one connection.
type broker struct {
	stream
	subscriber *subscriber
	// first is set if the bridge has never had a session with the broker before.
	first bool
}

var errSparkplugOff = errors.New("a mapping's filter brought in a Sparkplug message: set mqtt.bridge.sparkplug to read these")

// admit drops what a broker replays because of a subscription.
//
// A retained message is old. It is stored when the bridge first meets the
// broker, and then only if it has its own time, or it would pass for new.
func (b *broker) admit(m *message, header packets.FixedHeader) error {
	cfg := &b.subscriber.bridge.cfg
	if _, isSparkplug := m.route.Sparkplug(); isSparkplug && !cfg.Sparkplug && len(cfg.Topics) == 0 {
		m.fault = errSparkplugOff
	}
	if !header.Retain {
		return nil
	}
	if !b.first {
		return errSkip
	}
	if m.fault != nil {
		return nil
	}
	for r, err := range b.converter.Reader.Read(m.route, m.payload) {
		if err != nil || r.Time.IsZero() {
			return errSkip
		}
	}
	return nil
}

func (b *broker) control(f frame) error {
	packet := b.packet(f.header.Type)
	packet.FixedHeader = f.header
	switch f.header.Type {
	case packets.Pingresp, packets.Unsuback:
		return nil
	case packets.Suback:
		if err := packet.SubackDecode(f.body); err != nil {
			return err
		}
		return b.granted(packet.ReasonCodes)
	case packets.Disconnect:
		return fmt.Errorf("the broker disconnected with code %#x; 0x8e means that another client has the same mqtt.bridge.client_id", f.body[:min(1, len(f.body))])
	}
	return errUnexpected(f)
}

// granted goes on with any filter that the broker allows, as many allow only their own tree.
func (b *broker) granted(codes []byte) error {
	var filters []string
	for i, filter := range b.subscriber.filters {
		if i < len(codes) && codes[i] < packets.ErrUnspecifiedError.Code {
			filters = append(filters, filter)
		} else {
			b.log.Warn("the broker refused a subscription", "filter", filter)
		}
	}
	if len(filters) == 0 {
		return errors.New("the broker refused every subscription: check its access rules and mqtt.bridge.topics")
	}
	b.subscriber.setSubscribed(true)
	b.log.Info("the MQTT bridge is subscribed", "broker", b.subscriber.bridge.cfg.Broker, "client_id", b.subscriber.clientID, "filters", filters)
	return nil
}
