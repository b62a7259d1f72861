package gateway

import (
	"testing"

	"github.com/saltline/saltline/internal/app/config"
)

func TestTheMemoryLimitCoversTheMQTTBudgets(t *testing.T) {
	cfg := config.Default()
	withListener := memoryLimit(cfg, 0)
	cfg.MQTT.Listen = "off"
	withNeither := memoryLimit(cfg, 0)
	cfg.MQTT.Bridge.Broker = "broker:1883"
	if got, want := [3]int64{withListener >> 20, withNeither >> 20, memoryLimit(cfg, 0) >> 20}, [3]int64{256, 192, 196}; got != want {
		t.Errorf("got %d MiB, want %d", got, want)
	}
}
