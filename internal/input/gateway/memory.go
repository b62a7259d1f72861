package gateway

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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
func LimitMemory(ctx context.Context, cfg config.Config) {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for tick := time.Tick(time.Second); ; {
		// MQTT sessions and Sparkplug births are bounded too, but most gateways have few, so they count only as they grow.
		metrics.Read(live)
		budgeted, inUse := memoryLimit(cfg, 0), int64(live[0].Value.Uint64())+otherMemory
		debug.SetMemoryLimit(memoryLimit(cfg, runtime.NumGoroutine()) + max(0, inUse-budgeted))
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

func memoryLimit(cfg config.Config, connections int) int64 {
	budgets := cfg.Gateway.BodyMemory + cfg.Gateway.ReadingMemory
	if cfg.MQTT.Listening() {
		budgets += cfg.MQTT.PacketMemory
	}
	if cfg.MQTT.Bridge.Broker != "" {
		budgets += cfg.MQTT.MaxPacket // The bridge reads outside the listener's budget.
	}
	return int64(budgets) + otherMemory + connectionMemory*int64(connections)
}
