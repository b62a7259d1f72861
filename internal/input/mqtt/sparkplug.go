package mqtt

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/internal/input/births"
)

// sparkplugPeer is what the Sparkplug messages of a stream depend on.
type sparkplugPeer struct {
	// listeningSince is the time from which no birth can have been missed.
	listeningSince time.Time
	// takesCommands is set if the peer will take a rebirth request.
	takesCommands bool
	// lastHeard is the time of its last Sparkplug message, or of its CONNECT.
	lastHeard time.Time
}

// resolveSparkplug gives each Sparkplug message in the inbox the birth to read it with, or has it held for one.
func (s *stream) resolveSparkplug(ctx context.Context) error {
	if err := s.births.Await(ctx); err != nil {
		return fault(packets.ErrServerBusy, err)
	}
	var records []*kgo.Record
	arrived := s.now
	for i := 0; i < len(s.messages); i++ {
		m := &s.messages[i]
		topic, ok := m.route.Sparkplug()
		if !ok || m.fault != nil {
			continue
		}
		arrived = arrived.Add(time.Nanosecond) // A birth and the data before it may come in one read.
		arrival := births.Message{
			Topic: topic, Payload: m.payload, Arrived: arrived, Input: s.name, Sender: m.sender,
			ListeningSince: s.sparkplug.listeningSince, CanRequest: s.sparkplug.takesCommands,
		}
		if m.isWill {
			arrival.LastHeard = s.sparkplug.lastHeard
		}
		decision, record := s.births.Decide(&arrival)
		m.route.Birth, m.skipped = decision.Birth, decision.Skip
		if record != nil {
			records = append(records, record)
		}
		if decision.RequestRebirth {
			s.requestRebirth(topic.Node)
		}
		if len(decision.AlsoDead) > 0 {
			i += s.insertDeaths(i, topic, decision.AlsoDead)
		}
	}
	s.sparkplug.lastHeard = arrived
	if err := s.births.Save(ctx, records); err != nil {
		return fault(packets.ErrServerBusy, err)
	}
	return nil
}

// insertDeaths puts a death for each device after its node's, which is message i. It returns how many.
func (s *stream) insertDeaths(i int, topic sparkplug.Topic, devices []string) int {
	var deaths []message
	sender := s.messages[i].sender
	for _, topic.Device = range devices {
		death := message{topic: topic.String(), sender: sender}
		var err error
		if death.route, err = s.input.Mappings.Topic(death.topic); err == nil && (sender == nil || sender.Covers(topic.DeviceID())) {
			deaths = append(deaths, death)
		}
	}
	s.messages = slices.Insert(s.messages, i+1, deaths...)
	return len(deaths)
}

// requestRebirth queues the command with the acknowledgements. Sparkplug sends commands at QoS 0.
func (s *stream) requestRebirth(node sparkplug.Node) {
	command := s.packet(packets.Publish)
	command.TopicName, command.Payload = sparkplug.RebirthRequest(node, s.now)
	replies := bytes.NewBuffer(s.replies)
	_ = command.PublishEncode(replies) // It fails only for a missing packet id, which QoS 0 does not have.
	s.replies = replies.Bytes()
}

// will is the death that a node left with its CONNECT.
type will struct {
	topic   string
	payload []byte
}

// sparkplugWill returns a client's will if it is a node's death. No other will is kept.
func sparkplugWill(connect *packets.Packet) *will {
	topic, ok := sparkplug.ParseTopic(connect.Connect.WillTopic)
	if !ok || topic.Kind != sparkplug.KindDeath {
		return nil
	}
	return &will{strings.Clone(connect.Connect.WillTopic), bytes.Clone(connect.Connect.WillPayload)}
}

// storeWill treats the will as the last message of a connection that has ended.
func (c *client) storeWill(ctx context.Context) {
	c.inbox = c.newInbox()
	defer c.recycle(c.inbox)
	err := c.take(&packets.Packet{TopicName: c.will.topic, Payload: c.will.payload}, frame{})
	if err == nil {
		c.messages[0].isWill = true
		err = c.settle(ctx)
	}
	if err != nil && !errors.Is(err, errSkip) {
		c.warn("cannot store the death of a Sparkplug node", "topic", c.will.topic, "reason", err)
	}
}
