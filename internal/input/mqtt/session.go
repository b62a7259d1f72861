package mqtt

import (
	"container/list"
	"context"
	"crypto/sha256"
	"math"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// idSet holds the packet ids of QoS 2 messages that are stored and not yet
// released. A message that comes again with one of them is a repeat.
type idSet struct {
	bits  *[1 << 16 / 64]uint64
	count int
}

// add reports whether the id is new.
func (s *idSet) add(id uint16) bool {
	if s.bits == nil {
		s.bits = new([1 << 16 / 64]uint64)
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

const (
	// Sessions without a connection may weigh this much together, which is
	// about 60 MB. Past it, the oldest are forgotten.
	maxParkedWeight = 250_000
	idSetWeight     = 32

	// takeoverGrace lets a connection that its device has just left be read to its
	// end, where QoS 0 messages may lie.
	takeoverGrace = 250 * time.Millisecond

	neverExpires = math.MaxUint32 * time.Second
)

// sessionKey includes the token, so that a device cannot take over another's
// session by using its client id.
type sessionKey [sha256.Size]byte

func keyOf(tokenID, clientID string) sessionKey {
	return sha256.Sum256([]byte(tokenID + "\x00" + clientID))
}

// session is what outlives a connection. There are no subscriptions, so that is
// little, but a client that is told it has no session drops its unsent messages.
type session struct {
	key      sessionKey
	received idSet

	// While it has a connection:
	kick     context.CancelCauseFunc
	detached chan struct{}
	// While it has none:
	parked  *list.Element
	expires time.Time
}

func (s *session) weight() int {
	if s.received.bits != nil {
		return idSetWeight
	}
	return 1
}

type sessions struct {
	mu     sync.Mutex
	byKey  map[sessionKey]*session
	parked list.List // of *session, oldest first
	weight int
}

// attach gives a connection its session, and reports whether that is an old one.
// It ends the connection that has it, and waits for that one's last messages to
// be settled.
func (all *sessions) attach(key sessionKey, clean bool, kick context.CancelCauseFunc) (s *session, resumed bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for s = all.byKey[key]; s != nil && s.parked == nil; s = all.byKey[key] {
		end, detached := s.kick, s.detached
		all.mu.Unlock()
		grace := time.AfterFunc(takeoverGrace, func() { end(packets.ErrSessionTakenOver) })
		<-detached
		grace.Stop()
		all.mu.Lock()
	}
	if s != nil {
		all.forget(s)
	}
	if resumed = s != nil && !clean && time.Now().Before(s.expires); !resumed {
		s = &session{key: key}
	}
	s.kick, s.detached = kick, make(chan struct{})
	all.byKey[key] = s
	return s, resumed
}

// detach keeps the session for that long.
func (all *sessions) detach(s *session, keep time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	close(s.detached)
	if keep == 0 {
		delete(all.byKey, s.key)
		return
	}
	if s.received.count == 0 {
		s.received.bits = nil
	}
	s.kick, s.detached, s.expires, s.parked = nil, nil, time.Now().Add(keep), all.parked.PushBack(s)
	for all.weight += s.weight(); all.weight > maxParkedWeight; {
		oldest, _ := all.parked.Front().Value.(*session)
		all.forget(oldest)
	}
}

func (all *sessions) forget(s *session) {
	all.parked.Remove(s.parked)
	all.weight -= s.weight()
	s.parked = nil
	delete(all.byKey, s.key)
}
