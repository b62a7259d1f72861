package relay_test

import (
	"context"
	"log/slog"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/input/relay"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

// It is not parallel, so no other test's goroutines come and go meanwhile.
func TestALetterKeepsItsKeyAndAStoppedRelayLeavesNoGoroutine(t *testing.T) {
	cluster := testenv.Kafka(t)
	before := goleak.IgnoreCurrent()
	b, log := newBench(t, cluster), slog.New(slog.DiscardHandler)
	b.cfg.Relay.Key = config.RelayKeyDevice
	b.produce(kgo.KeyStringRecord("pump-7", `{"ts":"soon","rpm":1}`))
	pub, err := wiring.Publisher(t.Context(), b.cfg, nil, log)
	testenv.Must(t, err)
	running, err := relay.New(b.cfg, pub, nil, log)
	testenv.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- running.Run(ctx) }()

	b.await(1)
	want := `key="pump-7" kafka:` + b.cfg.Relay.Topics[0]
	if headers := b.received[0].Headers; !slices.ContainsFunc(headers, func(h kgo.RecordHeader) bool {
		return h.Key == reading.HeaderSource && string(h.Value) == want
	}) {
		t.Errorf("got headers %s, want the source %s", headers, want)
	}

	stop()
	testenv.Must(t, <-ended)
	testenv.Must(t, pub.Close(t.Context()))
	b.client.Close()
	// The broker runs in this process, and keeps a goroutine for each group.
	goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*group).manage"))
}
