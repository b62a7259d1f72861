package ingest_test

import (
	"context"
	"log/slog"
	"testing"

	"go.uber.org/goleak"

	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/testenv"
)

// It is not parallel, so no other test's goroutines come and go meanwhile.
func TestAStoppedMemberLeavesNoGoroutine(t *testing.T) {
	s := &site{t: t, cfg: testenv.Config(t)}
	before := goleak.IgnoreCurrent()
	service, err := ingest.New(s.cfg, nil, slog.New(slog.DiscardHandler))
	s.must(err)
	s.must(service.Prepare(t.Context()))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- service.Run(ctx) }()

	s.connectKafka()
	s.send(100)
	s.drain()
	stop()
	s.must(<-ended)
	s.must(service.Close())
	s.client.Close()
	// The broker may run in this process, and keeps a goroutine for each group.
	goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*group).manage"))
}
