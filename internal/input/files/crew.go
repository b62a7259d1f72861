package files

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/saltline/saltline/internal/format/parse"
	"github.com/saltline/saltline/reading"
)

const (
	// maxWorkers bounds memory on a large machine. The one goroutine that cuts the file, and the
	// one that hands its records to Kafka, could not keep more of them busy.
	maxWorkers = 8
	// maxHeldRejections bounds the errors that a worker keeps until its turn.
	maxHeldRejections = 1000
)

// crew parses, checks and encodes the chunks of one file on several cores. Its workers take turns
// to pass on what they made, so that readings, counts and rejections keep the order of the file.
type crew struct {
	sender *Sender
	out    sink
	path   string
	skip   int64

	// These belong to the goroutine that reads the file.
	filling  *worker // has the chunk that takes the next piece
	idle     chan *worker
	lastDone <-chan struct{} // closed once every chunk dispatched so far is passed on
	running  sync.WaitGroup

	// These belong to the worker whose turn it is.
	read   Totals
	census *Census

	skipped atomic.Bool // read has passed the rows to skip
	failed  atomic.Bool // the sink takes no more
}

// sendRows passes on all that reader gives, and returns the error that ended it.
func (c *crew) sendRows(reader parse.Reader) error {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers) + 1 // One is being filled.
	c.idle = make(chan *worker, workers)
	for range workers {
		c.idle <- &worker{crew: c, chunk: parse.NewChunk(reader), census: c.census.newPart()}
	}
	nothing := make(chan struct{})
	close(nothing)
	c.filling, c.lastDone = <-c.idle, nothing
	c.skipped.Store(c.skip == 0)

	err := reader.Read(func(piece parse.Piece) bool {
		if c.filling.chunk.Add(piece); c.filling.chunk.Full() {
			c.dispatch()
		}
		return !c.failed.Load()
	})
	_, c.filling.beforeQuestion = errors.AsType[parse.StopError](err)
	c.dispatch()
	c.running.Wait()
	return err
}

// dispatch starts work on the chunk being filled, and waits until a worker is free for the next.
func (c *crew) dispatch() {
	w := c.filling
	if w == nil || w.chunk.Empty() {
		return
	}
	done := make(chan struct{})
	w.turn, c.lastDone = c.lastDone, done
	c.running.Go(func() {
		w.work()
		close(done)
		c.idle <- w
	})
	c.filling = <-c.idle
}

// worker turns one chunk at a time into batches.
type worker struct {
	crew  *crew
	chunk *parse.Chunk
	turn  <-chan struct{} // closed once the chunks before this one are passed on
	// beforeQuestion marks a last chunk that ends at something the user must settle.
	beforeQuestion bool
	toSkip         int64

	// These hold what has yet to be passed on.
	batch      batch
	totals     Totals
	census     *Census
	rejections []rejection
}

type rejection struct {
	line   int
	reason error
}

func (w *worker) work() {
	c := w.crew
	// Only the chunks before this one can tell how many rows are left to skip. And rows that
	// take the time of sending must take it in their order.
	if w.toSkip = 0; !c.skipped.Load() || c.sender.Parse.ArrivalTime {
		<-w.turn
		w.toSkip = c.skip - c.read.Rows
	}
	w.batch = c.out.newBatch()
	w.chunk.Drain(func(row parse.Row) bool {
		if w.take(row); w.batch.Size() < batchBytes && len(w.rejections) < maxHeldRejections {
			return true
		}
		w.passOn()
		w.batch = c.out.newBatch()
		return !c.failed.Load()
	})
	w.passOn()
}

func (w *worker) take(row parse.Row) {
	t := &w.totals
	if t.Rows++; w.toSkip > 0 {
		w.toSkip--
		return
	}
	r, err := row.Reading, row.Err
	if err == nil {
		err = w.batch.Add(r)
	}
	switch {
	case err == nil:
		t.cover(r.Time, r.Time)
		t.Readings++
		t.Values += int64(len(r.Values))
		t.Missing += int64(r.Skipped)
		w.census.count(r, row.Line)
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

// passOn waits for the worker's turn, and gives up its batch.
func (w *worker) passOn() {
	<-w.turn
	c := w.crew
	if !c.failed.Load() {
		for _, r := range w.rejections {
			c.sender.OnReject(c.path, r.line, r.reason)
		}
		c.read.add(w.totals)
		c.census.add(w.census)
		c.skipped.Store(c.read.Rows >= c.skip)
	}
	// A question about how to read the file is best put before any of it is stored.
	if c.failed.Load() || w.beforeQuestion && !c.out.started() {
		w.batch.Discard()
	} else if !w.batch.send(c.read) {
		c.failed.Store(true)
	}
	w.totals, w.census, w.rejections = Totals{}, c.census.newPart(), w.rejections[:0]
}
