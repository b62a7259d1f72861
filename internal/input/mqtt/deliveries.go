package mqtt

import (
	"math/bits"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/saltline/saltline/internal/app/listen"
)

const (
	// A session's log holds at least minDeliveries, to show whether the sender reuses packet
	// ids. It grows while its oldest may be unacknowledged: freely up to freeDeliveries, which
	// covers the usual in-flight limits of 10 and 20, and then out of deliveryMemory up to
	// maxDeliveries, which is well above the 1,000 that the manual advises.
	minDeliveries, freeDeliveries, maxDeliveries = 8, 32, 4096
	deliveryBytes                                = 24
	// deliveryMemory is for the growth of all the listener's logs.
	deliveryMemory = 32 << 20
	// ackedAfter is how long a peer can go on sending without hearing from us: two usual
	// keep-alives. One that has sent for longer since an acknowledgement has received it.
	ackedAfter = 2 * time.Minute
)

// deliveries is what a session remembers in order to store a redelivered message once.
type deliveries struct {
	// unreleased settles QoS 2, whose packet ids stay taken until the sender releases them.
	unreleased idSet

	// log holds the last QoS 1 and 2 messages. Once full it is a ring, with its oldest at next.
	log  []delivery
	next int
	// connection counts the session's connections.
	connection uint32
}

type delivery struct {
	digest     uint64 // of topic and payload
	arrived    int64  // Unix nanoseconds
	connection uint32
	id         uint16
	// unconfirmed is set if the write to Kafka failed, so that Kafka may or may not have it.
	unconfirmed bool
}

// isRepeat reports whether a QoS 1 or 2 message is stored already. If not, it is logged as about to be.
func (d *deliveries) isRepeat(m *message, dup bool, memory *listen.Budget) bool {
	if m.qos == 2 && !d.unreleased.add(m.id) {
		return true
	}
	digest := xxhash.Sum64(m.payload) ^ bits.RotateLeft64(xxhash.Sum64String(m.topic), 1)
	// The DUP flag says that the sender has tried before, not that we heard it.
	if dup {
		switch first := d.original(m.id, digest); {
		case first == nil:
		case first.unconfirmed:
			// Kafka may then have both. With the time of the first attempt, ingest folds them.
			m.arrived, m.resent, first.id = time.Unix(0, first.arrived), true, 0
		case m.qos == 1:
			first.arrived, first.connection = m.arrived.UnixNano(), d.connection
			return true
		}
	}
	d.record(m.id, digest, m.arrived, memory)
	return false
}

// newest returns the delivery that has that many after it.
func (d *deliveries) newest(back int) *delivery {
	i := d.next - 1 - back
	if i < 0 {
		i += len(d.log)
	}
	return &d.log[i]
}

func (d *deliveries) record(id uint16, digest uint64, arrived time.Time, memory *listen.Budget) {
	entry := delivery{digest: digest, arrived: arrived.UnixNano(), connection: d.connection, id: id}
	if size := len(d.log); size == cap(d.log) {
		grow := size < minDeliveries
		if !grow && size < maxDeliveries && entry.arrived-d.log[d.next].arrived < int64(ackedAfter) {
			grow = size < freeDeliveries || memory.Take(size*deliveryBytes)
		}
		if !grow {
			d.log[d.next], d.next = entry, (d.next+1)%size
			return
		}
		grown := make([]delivery, 0, max(1, 2*size))
		d.log, d.next = append(append(grown, d.log[d.next:]...), d.log[:d.next]...), 0
	}
	d.log = append(d.log, entry)
}

// grownBytes is what the log has taken from the budget.
func (d *deliveries) grownBytes() int { return max(0, cap(d.log)-freeDeliveries) * deliveryBytes }

// original returns the delivery that a message with the DUP flag repeats, or nil if it may be a new one.
//
// A sender may reuse a packet id once it has the acknowledgement. If a broken link loses the
// first copy of that new message, the second looks just like a redelivery of the old one. So
// across connections a match counts only if the sender is not known to reuse that id quickly:
// storing a message twice is better than dropping one.
func (d *deliveries) original(id uint16, digest uint64) *delivery {
	var match *delivery
	for back := range len(d.log) {
		switch entry := d.newest(back); {
		case entry.id != id:
		case match != nil, entry.digest != digest:
			return nil
		case entry.unconfirmed, entry.connection == d.connection:
			return entry // No new message can have gone missing in between.
		case d.newest(0).arrived-entry.arrived > int64(ackedAfter):
			return nil
		default:
			match = entry
		}
	}
	return match
}

// unconfirm marks the last messages as ones that Kafka did not confirm. Their sender will repeat them.
func (d *deliveries) unconfirm(messages []message) {
	back := 0
	for i := len(messages) - 1; i >= 0; i-- {
		m := &messages[i]
		if m.qos == 0 {
			continue
		}
		d.unreleased.remove(m.id)
		if back < len(d.log) {
			entry := d.newest(back)
			entry.unconfirmed, entry.arrived = true, m.arrived.UnixNano()
		}
		back++
	}
}

// idSet is a set of packet ids.
type idSet struct {
	bits  *[idSetBytes / 8]uint64
	count int
}

const idSetBytes = 1 << 16 / 8

// add reports whether the id is new.
func (s *idSet) add(id uint16) bool {
	if s.bits == nil {
		s.bits = new([idSetBytes / 8]uint64)
	}
	if s.bits[id/64]&(1<<(id%64)) != 0 {
		return false
	}
	s.bits[id/64] |= 1 << (id % 64)
	s.count++
	return true
}

func (s *idSet) remove(id uint16) {
	if s.bits != nil && s.bits[id/64]&(1<<(id%64)) != 0 {
		s.bits[id/64] &^= 1 << (id % 64)
		s.count--
	}
}
