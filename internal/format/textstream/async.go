package textstream

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

const (
	// readBytes is the size of one read from a file, and queueBytes how far reading may run ahead of parsing.
	readBytes  = 64 << 10
	queueBytes = 1 << 20

	// quietAfter is how long a pipe may give nothing before it counts as idle.
	quietAfter = 100 * time.Millisecond
)

// asyncReader reads on a goroutine of its own, so that decompression overlaps parsing and a read from
// a silent pipe can be given up. The goroutine ends with the text or with ctx; if it is inside
// a read of standard input at that moment, it ends when that read does.
type asyncReader struct {
	ctx    context.Context
	live   bool
	onIdle func()

	filled, drained chan struct{} // each holds one pending wake-up

	mu      sync.Mutex
	pending []byte
	err     error

	// Only the reader touches these.
	taken    []byte
	offset   int
	lastByte byte
}

func startAsyncReader(ctx context.Context, open func() (io.Reader, error)) *asyncReader {
	p := &asyncReader{ctx: ctx, filled: make(chan struct{}, 1), drained: make(chan struct{}, 1)}
	go func() {
		text, err := open()
		if err == nil {
			_, err = io.Copy(p, text)
		}
		if err == nil {
			err = io.EOF
		}
		p.mu.Lock()
		p.err = err
		p.mu.Unlock()
		wake(p.filled)
	}()
	return p
}

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Write queues text for the reader, and waits while the queue is full.
func (p *asyncReader) Write(text []byte) (int, error) {
	p.mu.Lock()
	p.pending = append(p.pending, text...)
	full := len(p.pending) >= queueBytes
	p.mu.Unlock()
	wake(p.filled)
	if full {
		select {
		case <-p.drained:
		case <-p.ctx.Done():
		}
	}
	return len(text), p.ctx.Err()
}

// ready reports whether Read would return at once.
func (p *asyncReader) ready() bool {
	if p.offset < len(p.taken) || p.ctx.Err() != nil {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken, p.pending, p.offset = p.pending, p.taken[:0], 0
	wake(p.drained)
	return len(p.taken) > 0 || p.err != nil
}

// await waits for at most patience until the reader is ready, and reports whether it is.
func (p *asyncReader) await(patience time.Duration) bool {
	timeout := time.After(patience)
	for !p.ready() {
		select {
		case <-p.filled:
		case <-p.ctx.Done():
		case <-timeout:
			return false
		}
	}
	return true
}

func (p *asyncReader) Read(into []byte) (int, error) {
	for !p.await(quietAfter) {
		if p.onIdle != nil {
			p.onIdle()
		}
	}
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	if n := copy(into, p.taken[p.offset:]); n > 0 {
		p.offset += n
		p.lastByte = into[n-1]
		return n, nil
	}
	// Ctrl-C also ends the program that writes the pipe, often in mid-row. Give the signal time
	// to arrive, so that half a number is not taken for the last row.
	if p.live && p.lastByte != '\n' && errors.Is(p.err, io.EOF) {
		select {
		case <-p.ctx.Done():
			return 0, p.ctx.Err()
		case <-time.After(quietAfter):
		}
	}
	return 0, p.err
}
