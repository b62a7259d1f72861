// Package listen is what the services listen with: limits on connections and buffers, which keep memory
// flat under any number of senders, an HTTP server that stops gracefully, and its metrics and probes.
package listen

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/config"
)

const (
	// maxRefusals is how many connections past the limit are told why at one
	// time. Any more are closed without a word.
	maxRefusals = 64
	// RefusalTimeout is how long such a connection has for its request.
	RefusalTimeout = 2 * time.Second
	lingerTimeout  = 500 * time.Millisecond
)

// Options describe a listener.
type Options struct {
	// Section is the section of the settings that the other fields come from.
	Section        string
	Address        string
	TLS            config.ServerTLS
	MaxConnections int
	// Refuse gives the reason, in its protocol, to a connection past the limit.
	Refuse func(conn net.Conn, reason string)
}

type listener struct {
	net.Listener
	Options
	tls      *tls.Config
	open     *Budget
	refusals errgroup.Group
	refused  prometheus.Counter
}

// Open returns a listener whose connections are limited and, if so configured, encrypted.
func Open(ctx context.Context, options Options, registerer prometheus.Registerer) (net.Listener, error) {
	encryption, err := options.TLS.Server()
	if err != nil {
		return nil, fmt.Errorf("%s.tls.%w", options.Section, err)
	}
	inner, err := TCP(ctx, options.Address, options.Section+".listen")
	if err != nil {
		return nil, err
	}
	l := &listener{Listener: inner, Options: options, tls: encryption, open: NewBudget(int64(options.MaxConnections))}
	l.refusals.SetLimit(maxRefusals)
	l.refused = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "saltline_" + options.Section + "_refused_connections_total",
		Help: "Connections refused because " + options.Section + ".max_connections were open.",
	})
	registerer.MustRegister(l.refused, l.open.Gauge("saltline_"+options.Section+"_connections",
		"Open connections, which "+options.Section+".max_connections limits."))
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Take(1) {
			return l.encrypt(&countedConn{Conn: conn, release: sync.OnceFunc(func() { l.open.Give(1) })}), nil
		}
		l.refused.Inc()
		if !l.refusals.TryGo(func() error { return l.refuse(l.encrypt(conn)) }) {
			_ = conn.Close()
		}
	}
}

func (l *listener) encrypt(conn net.Conn) net.Conn {
	if l.tls == nil {
		return conn
	}
	return tls.Server(conn, l.tls)
}

func (l *listener) refuse(conn net.Conn) error {
	defer HangUp(conn)
	err := conn.SetDeadline(time.Now().Add(RefusalTimeout))
	if err == nil {
		l.Refuse(conn, fmt.Sprintf("%d connections are open already (%s.max_connections)", l.MaxConnections, l.Section))
	}
	return err
}

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// CloseWrite keeps the half close of the TCP connection within reach of net/http and HangUp.
func (c *countedConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// HangUp closes a connection so that the peer gets what was last written to it.
// Closing with unread input would reset the connection, and could discard that.
func HangUp(conn net.Conn) {
	if closeWrite(conn) == nil && conn.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
	_ = conn.Close()
}
