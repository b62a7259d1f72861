package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// closeTimeout is how long a peer has to answer a WebSocket's close frame.
const closeTimeout = 500 * time.Millisecond

// acceptWebSocket makes the wire speak WebSocket if the peer opens with an HTTP GET, and returns that
// request. No MQTT packet starts with a G, so one port serves both, under the same limits.
func (w *wire) acceptWebSocket(ctx context.Context) (*http.Request, error) {
	defer w.interruptOn(ctx)()
	if err := w.fill(ctx); err != nil || w.buf[0] != 'G' {
		return nil, err
	}
	if err := w.conn.SetDeadline(w.heard.Add(w.idle)); err != nil || ctx.Err() != nil {
		return nil, errors.Join(context.Cause(ctx), err)
	}
	head := io.MultiReader(bytes.NewReader(w.buf[:w.end]), io.LimitReader(w.conn, maxConnect))
	// The reader takes in all of buf at once, so that what follows the request is not left there.
	h := &handshake{conn: w.conn, in: bufio.NewReaderSize(head, baseBuffer), header: http.Header{}}
	request, err := http.ReadRequest(h.in)
	if err != nil {
		return nil, fmt.Errorf("not a WebSocket handshake: %w", err)
	}
	socket, err := websocket.Accept(h, request, &websocket.AcceptOptions{
		Subprotocols: []string{"mqtt", "mqttv3.1"},
		// A page on any site may connect with a token. The origin is checked once CONNECT has shown none.
		InsecureSkipVerify: true,
	})
	if err != nil {
		return nil, err
	}
	if err := w.conn.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	w.conn, w.end = newWebSocket(w.conn, socket), 0
	return request, nil
}

// handshake is the [http.ResponseWriter] of a connection that no HTTP server has.
type handshake struct {
	conn   net.Conn
	in     *bufio.Reader
	header http.Header
}

func (h *handshake) Header() http.Header { return h.header }

func (h *handshake) WriteHeader(status int) {
	var head bytes.Buffer
	fmt.Fprintf(&head, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = h.header.Write(&head)
	_, _ = h.Write(append(head.Bytes(), "\r\n"...)) // The next read meets the same failure.
}

func (h *handshake) Write(data []byte) (int, error) { return h.conn.Write(data) }

func (h *handshake) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.conn, bufio.NewReadWriter(h.in, bufio.NewWriterSize(h.conn, baseBuffer)), nil
}

// webSocket is the stream of bytes in a WebSocket's messages. It is read through a pipe,
// because a read that times out ends a WebSocket, and the wire lets reads time out routinely.
type webSocket struct {
	net.Conn // the pipe
	raw      net.Conn
	messages net.Conn
	pump     sync.WaitGroup
}

func newWebSocket(raw net.Conn, socket *websocket.Conn) *webSocket {
	near, far := net.Pipe()
	s := &webSocket{Conn: near, raw: raw, messages: websocket.NetConn(context.Background(), socket, websocket.MessageBinary)}
	s.pump.Go(func() {
		_, _ = io.CopyBuffer(far, s.messages, make([]byte, baseBuffer))
		_ = far.Close()
	})
	return s
}

// SetReadDeadline ignores that the pipe has ended, which the next read reports as io.EOF.
func (s *webSocket) SetReadDeadline(t time.Time) error {
	_ = s.Conn.SetReadDeadline(t)
	return nil
}

func (s *webSocket) SetWriteDeadline(t time.Time) error { return s.messages.SetWriteDeadline(t) }

func (s *webSocket) Write(data []byte) (int, error) { return s.messages.Write(data) }

func (s *webSocket) Close() error {
	defer s.pump.Wait()
	_ = s.Conn.Close()
	_ = s.raw.SetDeadline(time.Now().Add(closeTimeout))
	return s.messages.Close()
}
