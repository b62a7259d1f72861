// Package stack runs the whole pipeline on one machine: the embedded servers on a
// data folder, and the services on top of them.
package stack

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/admin/console"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/input/gateway"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/support/pause"
	"github.com/saltline/saltline/publisher"
)

const (
	readyPollInterval = 10 * time.Millisecond
	// ingestPatience is how long "ready" waits for ingest to recover. Queries that follow it then rarely miss a batch.
	ingestPatience = 5 * time.Second
	// maxIngestPause leaves the group empty for most of the time, so that 'ingest resume' can take it.
	maxIngestPause = 30 * time.Second
)

// Options says where and how to run a stack.
type Options struct {
	Dir    string
	Shards int // 0 is as many as the folder has, and at least 1
	// A port of 0 is any free one.
	KafkaPort, ClickHousePort, ClickHouseHTTPPort int

	ServersOnly bool
	Console     bool      // is served too, unless ServersOnly
	NoSync      bool      // see [embedded.BrokerOptions]
	Temporary   bool      // Dir, an absolute path, is deleted if the process is killed
	Progress    io.Writer // of the first run's download
}

// Address says where one part of a stack listens.
type Address struct{ Name, At string }

// Stack is a running pipeline.
type Stack struct {
	// Config is the settings in force, and ConfigFile points other commands at them.
	Config     config.Config
	ConfigFile string
	Addresses  []Address

	folder     *folder
	firstStart bool
	broker     *embedded.Broker
	clickHouse *embedded.ClickHouse
	publisher  atomic.Pointer[publisher.Publisher] // the gateway's, once it is open

	log   *slog.Logger
	fail  context.CancelCauseFunc
	stops []func() error // in the order of starting
}

// Run starts a stack, calls use once it is ready, and stops it when use returns.
// The context that use gets also ends if a part of the stack fails, and Run then
// returns that failure. After a restore into its folder, it does all this again.
func Run(ctx context.Context, cfg config.Config, options Options, log *slog.Logger, use func(context.Context, *Stack) error) error {
	for {
		restart, err := runOnce(ctx, cfg, options, log, use)
		if !restart || ctx.Err() != nil {
			return err
		}
		log.Info("starting again on the restored data")
		options.Shards = 0
	}
}

func runOnce(ctx context.Context, cfg config.Config, options Options, log *slog.Logger, use func(context.Context, *Stack) error) (restart bool, err error) {
	alive, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &Stack{Config: cfg, log: log, fail: fail}
	err = s.start(alive, options)
	if err == nil {
		err = use(alive, s)
	}
	if errors.Is(context.Cause(alive), errPartFailed) {
		err = nil // only an echo of what that part's stop returns
	}
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	return errors.Is(context.Cause(alive), errRestart), err
}

// The reasons for which a stack stops by itself.
var (
	errPartFailed = errors.New("a part of the stack failed")
	errRestart    = errors.New("a restore asked for a restart")
)

// start brings up each part after those it needs. They stop in reverse, so the
// gateway finishes its requests and ingest its batch while the servers still run.
func (s *Stack) start(ctx context.Context, options Options) error {
	if err := s.startServers(ctx, options); err != nil || options.ServersOnly {
		return err
	}
	// The gateway's /metrics shows ingest's too.
	registry := listen.NewRegistry()
	ingestSettled, err := s.startIngest(ctx, registry)
	if err != nil {
		return err
	}
	if err := s.startGateway(ctx, registry); err != nil {
		return err
	}
	if err := await(ctx, ingestSettled); err != nil || !options.Console {
		return err
	}
	return s.startConsole(ctx)
}

// startIngest keeps ingest running. Whatever stops it, the gateway stays open, since the broker
// keeps the readings. settled reports that there is no more reason to wait for it.
func (s *Stack) startIngest(ctx context.Context, registry *prometheus.Registry) (settled func() bool, err error) {
	log := s.log.With("service", "ingest")
	service, err := ingest.New(s.Config, registry, log)
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, service.Close)
	var failed atomic.Bool
	s.launch(ctx, func(ctx context.Context) error {
		for wait := restartPause; ; wait = min(2*wait, maxIngestPause) {
			err := service.Run(ctx)
			if ctx.Err() != nil {
				return err
			}
			failed.Store(true)
			log.Error("ingest has stopped and will try again; readings wait in the broker", "error", err, "pause", wait)
			if pause.For(ctx, wait) != nil {
				return nil
			}
		}
	})
	started := time.Now()
	return func() bool {
		// A new folder has no tables to query before ingest is ready, and nothing to recover.
		return service.Ready(ctx) == nil || failed.Load() || !s.firstStart && time.Since(started) > ingestPatience
	}, nil
}

func (s *Stack) startGateway(ctx context.Context, registry *prometheus.Registry) error {
	service, err := gateway.Open(ctx, s.Config, registry, s.log.With("service", "gateway"))
	if err != nil {
		return err
	}
	service.Publisher().Suspend(spaceOf(s.folder.dir).refusal())
	s.publisher.Store(service.Publisher())
	s.launch(ctx, service.Run)
	_, s.Config.Gateway.Listen, _ = strings.Cut(service.URL(), "://") // The console shows it, so port 0 will not do.
	s.Addresses = append(s.Addresses, Address{"gateway", service.URL()})
	if address := service.MQTTAddr(); address != "" {
		s.Addresses = append(s.Addresses, Address{"mqtt", address})
	}
	return await(ctx, func() bool { return service.Publisher().Ready() == nil || spaceOf(s.folder.dir).refusal() != nil })
}

func (s *Stack) startConsole(ctx context.Context) error {
	service, err := console.Open(ctx, s.Config, prometheus.NewRegistry(), s.log.With("service", "console"))
	if err != nil {
		return err
	}
	s.launch(ctx, service.Run)
	s.Addresses = append(s.Addresses, Address{"console", service.URL()})
	return nil
}

// launch runs a part until its turn to stop. If it fails sooner, the whole stack stops.
func (s *Stack) launch(ctx context.Context, run func(context.Context) error) {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() {
		err := run(running)
		if err != nil && running.Err() == nil {
			s.fail(errPartFailed)
		}
		done <- err
	}()
	s.stops = append(s.stops, func() error {
		stop()
		return <-done
	})
}

// await waits for a service, which logs whatever holds it up.
func await(ctx context.Context, ready func() bool) error {
	for !ready() {
		if pause.For(ctx, readyPollInterval) != nil {
			return ctx.Err()
		}
	}
	return nil
}
