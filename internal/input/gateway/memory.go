package gateway

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/saltline/saltline/internal/app/config"
)

const (
	// otherMemory is for what no setting bounds: the Kafka clients, the tokens and the runtime.
	otherMemory = 32 << 20
	// connectionMemory is the stack and buffers of a connection, with room for its garbage.
	connectionMemory = 32 << 10
)

// LimitMemory keeps the garbage collector from doubling a process that has used up
// its budgets, until ctx ends. It leaves a GOMEMLIMIT as it is.
//
// The limit follows the connections, each of which has a goroutine. A fixed one would
// be either too high to matter, or so low that a large fleet kept the collector running.
func LimitMemory(ctx context.Context, cfg config.Gateway) {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return
	}
	for tick := time.Tick(time.Second); ; {
		debug.SetMemoryLimit(int64(cfg.BodyMemory+cfg.ReadingMemory) + otherMemory + connectionMemory*int64(runtime.NumGoroutine()))
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
