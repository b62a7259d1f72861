package sinks

import (
	"sync"

	"github.com/ClickHouse/ch-go/proto"
)

// A batch's buffers are tens of megabytes. Left to the collector, they go back to the
// system and are faulted in again, which costs as much as filling them. So they are reused.

// spares holds up to its capacity of things for reuse. Unlike a [sync.Pool], it keeps them across collections.
type spares[T any] chan *T

func (s spares[T]) take() *T {
	select {
	case spare := <-s:
		return spare
	default:
		return new(T)
	}
}

func (s spares[T]) give(spare *T) {
	select {
	case s <- spare:
	default:
	}
}

// slab cuts slices from one array, which it fits to how much was asked of it the last time.
type slab[T any] struct {
	mu    sync.Mutex
	items []T
	asked int
}

// cut returns count zero items, which are the caller's until the next reset.
func (s *slab[T]) cut(count int) []T {
	s.mu.Lock()
	s.asked += count
	end := s.asked
	s.mu.Unlock()
	if end > len(s.items) {
		return make([]T, count)
	}
	items := s.items[end-count : end : end]
	clear(items)
	return items
}

func (s *slab[T]) reset() {
	if s.asked > len(s.items) || s.asked < len(s.items)/4 {
		s.items = make([]T, s.asked+s.asked/16)
	}
	s.asked = 0
}

// blockMemory holds the columns of one batch's pieces.
type blockMemory struct {
	times   slab[proto.DateTime64]
	numbers slab[float64]
	uint8s  slab[uint8]
	uint16s slab[uint16]
	uint32s slab[uint32]
}

func (m *blockMemory) reset() {
	m.times.reset()
	m.numbers.reset()
	m.uint8s.reset()
	m.uint16s.reset()
	m.uint32s.reset()
}

// takeBlockMemory waits for a batch that is being sent, so as to reuse its memory and not take more.
func (s *ClickHouse) takeBlockMemory() *blockMemory {
	s.sending.Lock()
	defer s.sending.Unlock()
	memory := s.blocks.take()
	memory.reset()
	return memory
}
