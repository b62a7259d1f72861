package ingest

import (
	"runtime/debug"

	"github.com/saltline/saltline/internal/app/config"
)

// heapPercent is the share of the budget at which the collector works hard to hold the heap. A batch
// takes 25 and the fetches a few more, which leaves room to allocate in. The rest of the budget is for the
// program itself, and for fetches that decompress to far more than most do.
const heapPercent = 42

// LimitMemory has the collector of a process that builds batches run as seldom as a soft limit allows.
func LimitMemory(cfg config.Ingest) {
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), int64(cfg.Memory)*heapPercent/100))
}
