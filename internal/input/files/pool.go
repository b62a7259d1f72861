package files

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saltline/saltline/internal/format/parse"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

const (
	// maxWorkers bounds memory on a large machine. The one goroutine that cuts the file, and the
	// one that hands its records to Kafka, could not keep more of them busy.
	maxWorkers = 8
	// maxHeldRejections bounds the errors that a worker keeps until its turn.
	maxHeldRejections = 1000
)

// workerPool parses, checks and encodes the chunks of one file on several cores. Its workers take turns
// to deliver what they made, so that readings, counts and rejections keep the order of the file.
type workerPool struct {
	sender *Sender
	out    sink
	path   string
	skip   int64

	// These belong to the goroutine that reads the file.
	filling  *worker // has the chunk that takes the next fragment
	idle     chan *worker
	lastDone <-chan struct{} // closed once every chunk dispatched so far is delivered
	running  sync.WaitGroup

	// These belong to the worker whose turn it is.
	read    Totals
	stats   *Stats
	repeats *publisher.Repeats

	skipped atomic.Bool // read has passed the rows to skip
	failed  atomic.Bool // the sink takes no more
}

// sendRows delivers all that reader gives, and returns the error that ended it.
func (p *workerPool) sendRows(reader parse.Reader) error {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers) + 1 // One is being filled.
	p.idle = make(chan *worker, workers)
	for range workers {
		p.idle <- &worker{pool: p, chunk: parse.NewChunk(reader), stats: p.stats.newPart()}
	}
	nothing := make(chan struct{})
	close(nothing)
	p.filling, p.lastDone = <-p.idle, nothing
	p.skipped.Store(p.skip == 0)

	err := reader.Read(func(fragment parse.Fragment) bool {
		if p.filling.chunk.Add(fragment); p.filling.chunk.Full() {
			p.dispatch()
		}
		return !p.failed.Load()
	})
	_, p.filling.beforeQuestion = errors.AsType[parse.StopError](err)
	p.dispatch()
	p.running.Wait()
	return err
}

// dispatch starts work on the chunk being filled, and waits until a worker is free for the next.
func (p *workerPool) dispatch() {
	w := p.filling
	if w == nil || w.chunk.Empty() {
		return
	}
	done := make(chan struct{})
	w.turn, p.lastDone = p.lastDone, done
	p.running.Go(func() {
		w.work()
		close(done)
		p.idle <- w
	})
	p.filling = <-p.idle
}

// worker turns one chunk at a time into batches.
type worker struct {
	pool  *workerPool
	chunk *parse.Chunk
	turn  <-chan struct{} // closed once the chunks before this one are delivered
	// beforeQuestion marks a last chunk that ends at something the user must settle.
	beforeQuestion bool
	toSkip         int64

	// These hold what has yet to be delivered.
	batch      batch
	totals     Totals
	stats      *Stats
	rejections []rejection
}

type rejection struct {
	line   int
	reason error
}

func (w *worker) work() {
	p := w.pool
	// Only the chunks before this one can tell how many rows are left to skip. And rows that
	// take the time of sending must take it in their order.
	if w.toSkip = 0; !p.skipped.Load() || p.sender.Parse.ArrivalTime {
		<-w.turn
		w.toSkip = p.skip - p.read.Rows
	}
	w.batch = p.out.newBatch()
	w.chunk.Drain(func(row parse.Row) bool {
		if w.take(row); w.batch.Size() < batchBytes && len(w.rejections) < maxHeldRejections {
			return true
		}
		w.deliver()
		w.batch = p.out.newBatch()
		return !p.failed.Load()
	})
	w.deliver()
}

func (w *worker) take(row parse.Row) {
	t := &w.totals
	r, err := row.Reading, row.Err
	if t.Rows++; w.toSkip > 0 {
		// The rows that follow must be numbered as they were when these were sent.
		if w.toSkip--; err == nil && w.pool.sender.Parse.Rules.Check(r, time.Now()) == nil {
			w.pool.repeats.Pass(r)
		}
		return
	}
	if err == nil {
		r.Replace = r.Replace || w.pool.sender.Replace
		err = w.batch.Add(r)
	}
	switch {
	case err == nil:
		t.cover(r.Time, r.Time)
		t.Readings++
		t.Values += int64(len(r.Values))
		t.Missing += int64(r.Skipped)
		w.stats.count(r, row.Line)
	case errors.Is(err, reading.ErrNoValues):
		t.Empty++
		t.Missing += int64(r.Skipped)
	default:
		t.Rejected++
		if strings.Contains(err.Error(), "UTF-8") {
			err = fmt.Errorf("%w (--encoding names another encoding, such as windows-1252)", err)
		}
		if row.Element > 0 {
			err = fmt.Errorf("record %d: %w", row.Element, err)
		}
		w.rejections = append(w.rejections, rejection{row.Line, err})
	}
}

// deliver waits for the worker's turn, and gives up its batch.
func (w *worker) deliver() {
	<-w.turn
	p := w.pool
	if !p.failed.Load() {
		for _, r := range w.rejections {
			p.sender.OnReject(p.path, r.line, r.reason)
		}
		p.read.add(w.totals)
		p.stats.add(w.stats)
		p.skipped.Store(p.read.Rows >= p.skip)
	}
	// A question about how to read the file is best put before any of it is stored.
	if p.failed.Load() || w.beforeQuestion && !p.out.started() {
		w.batch.Discard()
	} else if !w.batch.send(p.read) {
		p.failed.Store(true)
	}
	w.totals, w.stats, w.rejections = Totals{}, p.stats.newPart(), w.rejections[:0]
}
