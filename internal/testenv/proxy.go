package testenv

import (
	"io"
	"net"
	"sync"
	"testing"
)

// Listen returns a listener on a free loopback port that is closed after the test.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Proxy passes the listener's connections on to target until the test ends, and returns the listener's address.
func Proxy(t testing.TB, listener net.Listener, target string) string {
	ctx := t.Context()
	var running sync.WaitGroup
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
		if err != nil {
			return
		}
		defer server.Close()
		ended := make(chan struct{}, 2)
		for _, pair := range [][2]net.Conn{{client, server}, {server, client}} {
			running.Go(func() {
				_, _ = io.Copy(pair[0], pair[1])
				ended <- struct{}{}
			})
		}
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { relay(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}
