package mqtt

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
)

const (
	// A connection starts with a small buffer. If it keeps that full, the buffer
	// grows to readAhead, which holds a thousand or two of ordinary publishes.
	baseBuffer = 2 << 10
	readAhead  = 256 << 10
	// shrinkAfter is how long a connection keeps a large buffer that it does not use.
	shrinkAfter = 2 * time.Second

	handshakeTimeout = 10 * time.Second
	// packetTimeout is the time for the rest of a packet to arrive, or for the peer to read ours.
	packetTimeout = time.Minute
	// recordWait is how long to gather TLS records or WebSocket messages, since each Read returns only one.
	recordWait = 500 * time.Microsecond

	maxLengthBytes = 4
)

// wire reads and writes the packets of one connection.
type wire struct {
	conn      net.Conn
	version   byte
	maxPacket int
	// idle is how long the peer may stay silent. Zero is for ever.
	idle time.Duration
	// clip makes a packet above maxPacket arrive cut short instead of ending the connection.
	clip bool

	memory     *listen.Budget // pays for buf beyond baseBuffer
	buf        []byte
	start, end int       // of the unread part of buf
	discard    int       // bytes of a clipped packet that have yet to arrive
	heard      time.Time // when the unread part began
	busy       time.Time // when buf last held more than baseBuffer
}

// frame is a packet whose body has not been decoded. It is valid until the next fill.
type frame struct {
	header packets.FixedHeader
	body   []byte
}

func (f frame) clipped() bool { return len(f.body) < f.header.Remaining }

func newWire(conn net.Conn, maxPacket int, memory *listen.Budget) *wire {
	return &wire{conn: conn, maxPacket: maxPacket, idle: handshakeTimeout, memory: memory, buf: make([]byte, baseBuffer)}
}

func (w *wire) release() { w.memory.Give(len(w.buf) - baseBuffer) }

// hangUp closes the connection so that the peer gets what was last written to it.
func (w *wire) hangUp() {
	if socket, ok := w.conn.(*webSocket); ok {
		_ = socket.Close() // Its closing handshake sees to that.
	} else {
		listen.HangUp(w.conn)
	}
}

// next returns the next packet if all of it has been read already.
func (w *wire) next() (f frame, ok bool, err error) {
	unread := w.buf[w.start:w.end]
	if len(unread) < 2 {
		return f, false, nil
	}
	if err := f.header.Decode(unread[0]); err != nil {
		return f, false, err
	}
	length, n := binary.Uvarint(unread[1:min(len(unread), 1+maxLengthBytes)])
	if n == 0 {
		if len(unread) > maxLengthBytes {
			err = packets.ErrMalformedVariableByteInteger
		}
		return f, false, err
	}
	f.header.Remaining = int(length) // Four bytes hold 28 bits.
	size := 1 + n + f.header.Remaining
	if size > w.maxPacket && !w.clip {
		return f, false, fault(packets.ErrPacketTooLarge, errTooLarge(size, w.maxPacket))
	}
	kept := min(size, w.maxPacket)
	if len(unread) < kept {
		return f, false, nil
	}
	f.body = unread[1+n : kept]
	skipped := min(size, len(unread))
	w.start, w.discard = w.start+skipped, size-skipped
	return f, true, nil
}

func errTooLarge(size, limit int) error {
	return fmt.Errorf("a packet of %d bytes is larger than %s (mqtt.max_packet)", size, config.Size(limit))
}

// await returns the next packet, reading as long as it takes.
func (w *wire) await(ctx context.Context) (frame, error) {
	for {
		f, ok, err := w.next()
		if ok || err != nil {
			return f, err
		}
		if err := w.fill(ctx); err != nil {
			return f, err
		}
	}
}

// interruptOn makes fill return once ctx ends.
func (w *wire) interruptOn(ctx context.Context) (stop func() bool) {
	conn := w.conn
	return context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Unix(1, 0)) })
}

