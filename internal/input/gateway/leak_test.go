package gateway

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/saltline/saltline/internal/testenv"
)

// It is not parallel, so no other test's goroutines come and go meanwhile.
func TestAStoppedGatewayLeavesNoGoroutine(t *testing.T) {
	cfg := settings(testenv.Kafka(t))
	before := goleak.IgnoreCurrent()
	g := startWith(t, cfg)
	g.expect(g.post(readings, one), 200)
	d, _ := dial(t, g, 4, "left-open", "")
	d.send(d.publish(qos1, 1, topicA, one))
	d.expect(0x40, 0, 1)
	g.stop()
	goleak.VerifyNone(t, before)
}
