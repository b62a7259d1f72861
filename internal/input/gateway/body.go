package gateway

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
)

const (
	// A body starts in a buffer that the budget does not pay for, so that single
	// readings get through whatever the large requests do.
	firstBuffer = 4 << 10
	// A buffer grows with what has arrived, never with what a header promises, so
	// a sender that stalls holds at most this many times what it has sent.
	growth = 4
)

// bodies reads request bodies into pooled buffers, within the limits of the settings.
type bodies struct {
	cfg      config.Gateway
	memory   *listen.Budget
	buffers  [bits.UintSize]sync.Pool // of *body, by the bit length of their size
	inflates sync.Pool
}

type body struct {
	data []byte
	paid int
}

func newBodies(cfg config.Gateway, registerer prometheus.Registerer) *bodies {
	b := &bodies{cfg: cfg, memory: listen.NewBudget(int64(cfg.BodyMemory))}
	registerer.MustRegister(b.memory.Gauge("saltline_gateway_body_bytes", "Memory of the request bodies at hand, which gateway.body_memory limits."))
	return b
}

// read returns the whole body, unpacked. The caller must release it.
func (b *bodies) read(r *http.Request) (*body, error) {
	limit := int64(b.cfg.MaxBody)
	if r.ContentLength > limit {
		return nil, b.tooLarge()
	}
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity", "utf-8": // Some clients mistake the header for the character set.
		return b.readAll(r.Body, int(r.ContentLength))
	case "gzip", "x-gzip":
		inflate, ok := b.inflates.Get().(*gzip.Reader)
		if !ok {
			inflate = new(gzip.Reader)
		}
		defer b.inflates.Put(inflate)
		if err := inflate.Reset(http.MaxBytesReader(nil, r.Body, limit)); err != nil {
			return nil, b.explain(err)
		}
		return b.readAll(inflate, -1)
	default:
		return nil, failure{http.StatusUnsupportedMediaType, fmt.Errorf("Content-Encoding %.32q is not supported: use gzip or none", encoding)}
	}
}

// readAll reads from to its end, which is after length bytes if that is not negative.
func (b *bodies) readAll(from io.Reader, length int) (*body, error) {
	// One byte beyond the last shows whether the end has come.
	most := int(b.cfg.MaxBody) + 1
	if length >= 0 {
		most = length + 1
	}
	current := b.buffer(firstBuffer)
	for {
		data := current.data
		n, err := from.Read(data[len(data):min(cap(data), most)])
		current.data = data[:len(data)+n]
		switch {
		case len(current.data) == most:
			err = b.tooLarge()
		case errors.Is(err, io.EOF):
			return current, nil
		case err != nil:
			err = b.explain(err)
		case len(current.data) == cap(data):
			current, err = b.grow(current, min(growth*cap(data), most))
		}
		if err != nil {
			b.release(current)
			return nil, err
		}
	}
}

func (b *bodies) grow(old *body, size int) (*body, error) {
	cost := min(size, int(b.cfg.MaxBody))
	if !b.memory.Take(cost - old.paid) {
		return old, errors.New("too many large requests are arriving at once (gateway.body_memory)")
	}
	grown := b.buffer(size)
	grown.data, grown.paid, old.paid = append(grown.data, old.data...), cost, 0
	b.release(old)
	return grown, nil
}

// buffer returns an empty buffer of at least size bytes.
func (b *bodies) buffer(size int) *body {
	class := bits.Len(uint(size - 1)) // The size is positive.
	if pooled, ok := b.buffers[class].Get().(*body); ok && cap(pooled.data) >= size {
		return pooled
	}
	return &body{data: make([]byte, 0, max(firstBuffer, min(1<<class, int(b.cfg.MaxBody)+1)))}
}

func (b *bodies) release(done *body) {
	if done.paid > 0 {
		b.memory.Give(done.paid)
	}
	done.data, done.paid = done.data[:0], 0
	b.buffers[bits.Len(uint(cap(done.data)-1))].Put(done) // The capacity is positive.
}

func (b *bodies) tooLarge() error {
	return failure{http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %s (gateway.max_body): send fewer readings at a time", b.cfg.MaxBody)}
}

func (b *bodies) explain(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return b.tooLarge()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return failure{http.StatusRequestTimeout, fmt.Errorf("the body did not arrive within %s (gateway.body_timeout)", b.cfg.BodyTimeout)}
	}
	return failure{http.StatusBadRequest, fmt.Errorf("cannot read the body: %w", err)}
}
