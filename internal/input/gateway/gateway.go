// Package gateway is the service that devices send to: HTTP, InfluxDB's write
// API and MQTT in front of one publisher.
package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/input/births"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/internal/input/mqtt"
	"github.com/saltline/saltline/internal/input/refusals"
	"github.com/saltline/saltline/publisher"
)

const (
	maxHeaderBytes = 16 << 10
	// answerTimeout is how long a sender has to read its answer.
	answerTimeout = 30 * time.Second
)

// Gateway has its addresses bound, and serves once [Gateway.Run] is called.
type Gateway struct {
	cfg       config.Config
	log       *slog.Logger
	publisher *publisher.Publisher
	tokens    *access.Store
	refusals  *refusals.Recorder
	listener  net.Listener
	handler   http.Handler
	births    *births.Store
	devices   *mqtt.Listener // nil if it is off
	bridge    *mqtt.Bridge   // nil if it is off
}

// Open binds the addresses of the settings, which may have port 0. It succeeds
// while Kafka is absent; the gateway then refuses readings until Kafka is there.
// The caller must call either Run or Close.
func Open(ctx context.Context, cfg config.Config, registry *prometheus.Registry, log *slog.Logger) (*Gateway, error) {
	g := &Gateway{cfg: cfg, log: log}
	if err := g.open(ctx, registry); err != nil {
		return nil, errors.Join(err, g.Close(ctx))
	}
	return g, nil
}

func (g *Gateway) open(ctx context.Context, registry *prometheus.Registry) (err error) {
	cfg := g.cfg
	g.listener, err = listen.Open(ctx, listen.Options{
		Section: "gateway", Address: cfg.Gateway.Listen, TLS: cfg.Gateway.TLS,
		MaxConnections: cfg.Gateway.MaxConnections,
		Refuse:         listen.RefuseHTTP(func(reason string) problem { return newProblem(http.StatusServiceUnavailable, reason) }),
	}, registry)
	if err != nil {
		return err
	}
	if g.publisher, err = wiring.Publisher(ctx, cfg, registry, g.log); err != nil {
		return err
	}
	if g.tokens, err = access.Follow(ctx, cfg, g.log); err != nil {
		return err
	}
	in, err := intake.New(cfg, g.publisher, registry, g.log)
	if err != nil {
		return err
	}
	g.refusals = in.Refusals
	g.handler = newHandler(cfg, in, g.tokens.Guard(g.listener.Addr()), registry, g.ready)
	if g.births, err = births.Open(cfg, in, registry, g.log); err != nil {
		return err
	}
	if cfg.MQTT.Listening() {
		if g.devices, err = mqtt.Listen(ctx, cfg.MQTT, in, g.births, g.tokens, registry, g.log); err != nil {
			return err
		}
	}
	if cfg.MQTT.Bridge.Broker != "" {
		g.bridge, err = mqtt.NewBridge(cfg, in, g.births, registry, g.log)
	}
	return err
}

// ready needs the tokens only if no reading gets in without one.
func (g *Gateway) ready(context.Context) error {
	if err := g.publisher.Ready(); err != nil || !g.tokens.Guard(g.listener.Addr()).Required() {
		return err
	}
	return g.tokens.Err()
}

// URL returns the address of the HTTP listener, such as http://127.0.0.1:8080.
func (g *Gateway) URL() string {
	if g.cfg.Gateway.TLS.CertFile != "" {
		return "https://" + g.listener.Addr().String()
	}
	return "http://" + g.listener.Addr().String()
}

// MQTTAddr returns the host:port of the MQTT listener, or "" if it is off.
func (g *Gateway) MQTTAddr() string {
	if g.devices == nil {
		return ""
	}
	return g.devices.Addr().String()
}

// Publisher returns the publisher that all inputs share. Run closes it.
func (g *Gateway) Publisher() *publisher.Publisher { return g.publisher }

// Run serves until ctx ends. It then answers the requests and acknowledges the
// messages that are under way, and closes the gateway.
func (g *Gateway) Run(ctx context.Context) error {
	inputs, running := errgroup.WithContext(ctx)
	g.announce("HTTP", g.listener.Addr(), g.cfg.Gateway.TLS)
	inputs.Go(func() error {
		return listen.Serve(running, g.listener, g.handler, g.log, func(server *http.Server) {
			server.MaxHeaderBytes = maxHeaderBytes
			server.ReadTimeout = g.cfg.Gateway.BodyTimeout
			server.WriteTimeout = g.cfg.Gateway.BodyTimeout + g.cfg.Publisher.Timeout + answerTimeout
		})
	})
	inputs.Go(func() error { return g.refusals.Publish(running, g.cfg.Kafka) })
	if g.devices != nil {
		g.announce("MQTT", g.devices.Addr(), g.cfg.MQTT.TLS)
		inputs.Go(func() error { g.devices.Run(running); return nil })
	}
	if g.bridge != nil {
		inputs.Go(func() error { g.bridge.Run(running); return nil })
	}
	return errors.Join(inputs.Wait(), g.Close(context.WithoutCancel(ctx)))
}

func (g *Gateway) announce(protocol string, addr net.Addr, encryption config.ServerTLS) {
	required, encrypted := g.tokens.Guard(addr).Required(), encryption.CertFile != ""
	g.log.Info("taking readings", "protocol", protocol, "address", addr.String(), "tls", encrypted, "token_required", required)
	switch {
	case access.Loopback(addr):
	case !required:
		g.log.Warn("anyone who can connect may write as any device, since access.mode is open", "protocol", protocol)
	case !encrypted:
		g.log.Warn("tokens cross the network in the clear: set tls.cert_file, or put a proxy with TLS in front", "protocol", protocol)
	}
}

// Close releases a gateway that is not running.
func (g *Gateway) Close(ctx context.Context) error {
	if g.listener != nil {
		_ = g.listener.Close()
	}
	if g.devices != nil {
		g.devices.Close()
	}
	if g.births != nil {
		g.births.Close()
	}
	if g.tokens != nil {
		g.tokens.Close()
	}
	if g.publisher == nil {
		return nil
	}
	return g.publisher.Close(ctx)
}
