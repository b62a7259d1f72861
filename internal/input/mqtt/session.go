package mqtt

import (
	"container/list"
	"context"
	"crypto/sha256"
	"math"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/saltline/saltline/internal/app/listen"
)

const (
	// maxParkedBytes is for the sessions without a connection. Past it, the oldest are forgotten.
	maxParkedBytes = 96 << 20
	// sessionBytes is a session with its map entry and list element.
	sessionBytes = 256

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

// session is what outlives a connection. That is little, as no messages are queued
// for it, but a client that is told it has no session drops its unsent messages.
type session struct {
	key        sessionKey
	deliveries deliveries
	// takesCommands is set while it has a subscription to Sparkplug's node commands.
	takesCommands bool

	// While it has a connection:
	kick     context.CancelCauseFunc
	detached chan struct{}
	// While it has none:
	parked  *list.Element
	expires time.Time
}

func (s *session) size() int {
	size := sessionBytes + cap(s.deliveries.log)*deliveryBytes
	if s.deliveries.unreleased.bits != nil {
		size += idSetBytes
	}
	return size
}

type sessions struct {
	// logMemory pays for the delivery logs of the sessions that have a connection.
	logMemory *listen.Budget

	mu          sync.Mutex
	byKey       map[sessionKey]*session
	parked      list.List // of *session, oldest first
	parkedBytes int
}

func newSessions() *sessions {
	return &sessions{logMemory: listen.NewBudget(deliveryMemory), byKey: map[sessionKey]*session{}}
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
	s.deliveries.connection++
	all.logMemory.Overdraw(s.deliveries.grownBytes())
	all.byKey[key] = s
	return s, resumed
}

// detach keeps the session for that long.
func (all *sessions) detach(s *session, keep time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	close(s.detached)
	all.logMemory.Give(s.deliveries.grownBytes())
	if keep == 0 {
		delete(all.byKey, s.key)
		return
	}
	if s.deliveries.unreleased.count == 0 {
		s.deliveries.unreleased.bits = nil
	}
	s.kick, s.detached, s.expires, s.parked = nil, nil, time.Now().Add(keep), all.parked.PushBack(s)
	for all.parkedBytes += s.size(); all.parkedBytes > maxParkedBytes; {
		oldest, _ := all.parked.Front().Value.(*session)
		all.forget(oldest)
	}
}

func (all *sessions) forget(s *session) {
	all.parked.Remove(s.parked)
	all.parkedBytes -= s.size()
	s.parked = nil
	delete(all.byKey, s.key)
}
