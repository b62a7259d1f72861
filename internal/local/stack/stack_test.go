package stack

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"testing"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

func TestAFailingPartStopsTheRest(t *testing.T) {
	t.Parallel()
	broken, options := errors.New("broken"), Options{Dir: t.TempDir(), ServersOnly: true, Progress: io.Discard}
	err := Run(t.Context(), config.Default(), options, slog.New(slog.DiscardHandler), func(ctx context.Context, s *Stack) error {
		s.launch(ctx, func(context.Context) error { return broken })
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, broken) || errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	reopened, err := openFolder(options.Dir, 0)
	testenv.Must(t, err)
	testenv.Must(t, reopened.close())
}

func TestADeadClickHouseIsRestarted(t *testing.T) {
	t.Parallel()
	cluster := testenv.PrivateClickHouse(t, 1)
	conn := testenv.ClickHouseConn(t, cluster.Config())
	ctx, stop := context.WithCancel(t.Context())
	supervised := make(chan error)
	go func() { supervised <- (&Stack{log: slog.New(slog.DiscardHandler)}).supervise(ctx, cluster.Servers[0]) }()
	cluster.Servers[0].Kill()
	testenv.Eventually(t, func() error { return conn.Ping(t.Context()) })
	stop()
	testenv.Must(t, <-supervised)
}
