package listen

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// shutdownGrace fits inside the 30 s that Kubernetes allows a pod by default.
	shutdownGrace = 20 * time.Second
)

// TCP opens a TCP address. If that fails, the error tells the user to change
// setting, which is the key or flag that the address came from.
func TCP(ctx context.Context, address, setting string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use: stop the program that listens there, or choose another address with %s", address, setting)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return listener, nil
}

// Serve answers requests on listener until ctx ends, and then lets those in
// progress finish. It returns nil after a clean stop. Any tune may change the
// server's limits.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger, tune ...func(*http.Server)) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	for _, apply := range tune {
		apply(server)
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	err := server.Shutdown(grace)
	<-served
	if err != nil {
		log.Warn("closing connections whose requests did not finish", "waited", shutdownGrace)
		return server.Close()
	}
	return nil
}
