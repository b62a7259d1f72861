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
func LimitMemory(ctx context.Context, cfg config.Config) {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return
	}
	for tick := time.Tick(time.Second); ; {
		debug.SetMemoryLimit(memoryLimit(cfg, runtime.NumGoroutine()))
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
		budgets += cfg.MQTT.MaxPacket // The bridge has one connection, outside the listener's budget.
	}
	return int64(budgets) + otherMemory + connectionMemory*int64(connections)
}
