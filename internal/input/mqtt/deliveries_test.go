package mqtt

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/saltline/saltline/internal/app/listen"
)

// sender publishes one unchanging payload, which is the hardest to tell from a redelivery.
type sender struct {
	deliveries
	now    time.Time
	memory *listen.Budget
}

func newSender() *sender {
	return &sender{now: time.Unix(1_800_000_000, 0), memory: listen.NewBudget(deliveryMemory)}
}

func (s *sender) message(id uint16) message {
	return message{topic: "t", payload: []byte("21.5"), arrived: s.now, id: id, qos: 1}
}

// stores reports whether the message is stored.
func (s *sender) stores(id uint16, dup bool) bool {
	m := s.message(id)
	return !s.isRepeat(&m, dup, s.memory)
}

// A sender counts its packet ids up through a cycle, and has gone round at least twice if
// that is short. Links break, and lose acknowledgements and the messages after them.
func TestRedeliveriesOverABadLink(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cycle := rapid.SampledFrom([]int{1, 4, 255, 65535}).Draw(t, "cycle")
		s, sent := newSender(), rapid.IntRange(0, 65535).Draw(t, "first")
		id := func(n int) uint16 { return uint16(n%cycle + 1) }
		for range 4 {
			count := rapid.IntRange(600, 3000).Draw(t, "count")
			for range count {
				if sent++; !s.stores(id(sent), false) {
					t.Fatalf("dropped the new message %d", sent)
				}
			}
			s.connection++
			unacknowledged := rapid.IntRange(0, min(cycle, count)).Draw(t, "unacknowledged")
			for n := sent - unacknowledged + 1; n <= sent; n++ {
				if s.stores(id(n), true) && cycle == 65535 {
					t.Fatalf("stored message %d twice", n)
				}
			}
			for range rapid.IntRange(0, min(cycle-unacknowledged, 100)).Draw(t, "lost") {
				if sent++; !s.stores(id(sent), true) {
					t.Fatalf("dropped message %d, whose first copy was lost", sent)
				}
			}
		}
	})
}

func TestAnOldAcknowledgementHasArrived(t *testing.T) {
	s := newSender()
	s.stores(1, false)
	s.now = s.now.Add(2 * ackedAfter)
	s.stores(2, false)
	s.connection++
	if s.now = s.now.Add(time.Hour); s.stores(2, true) || !s.stores(1, true) {
		t.Error("the last message can be redelivered, and the one long before it cannot")
	}
}

func TestAnUnconfirmedMessageComesAgainWithItsFirstTime(t *testing.T) {
	s := newSender()
	first := s.message(1)
	s.isRepeat(&first, false, s.memory)
	s.unconfirm([]message{first})
	s.connection++
	s.now = s.now.Add(time.Minute)
	if again := s.message(1); s.isRepeat(&again, true, s.memory) || !again.arrived.Equal(first.arrived) {
		t.Errorf("the second attempt has the time %s", again.arrived)
	}
	if s.connection++; s.stores(1, true) {
		t.Error("the third attempt is stored too")
	}
}

func TestDeliveryLogsKeepToTheirBudget(t *testing.T) {
	s := newSender()
	s.memory = listen.NewBudget(1000 * deliveryBytes)
	for id := range uint16(5000) {
		s.stores(id+1, false)
	}
	if s.memory.Give(s.grownBytes()); cap(s.log) != 1024 || !s.memory.Take(s.memory.Total()) {
		t.Errorf("the log has room for %d", cap(s.log))
	}
}
