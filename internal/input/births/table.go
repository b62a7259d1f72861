package births

import (
	"strings"
	"time"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/reading"
)

const (
	// rebirthWait is how long a node has to answer a rebirth request. After that
	// it is asked again, and a birth that may be out of date is used after all.
	rebirthWait = 10 * time.Second
	// holdLimit is how long a message waits for a birth before it becomes a dead letter.
	holdLimit = 5 * time.Minute
	// entryBytes is the memory of a node, a birth or a held message beside its contents.
	entryBytes = 512
)

// Message is a Sparkplug message that has arrived.
type Message struct {
	Topic   sparkplug.Topic
	Payload []byte
	Arrived time.Time
	// Input is the name of the listener or bridge in the metrics.
	Input string
	// Sender is nil for the bridge.
	Sender *access.Grant

	// ListeningSince is the time from which the input cannot have missed a birth.
	ListeningSince time.Time
	// CanRequest says that the input can pass on a rebirth request.
	CanRequest bool
	// LastHeard is set for a will, to the time of its connection's last message.
	LastHeard time.Time
}

// Decision is what an input is to do with a message.
type Decision struct {
	// Birth is the one to read the message with, unless Skip is set.
	Birth *sparkplug.Birth
	// Skip means that the message is held for its birth, or is the death of an earlier session.
	Skip bool
	// RequestRebirth means that the node is to be asked for its births.
	RequestRebirth bool
	// AlsoDead are the devices that go offline with their node.
	AlsoDead []string
}

// table is what a gateway knows of the nodes. It does no I/O and reads no clock.
type table struct {
	rules *reading.Rules
	// The births may take limit bytes, and the held messages as much again.
	limit                 int
	birthBytes, heldBytes int
	nodes                 map[sparkplug.Node]*node
	held                  map[string]*held // by the key of its record
	// interrupted is when Kafka last failed or the topic was loaded. Other gateways may have been held up until then too.
	interrupted time.Time
}

type node struct {
	births map[string]*birth // by device, with the node's own under ""
	// changed is the node's last birth or death, after which its devices must be born again.
	changed   time.Time
	requested time.Time
	size      int
}

type birth struct {
	*sparkplug.Birth
	arrived time.Time
	// trusted is when the birth was last taken to be the current one.
	trusted time.Time
	online  bool
	origin
}

// origin says where a record is in the topic, and whether this gateway wrote it.
type origin struct {
	offset int64
	mine   bool
}

// held is a data message that waits for a birth.
type held struct {
	Message
	origin
	// lacking is the last birth that did not explain it.
	lacking *sparkplug.Birth
}

func newTable(rules *reading.Rules, limit int) table {
	return table{rules: rules, limit: limit, nodes: map[sparkplug.Node]*node{}, held: map[string]*held{}}
}

func (t *table) birthOf(topic sparkplug.Topic) *birth {
	if n := t.nodes[topic.Node]; n != nil {
		return n.births[topic.Device]
	}
	return nil
}

// node returns a node's entry, which it makes if need be.
func (t *table) node(id sparkplug.Node) *node {
	n := t.nodes[id]
	if n == nil {
		n = &node{births: map[string]*birth{}}
		t.nodes[sparkplug.Node{Group: strings.Clone(id.Group), ID: strings.Clone(id.ID)}] = n
		t.grow(n, entryBytes+len(id.Group)+len(id.ID))
	}
	return n
}

// grow accounts for a change in a node's size. Past the limit it forgets other
// nodes at random, which costs each of them only a rebirth request.
func (t *table) grow(n *node, bytes int) {
	n.size, t.birthBytes = n.size+bytes, t.birthBytes+bytes
	for id, other := range t.nodes {
		if t.birthBytes <= t.limit {
			return
		}
		if other != n {
			t.birthBytes -= other.size
			delete(t.nodes, id)
		}
	}
}

