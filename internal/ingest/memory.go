package ingest

import (
	"runtime/debug"

	"github.com/saltline/saltline/internal/app/config"
)

// LimitMemory has the collector of a process that builds batches run as seldom as a soft limit allows.
// The rest of the budget is for the program itself, and for fetches that decompress to far more than most do.
func LimitMemory(cfg config.Ingest) {
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), int64(cfg.Memory)*42/100))
}
