package embedded

import (
	"bytes"
	"context"
	"net"
)

const (
	// queuedAnswers exceeds the 5 requests that a producer has in flight, so that all of them can share a sync.
	queuedAnswers = 8
	// maxCopiedBytes fits the answer to a produce request. A larger one is not worth a copy.
	maxCopiedBytes = 16 << 10
)

// durableListener holds back each of the broker's answers until all that the broker wrote
// before it is on disk. So no record is acknowledged or fetched, and no commit seen, that a
// power cut could undo.
type durableListener struct {
	net.Listener
	disk *disk
}

func (l durableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &durableConn{Conn: conn, disk: l.disk, queue: make(chan answer, queuedAnswers)}
	c.open, c.end = context.WithCancel(l.disk.alive)
	go c.sendAnswers()
	return c, nil
}

// durableConn takes one whole answer in each Write. kfake starts on a connection's next
// request only when Write has returned, so a small answer is queued and Write returns at once.
type durableConn struct {
	net.Conn
	disk  *disk
	queue chan answer
	// open ends when the connection is closed or the disk fails.
	open context.Context
	end  context.CancelFunc
}

type answer struct {
	data []byte
	// appends is how many the broker had made when it answered.
	appends uint64
	// sent is set if data is the caller's, and closed once it is sent.
	sent chan struct{}
}

func (c *durableConn) Write(data []byte) (int, error) {
	next := answer{data: data, appends: c.disk.appended.Load()}
	if len(data) <= maxCopiedBytes {
		next.data = bytes.Clone(data)
	} else {
		next.sent = make(chan struct{})
	}
	select {
	case c.queue <- next:
	case <-c.open.Done():
		return 0, net.ErrClosed
	}
	if next.sent != nil {
		select {
		case <-next.sent:
		case <-c.open.Done():
			return 0, net.ErrClosed
		}
	}
	return len(data), nil
}

// sendAnswers runs until the connection is closed.
func (c *durableConn) sendAnswers() {
	defer c.Close()
	for {
		select {
		case <-c.open.Done():
			return
		case next := <-c.queue:
			if c.disk.awaitDurable(next.appends) != nil {
				return
			}
			if _, err := c.Conn.Write(next.data); err != nil {
				return
			}
			if next.sent != nil {
				close(next.sent)
			}
		}
	}
}

func (c *durableConn) Close() error {
	c.end()
	return c.Conn.Close()
}
