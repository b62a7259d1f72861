package chaos

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
)

// cutter is a server's listener that can cut a connection after the server has
// carried out a request, and before the client has heard so.
type cutter struct {
	net.Listener
	armed atomic.Pointer[cut]
}

// cut picks the next request that holds some text.
type cut struct {
	text string
	// insert is for ClickHouse, which answers a query with the table's columns
	// before it gets the rows, and may report progress before it has committed them.
	insert bool
	done   chan struct{}
}

// arm returns a channel that is closed once the connection has been cut.
func (c *cutter) arm(text string, insert bool) <-chan struct{} {
	next := &cut{text, insert, make(chan struct{})}
	c.armed.Store(next)
	return next.done
}

func (c *cutter) Accept() (net.Conn, error) {
	conn, err := c.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &cutConn{Conn: conn, cutter: c}, nil
}

type cutConn struct {
	net.Conn
	cutter *cutter

	mu              sync.Mutex
	cut             *cut
	answered, muted bool
}

func (c *cutConn) Read(request []byte) (int, error) {
	n, err := c.Conn.Read(request)
	c.mu.Lock()
	defer c.mu.Unlock()
	if armed := c.cutter.armed.Load(); c.cut == nil && armed != nil && bytes.Contains(request[:n], []byte(armed.text)) && c.cutter.armed.CompareAndSwap(armed, nil) {
		c.cut, c.muted = armed, !armed.insert
	}
	c.muted = c.muted || c.answered
	return n, err
}

func (c *cutConn) Write(answer []byte) (int, error) {
	const endOfStream = 5 // The packet with which ClickHouse reports success.
	c.mu.Lock()
	cut, muted := c.cut, c.muted
	ends := muted && cut != nil && (!cut.insert || answer[len(answer)-1] == endOfStream)
	if c.answered = cut != nil; ends {
		c.cut = nil
	}
	c.mu.Unlock()
	switch {
	case !muted:
		return c.Conn.Write(answer)
	case ends:
		_ = c.Close()
		close(cut.done)
		return 0, net.ErrClosed
	}
	return len(answer), nil
}
