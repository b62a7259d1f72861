package listen

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// Budget shares out a fixed amount, such as bytes. Nobody waits for it: holders
// that waited for more while keeping what they have could wait on each other.
type Budget struct {
	total int64
	used  atomic.Int64
}

// NewBudget returns a budget with nothing taken.
func NewBudget(total int64) *Budget { return &Budget{total: total} }

// Take takes n, or reports that there is not that much left.
func (b *Budget) Take(n int) bool {
	for {
		used := b.used.Load()
		if used+int64(n) > b.total {
			return false
		}
		if b.used.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// Overdraw takes n even if there is not that much left, for what is in use already.
func (b *Budget) Overdraw(n int) { b.used.Add(int64(n)) }

// Give returns what was taken.
func (b *Budget) Give(n int) { b.used.Add(-int64(n)) }

// Total returns the whole amount.
func (b *Budget) Total() int { return int(b.total) }

// IsUnderHalf reports whether more than half is left.
func (b *Budget) IsUnderHalf() bool { return b.used.Load() < b.total/2 }

// Gauge returns a metric of how much is taken.
func (b *Budget) Gauge(name, help string) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(b.used.Load()) })
}