// fill waits for more input.
func (w *wire) fill(ctx context.Context) error {
	now := time.Now()
	if w.start > 0 || w.heard.IsZero() {
		w.heard = now
	}
	if err := w.makeRoom(now); err != nil {
		return err
	}
	deadline, late := w.deadline()
	if len(w.buf) > baseBuffer && w.end < baseBuffer && (late == nil || w.busy.Add(shrinkAfter).Before(deadline)) {
		deadline, late = w.busy.Add(shrinkAfter), nil
	}
	n, err := w.read(ctx, deadline, w.buf[w.end:])
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return late
	}
	if n == 0 {
		return err
	}
	if w.end == 0 {
		w.heard = time.Now()
	}
	dropped := min(n, w.discard)
	w.discard -= dropped
	w.start, w.end = dropped, w.end+n
	switch w.conn.(type) {
	case *tls.Conn, *webSocket:
		w.gatherRecords()
	}
	return nil
}

// deadline returns when the peer will have taken too long, and what to say then.
func (w *wire) deadline() (time.Time, error) {
	switch {
	case w.end > 0 && (w.idle == 0 || w.idle > packetTimeout):
		return w.heard.Add(packetTimeout), errSlow
	case w.idle > 0:
		return w.heard.Add(w.idle), packets.ErrKeepAliveTimeout
	}
	return time.Time{}, nil
}

var errSlow = fault(packets.ErrKeepAliveTimeout, errors.New("a packet took more than a minute to arrive"))

func (w *wire) read(ctx context.Context, deadline time.Time, into []byte) (int, error) {
	// The deadline is set first, so that it cannot undo an interruption unseen.
	if err := w.conn.SetReadDeadline(deadline); err != nil || ctx.Err() != nil {
		return 0, errors.Join(context.Cause(ctx), err)
	}
	n, err := w.conn.Read(into)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return n, err
}

func (w *wire) gatherRecords() {
	// An error that matters comes again with the next read.
	for err := w.conn.SetReadDeadline(time.Now().Add(recordWait)); err == nil && w.end < len(w.buf); {
		var n int
		n, err = w.conn.Read(w.buf[w.end:])
		w.end += n
	}
}

// makeRoom moves the unread bytes to the front of a buffer of the right size.
// A buffer grows with what has arrived, never with what a header promises.
func (w *wire) makeRoom(now time.Time) error {
	unread, size := w.buf[w.start:w.end], len(w.buf)
	if w.end >= baseBuffer {
		w.busy = now
	}
	switch {
	case len(unread) == size:
		size = min(4*size, w.maxPacket)
		if !w.memory.Take(size - len(w.buf)) {
			return fault(packets.ErrServerBusy, errors.New("too many large packets are arriving at once (mqtt.packet_memory)"))
		}
	case w.end == size && size < readAhead && w.memory.IsUnderHalf() && w.memory.Take(min(4*size, readAhead)-size):
		size = min(4*size, readAhead)
	case size > baseBuffer && now.Sub(w.busy) >= shrinkAfter:
		w.release()
		size = baseBuffer
	}
	if size != len(w.buf) {
		w.buf = make([]byte, size)
	}
	w.start, w.end = 0, copy(w.buf, unread)
	return nil
}

func (w *wire) write(data []byte) error {
	if err := w.conn.SetWriteDeadline(time.Now().Add(packetTimeout)); err != nil {
		return err
	}
	_, err := w.conn.Write(data)
	return err
}

// packet returns an empty packet of this connection's version.
func (w *wire) packet(kind byte) *packets.Packet {
	return &packets.Packet{FixedHeader: packets.FixedHeader{Type: kind}, ProtocolVersion: w.version}
}

// send writes what one of a packet's Encode methods gives.
func (w *wire) send(encode func(*bytes.Buffer) error) error {
	var out bytes.Buffer
	if err := encode(&out); err != nil {
		return err
	}
	return w.write(out.Bytes())
}

// disconnect tells the peer why the connection ends, where the protocol has a way to.
func (w *wire) disconnect(cause error) {
	if code, ok := errors.AsType[packets.Code](cause); ok && w.version == 5 {
		goodbye := w.packet(packets.Disconnect)
		goodbye.ReasonCode, goodbye.Properties.ReasonString = code.Code, code.Reason
		_ = w.send(goodbye.DisconnectEncode)
	}
}

// fault gives an error the reason code that MQTT 5 has for it.
func fault(code packets.Code, err error) packets.Code {
	return packets.Code{Code: code.Code, Reason: err.Error()}
}

// isNormalClose reports whether a connection ended in a way that is not worth a warning.
func isNormalClose(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, packets.ErrServerShuttingDown)
}
