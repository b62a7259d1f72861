package publisher

import "sync/atomic"

// buffer accounts for the memory of the batches that wait for Kafka.
type buffer struct {
	limit int64
	used  atomic.Int64
}

// reserve admits a whole batch or none of it. An empty buffer takes a batch of
// any size, so that none is refused forever.
//
// A batch that carries one of the heaviest devices may use only half of the
// buffer. Under overload those are refused, and the rest is there for the others.
func (b *buffer) reserve(bytes int64, heavy bool) bool {
	limit := b.limit
	if heavy {
		limit /= 2
	}
	for {
		used := b.used.Load()
		if used > 0 && used+bytes > limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+bytes) {
			return true
		}
	}
}

func (b *buffer) release(bytes int64) { b.used.Add(-bytes) }