// setBirth replaces a birth. A nil one, of a message that could not be read, only removes the old.
func (t *table) setBirth(topic sparkplug.Topic, definitions *sparkplug.Birth, arrived time.Time) {
	n, overhead := t.node(topic.Node), entryBytes+len(topic.Device)
	if old := n.births[topic.Device]; old != nil {
		delete(n.births, topic.Device)
		t.grow(n, -overhead-old.Size())
	}
	if topic.Device == "" {
		n.changed = arrived
	}
	if definitions != nil && n.size+overhead+definitions.Size() <= t.limit {
		n.births[strings.Clone(topic.Device)] = &birth{Birth: definitions, arrived: arrived, trusted: arrived, online: true}
		t.grow(n, overhead+definitions.Size())
	}
}

// lookup returns the last birth of a message's device, and whether a newer one may have been missed.
func (t *table) lookup(m *Message) (last *sparkplug.Birth, doubtful bool) {
	n := t.nodes[m.Topic.Node]
	if n == nil || n.births[m.Topic.Device] == nil {
		return nil, false
	}
	b := n.births[m.Topic.Device]
	return b.Birth, b.trusted.Before(n.changed) || b.trusted.Before(m.ListeningSince)
}

// lacksBirth decides on a data message that no trusted birth explains.
func (t *table) lacksBirth(m *Message, maxPayload int) (d Decision) {
	if n := t.node(m.Topic.Node); m.CanRequest && m.Arrived.Sub(n.requested) >= rebirthWait {
		d.RequestRebirth, n.requested = true, m.Arrived
	}
	d.Birth, _ = t.lookup(m)
	d.Skip = len(m.Payload) <= maxPayload && t.heldBytes+len(m.Payload) <= t.limit
	return d
}

// death decides on a death. A will can fire long after its node has connected again.
func (t *table) death(m *Message) (d Decision) {
	n := t.node(m.Topic.Node)
	own := n.births[m.Topic.Device]
	if m.Topic.Device != "" {
		if own != nil {
			own.online, own.trusted = false, time.Time{}
		}
		return d
	}
	if own != nil && (own.Outlives(m.Payload) || !m.LastHeard.IsZero() && own.arrived.After(m.LastHeard)) {
		return Decision{Skip: true}
	}
	n.changed, n.requested = m.Arrived, time.Time{}
	for device, b := range n.births {
		if device != "" && b.online {
			d.AlsoDead = append(d.AlsoDead, device)
		}
		b.online, b.trusted = false, time.Time{}
	}
	return d
}

// setHeld adds a held message, or with nil removes it.
func (t *table) setHeld(key string, h *held) {
	if old := t.held[key]; old != nil {
		t.heldBytes -= entryBytes + len(old.Payload)
		delete(t.held, key)
	}
	if h != nil {
		t.heldBytes += entryBytes + len(h.Payload)
		t.held[key] = h
	}
}

// due reports whether a held message is to be stored now, and with which birth. That falls to
// the gateway that wrote the later of the two. Others wait for takeoverDelay, in case it has stopped.
func (t *table) due(h *held, now time.Time, takeoverDelay time.Duration) (with *sparkplug.Birth, due bool) {
	b, later := t.birthOf(h.Topic), h.origin
	if b != nil && b.offset > h.offset {
		later = b.origin
	}
	if !later.mine {
		if now.Sub(t.interrupted) < takeoverDelay {
			return nil, false
		}
		now = now.Add(-takeoverDelay)
	}
	expired := now.Sub(h.Arrived) >= holdLimit
	if b == nil {
		return nil, expired
	}
	ready := b.arrived
	if ready.Before(h.Arrived) {
		ready = h.Arrived.Add(rebirthWait)
	}
	if expired || h.lacking == b.Birth || now.Before(ready) {
		return b.Birth, expired
	}
	if !b.Explains(h.Payload, t.rules) {
		h.lacking = b.Birth
		return nil, false
	}
	if b.trusted.Before(ready) {
		b.trusted = ready
	}
	return b.Birth, true
}
