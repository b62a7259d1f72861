// Package console serves the operators' web page, what that page asks for, and
// the query API.
//
// The page is plain files with no outside assets. It polls each of its panels
// by itself, so a server that is down holds up only the panels that need it.
// Apart from the watches, nothing is asked of Kafka or ClickHouse while nobody is looking.
package console

import (
	"context"
	"embed"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/admin/watch"
	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/query"
	"github.com/saltline/saltline/internal/query/queryapi"
)

const (
	maxHeaderBytes = 16 << 10
	// readTimeout is for a request, whose body is never more than a rule.
	readTimeout = 30 * time.Second

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed page
var files embed.FS

// Console is the listener and all behind it.
type Console struct {
	cfg      config.Config
	log      *slog.Logger
	listener net.Listener
	guard    *access.Guard
	sources  *sources
	watcher  *watcher
	handler  http.Handler
	closers  []func()
}

// Open starts to listen. It succeeds while Kafka or ClickHouse is absent, which
// the page then shows. The caller must call Run.
func Open(ctx context.Context, cfg config.Config, registry *prometheus.Registry, log *slog.Logger) (*Console, error) {
	c := &Console{cfg: cfg, log: log}
	if err := c.open(ctx, registry); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *Console) open(ctx context.Context, registry *prometheus.Registry) (err error) {
	c.listener, err = listen.Open(ctx, listen.Options{
		Section: "console", Address: c.cfg.Console.Listen, TLS: c.cfg.Console.TLS,
		MaxConnections: c.cfg.Console.MaxConnections, Refuse: listen.RefuseHTTP(func(reason string) queryapi.Refusal { return queryapi.Refusal{Error: reason} }),
	}, registry)
	if err != nil {
		return err
	}
	c.closers = append(c.closers, func() { _ = c.listener.Close() })
	tokens, err := access.Follow(ctx, c.cfg, c.log)
	if err != nil {
		return err
	}
	c.closers, c.guard = append(c.closers, tokens.Close), tokens.Guard(c.listener.Addr())
	if c.sources, err = openSources(c.cfg); err != nil {
		return err
	}
	c.closers = append(c.closers, c.sources.close)
	c.watcher = newWatcher(watch.Checker{Conn: c.sources.monitor.Cluster.Conn(), Database: c.cfg.ClickHouse.Database, Budget: c.cfg.Query}, c.cfg.Watches)
	registry.MustRegister(pipelineMetrics{c.sources.status}, c.watcher)

	page, err := fs.Sub(files, "page")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	// The files are the same for everyone, and it is they that ask for a token.
	mux.Handle("GET /", http.FileServerFS(page))
	c.register(mux)
	queryapi.New(query.NewReader(c.sources.monitor.Cluster, c.cfg.Query), c.cfg.Query, c.guard, registry, c.log).Register(mux)
	// Readiness does not wait for Kafka or ClickHouse: their absence is when the page is needed most.
	listen.Probes(mux, registry, func(context.Context) error { return nil })
	c.handler = confine(mux)
	return nil
}

// confine keeps other sites from framing or embedding a response, and the page from loading or running anything foreign.
func confine(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// URL returns the page's address, such as http://127.0.0.1:8090.
func (c *Console) URL() string { return webAddress(c.listener.Addr().String(), c.cfg.Console.TLS) }

func webAddress(hostPort string, tls config.ServerTLS) string {
	if tls.CertFile != "" {
		return "https://" + hostPort
	}
	return "http://" + hostPort
}

// Run serves until ctx ends, and then closes the console.
func (c *Console) Run(ctx context.Context) error {
	defer c.close()
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() { c.watcher.run(ctx, c.cfg.Console.WatchInterval, c.log) })
	c.log.Info("serving the console and the query API", "url", c.URL(), "token_required", c.guard.Required())
	switch {
	case access.Loopback(c.listener.Addr()):
	case !c.guard.Required():
		c.log.Warn("anyone who can connect may read all data and change rules, since access.mode is open")
	case c.cfg.Console.TLS.CertFile == "":
		c.log.Warn("tokens cross the network in the clear: set console.tls.cert_file, or put a proxy with TLS in front")
	}
	return listen.Serve(ctx, c.listener, c.handler, c.log, func(server *http.Server) {
		server.MaxHeaderBytes, server.ReadTimeout = maxHeaderBytes, readTimeout
	})
}

func (c *Console) close() {
	for _, release := range slices.Backward(c.closers) {
		release()
	}
}
