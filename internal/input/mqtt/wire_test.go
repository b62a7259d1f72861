package mqtt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/prometheus/client_golang/prometheus"
	"pgregory.net/rapid"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/input/intake"
)

// script is a connection that gives its input in pieces of at most step bytes.
type script struct {
	net.Conn
	input []byte
	step  int
}

func (s *script) SetReadDeadline(time.Time) error { return nil }
func (s *script) SetDeadline(time.Time) error     { return io.EOF } // Ends a WebSocket handshake.

func (s *script) Read(into []byte) (int, error) {
	if len(s.input) == 0 {
		return 0, io.EOF
	}
	n := copy(into, s.input[:min(len(s.input), s.step)])
	s.input = s.input[n:]
	return n, nil
}

func TestPacketsSurviveAnyFragmentation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const maxPacket = 10_000
		sizes := rapid.SliceOfN(rapid.IntRange(0, 3*maxPacket), 1, 8).Draw(t, "sizes")
		conn := &script{step: rapid.IntRange(1, 3*maxPacket).Draw(t, "step")}
		for i, size := range sizes {
			conn.input = binary.AppendUvarint(append(conn.input, packets.Publish<<4), uint64(size))
			conn.input = append(conn.input, bytes.Repeat([]byte{byte(i)}, size)...)
		}
		memory := listen.NewBudget(1 << 20)
		w := newWire(conn, maxPacket, memory)
		w.clip = true
		for i, size := range sizes {
			f, err := w.await(t.Context())
			if err != nil || f.header.Remaining != size || len(f.body) < min(size, maxPacket-4) || bytes.Count(f.body, []byte{byte(i)}) != len(f.body) {
				t.Fatalf("packet %d: %d of %d bytes, error %v", i, len(f.body), f.header.Remaining, err)
			}
		}
		if w.release(); !memory.Take(memory.Total()) {
			t.Fatal("memory was not given back")
		}
	})
}

func TestSilentPeersTimeOut(t *testing.T) {
	for _, sent := range [][]byte{{}, {packets.Publish << 4, 100, 1}} {
		near, far := net.Pipe()
		go func() { _, _ = far.Write(sent) }()
		w := newWire(near, baseBuffer, listen.NewBudget(0))
		w.idle = 10 * time.Millisecond
		if _, err := w.await(t.Context()); !errors.Is(err, packets.ErrKeepAliveTimeout) {
			t.Errorf("after %v: %v", sent, err)
		}
	}
}

func TestAnIdleConnectionGivesItsBufferBack(t *testing.T) {
	near, _ := net.Pipe()
	memory := listen.NewBudget(readAhead)
	w := newWire(near, readAhead, memory)
	w.idle, w.end, w.start = 0, baseBuffer, baseBuffer
	if err := w.makeRoom(time.Now()); err != nil || len(w.buf) == baseBuffer {
		t.Fatalf("a full buffer did not grow: %v", err)
	}
	if err := w.makeRoom(w.busy.Add(shrinkAfter)); err != nil || len(w.buf) != baseBuffer || !memory.Take(readAhead) {
		t.Errorf("%d bytes are kept: %v", len(w.buf), err)
	}
}

func TestParkedSessionsAreBounded(t *testing.T) {
	all := newSessions()
	key := func(i int) (k sessionKey) {
		binary.BigEndian.PutUint32(k[:], uint32(i))
		return k
	}
	const fit = maxParkedBytes / (sessionBytes + idSetBytes)
	held := idSet{}
	held.add(1)
	for i := range fit + 1 {
		s, _ := all.attach(key(i), false, nil)
		s.deliveries.unreleased = held
		all.detach(s, time.Hour)
	}
	_, oldest := all.attach(key(0), false, nil)
	_, next := all.attach(key(1), false, nil)
	_, cleaned := all.attach(key(2), true, nil)
	if oldest || !next || cleaned {
		t.Errorf("resumed: the oldest %v, the next %v, one that asked for a clean start %v", oldest, next, cleaned)
	}
}

// FuzzPackets gives any bytes to all that reads packets. Each reply must be paid
// for by input, so that a peer cannot make more memory than it sends.
func FuzzPackets(f *testing.F) {
	f.Add([]byte("\x10\x0d\x00\x04MQTT\x05\x02\x00\x00\x00\x00\x00"), true)
	f.Add([]byte("\x34\x1a\x00\x12devices/a/readings\x00\x01\x00{}\n\x62\x02\x00\x01\xc0\x00"), true)
	f.Add([]byte("\x82\x06\x00\x01\x00\x00\x01#"), true)
	f.Add([]byte("\xa2\x05\x00\x01\x00\x01#\x90\x03\x00\x01\x01\xe0\x00"), false)
	registry := prometheus.NewRegistry()
	in, err := intake.New(config.Default(), nil, registry, slog.New(slog.DiscardHandler))
	if err != nil {
		f.Fatal(err)
	}
	shared := newEndpoint("mqtt", in, nil, registry, slog.New(slog.DiscardHandler))
	f.Fuzz(func(t *testing.T, input []byte, five bool) {
		open := func() stream {
			w := newWire(&script{input: input, step: 7}, 4096, listen.NewBudget(1<<20))
			if w.version = 4; five {
				w.version = 5
			}
			return stream{wire: w, endpoint: shared, deliveries: &deliveries{}, logMemory: w.memory, inbox: shared.newInbox()}
		}
		_, _ = (&client{stream: open()}).awaitConnect(t.Context())
		c := &client{stream: open(), grant: &access.Grant{Token: access.Token{Prefix: "a"}},
			listener: &Listener{refused: prometheus.NewCounter(prometheus.CounterOpts{Name: "refused"})}}
		b := &broker{stream: open(), subscriber: &subscriber{bridge: &Bridge{}, filters: []string{"#"}}, first: true}
		c.peer, b.peer, b.clip = c, b, true
		for _, s := range []*stream{&c.stream, &b.stream} {
			for s.gather() == nil && s.fill(t.Context()) == nil {
				s.messages = s.messages[:0]
			}
			if len(s.replies) > 2*len(input) {
				t.Errorf("%d bytes of replies to %d", len(s.replies), len(input))
			}
		}
	})
}
