package embedded

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/saltline/saltline/internal/app/listen"
)

// Free ports come from below the range that the system gives to outgoing
// connections, one of which could take the port before its server does.
const (
	firstFreePort = 10000
	lastFreePort  = 32000
	portAttempts  = 100
)

// A port stays free until its server has started, so one drawn at random could be
// given out twice. Each process counts on from a place of its own instead.
var (
	portsStart = rand.Int64N(lastFreePort - firstFreePort)
	portsTried atomic.Int64
)

// Loopback returns the host:port of a port on this machine.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// FreePort returns a loopback port that nothing listens on, for a server that
// must be told its port in advance.
func FreePort(ctx context.Context) (int, error) {
	var err error
	for range portAttempts {
		port := firstFreePort + int((portsStart+portsTried.Add(1))%(lastFreePort-firstFreePort))
		if err = checkPort(ctx, port, "another attempt"); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// choosePort returns port if it is free, or any free port if it is 0.
func choosePort(ctx context.Context, port int, flag string) (int, error) {
	if port == 0 {
		return FreePort(ctx)
	}
	return port, checkPort(ctx, port, flag)
}

func checkPort(ctx context.Context, port int, flag string) error {
	listener, err := listen.TCP(ctx, Loopback(port), flag)
	if err != nil {
		return err
	}
	return listener.Close()
}
