// Package mqtt takes readings over MQTT 3.1.1 and 5, in two ways: a [Listener]
// that devices publish to, and a [Bridge] that subscribes to a broker.
//
// Both are the receiving end of a stream of publishes, so they share one loop:
// read all that has arrived, send it to Kafka as one batch, and only then write
// all its acknowledgements at once. What arrives meanwhile is the next batch. A
// connection thus has many messages in flight, in order, on one goroutine.
//
// mochi-mqtt encodes and decodes the packets. Its broker and the Paho clients
// are not used, as each acknowledges message by message.
package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/format/mapping"
)

// stream is the receiving end of one connection.
type stream struct {
	*wire
	*endpoint
	peer       peer
	deliveries *deliveries
	logMemory  *listen.Budget // pays for the growth of deliveries
	sparkplug  sparkplugPeer
	// The inbox is there only from a read until its acknowledgements, so that an
	// idle connection holds none of its memory.
	*inbox
}

// peer is what differs between the listener's side of a stream and the bridge's.
type peer interface {
	// admit decides on a message. It returns errSkip to acknowledge and drop it.
	admit(m *message, header packets.FixedHeader) error
	// control handles any packet but PUBLISH and PUBREL.
	control(f frame) error
}

var errSkip = errors.New("nothing to store")

// run serves the stream until it fails or ctx ends, and returns the cause.
func (s *stream) run(ctx context.Context) error {
	for {
		// What came before a bad packet, or before a DISCONNECT, is stored first.
		s.inbox = s.newInbox()
		ended := s.gather()
		err := s.settle(ctx)
		s.recycle(s.inbox)
		s.inbox = nil
		if err := cmp.Or(err, ended); err != nil {
			return err
		}
		if err := s.fill(ctx); err != nil {
			return err
		}
	}
}

func (s *stream) gather() error {
	for {
		f, ok, err := s.next()
		switch {
		case !ok:
			return err
		case f.header.Type == packets.Publish:
			err = s.publish(f)
		case f.header.Type == packets.Pubrel:
			err = s.pubrel(f)
		default:
			err = s.peer.control(f)
		}
		if err != nil {
			return err
		}
	}
}

// settle stores the inbox's messages, and then writes its replies.
func (s *stream) settle(ctx context.Context) error {
	if s.hasSparkplug {
		if err := s.resolveSparkplug(ctx); err != nil {
			s.deliveries.unconfirm(s.messages)
			return err
		}
	}
	if pending, err := s.deliver(ctx, s.inbox); err != nil {
		s.deliveries.unconfirm(pending)
		return err
	}
	if len(s.replies) == 0 {
		return nil
	}
	return s.write(s.replies)
}

func (s *stream) publish(f frame) error {
	packet := packets.Packet{FixedHeader: f.header, ProtocolVersion: s.version}
	if err := packet.PublishDecode(f.body); err != nil {
		return err
	}
	if code := packet.PublishValidate(0); code.Code != packets.CodeSuccess.Code {
		return code
	}
	reason, qos := packets.CodeSuccess, f.header.Qos
	switch err := s.take(&packet, f); {
	case err == nil:
	case errors.Is(err, errSkip):
		s.dropped.Inc()
	case s.version == 5 && qos > 0:
		reason = packets.ErrNotAuthorized
	default:
		// There is no way to refuse this one message, and success would be untrue.
		return fault(packets.ErrNotAuthorized, err)
	}
	switch qos {
	case 1:
		s.reply(packets.Puback, packet.PacketID, reason.Code)
	case 2:
		s.reply(packets.Pubrec, packet.PacketID, reason.Code)
	}
	return nil
}

// take puts a message into the inbox, unless it is a repeat or is not admitted.
func (s *stream) take(packet *packets.Packet, f frame) (err error) {
	if s.now.IsZero() {
		s.now = time.Now()
	}
	m := &s.candidate
	*m = message{topic: packet.TopicName, payload: packet.Payload, arrived: s.now, id: packet.PacketID, qos: f.header.Qos}
	m.route, err = s.input.Mappings.Topic(m.topic)
	switch {
	case errors.Is(err, mapping.ErrIgnored), len(m.payload) == 0: // which is how a retained message is cleared
		return errSkip
	case err != nil:
		m.fault = errUnmapped
	case f.clipped():
		m.fault = errTooLarge(f.header.Remaining, s.maxPacket)
	}
	if err := s.peer.admit(m, f.header); err != nil {
		return err
	}
	if m.qos > 0 && s.deliveries.isRepeat(m, f.header.Dup, s.logMemory) {
		s.redelivered.Inc()
		return nil
	}
	if _, ok := m.route.Sparkplug(); ok {
		s.hasSparkplug = true
	}
	s.messages = append(s.messages, *m)
	return nil
}

var errUnmapped = errors.New("no mapping matches the topic: publish to devices/DEVICE/readings, or add a mapping")

func (s *stream) pubrel(f frame) error {
	packet := packets.Packet{FixedHeader: f.header, ProtocolVersion: s.version}
	if err := packet.PubrelDecode(f.body); err != nil {
		return err
	}
	s.deliveries.unreleased.remove(packet.PacketID)
	s.reply(packets.Pubcomp, packet.PacketID, packets.CodeSuccess.Code)
	return nil
}

// reply queues an acknowledgement. Success is the same four bytes in both versions.
func (s *stream) reply(kind byte, id uint16, reason byte) {
	if reason == packets.CodeSuccess.Code {
		s.replies = append(s.replies, kind<<4, 2, byte(id>>8), byte(id))
	} else {
		s.replies = append(s.replies, kind<<4, 3, byte(id>>8), byte(id), reason)
	}
}

func errUnexpected(f frame) error {
	return fault(packets.ErrProtocolViolation, fmt.Errorf("unexpected %s packet", packets.PacketNames[f.header.Type]))
}
