// Package memo lets callers who ask the same question share one answer: while it
// is being worked out, and for a short time afterwards.
package memo

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

// entryOverhead is roughly what an entry takes besides its key and its value.
const entryOverhead = 256

var errAbandoned = errors.New("the call that was to answer this one did not return")

// Cache is safe for concurrent use. Failures are kept like answers, so that a
// server in trouble is asked no more often than a healthy one.
type Cache[V any] struct {
	lifetime time.Duration
	budget   int64
	size     func(V) int

	mu      sync.Mutex
	entries map[string]*entry[V]
	// finished lists the entries that have their answer, oldest first, and used is their size.
	finished list.List
	used     int64
}

type entry[V any] struct {
	key     string
	done    chan struct{}
	value   V
	err     error
	size    int64
	expires time.Time
}

// New returns a cache that keeps each answer for lifetime, and drops the oldest
// sooner if their sizes add up to more than budget.
func New[V any](lifetime time.Duration, budget int64, size func(V) int) *Cache[V] {
	return &Cache[V]{lifetime: lifetime, budget: budget, size: size, entries: make(map[string]*entry[V])}
}

// Get returns the answer for key, and calls load if nobody has or is getting it.
// Since others may be waiting, load is not cancelled with ctx, and must bound its own time.
func (c *Cache[V]) Get(ctx context.Context, key string, load func(context.Context) (V, error)) (V, error) {
	c.mu.Lock()
	c.evict()
	e, found := c.entries[key]
	if !found {
		e = &entry[V]{key: key, done: make(chan struct{}), err: errAbandoned}
		c.entries[key] = e
	}
	c.mu.Unlock()

	if !found {
		defer c.finish(e)
		e.value, e.err = load(context.WithoutCancel(ctx))
		return e.value, e.err
	}
	select {
	case <-e.done:
		return e.value, e.err
	case <-ctx.Done():
		var none V
		return none, ctx.Err()
	}
}

func (c *Cache[V]) finish(e *entry[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(e.done)
	e.size, e.expires = int64(entryOverhead+len(e.key)+c.size(e.value)), time.Now().Add(c.lifetime)
	if e.size > c.budget {
		delete(c.entries, e.key) // It would push out all the others and still not fit.
		return
	}
	c.finished.PushBack(e)
	c.used += e.size
	c.evict()
}

func (c *Cache[V]) evict() {
	for now := time.Now(); c.finished.Len() > 0; {
		oldest := c.finished.Front().Value.(*entry[V])
		if c.used <= c.budget && now.Before(oldest.expires) {
			return
		}
		c.finished.Remove(c.finished.Front())
		c.used -= oldest.size
		delete(c.entries, oldest.key)
	}
}

// Func returns a function that shares the answers of load for lifetime.
func Func[V any](lifetime time.Duration, load func(context.Context) (V, error)) func(context.Context) (V, error) {
	cache := New(lifetime, entryOverhead, func(V) int { return 0 })
	return func(ctx context.Context) (V, error) { return cache.Get(ctx, "", load) }
}
