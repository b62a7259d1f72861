package consumers

import (
	"context"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// Archive is a [Sink] that can be compared with Kafka and mended, which
// [Verify] and [Resume] need and a [Member] does not.
type Archive interface {
	Sink
	// Ledger yields, in order, the batches after the given one. It ends after an error.
	Ledger(ctx context.Context, topic Topic, after BatchID) iter.Seq2[Entry, error]
	// Note puts an entry in every copy of the ledger, in place of any other for its batch.
	Note(ctx context.Context, entry Entry) error
	// Horizons returns, for each partition, a batch up to which a restore from backups seems to have lost nothing.
	Horizons(ctx context.Context, topic Topic) (map[int32]BatchID, error)
	// Align brings up to date whatever a restore has set back besides rows, after which
	// Horizons may no longer show the damage. It warns of what is left to the operator.
	Align(ctx context.Context, topic Topic, warn func(string)) error
	// Unlisted returns, in order, the batches after the given one that have rows but are in no ledger.
	Unlisted(ctx context.Context, after BatchID) ([]BatchID, error)
	// Delete removes the rows of batches.
	Delete(ctx context.Context, batches []BatchID) error
	// Inspect takes stock of what is stored of batches.
	Inspect(ctx context.Context, batches []BatchID) (Inspection, error)
}

// Inspection is what an [Archive] held of some batches. It is safe for concurrent use.
type Inspection interface {
	// Compare starts to build one of them again.
	Compare(entry Entry) (Comparison, error)
}

// Comparison must be ended by End or Discard.
type Comparison interface {
	Collector
	End(ctx context.Context) (Difference, error)
}

// Tally sums up the rows and dead letters of a batch, in any order.
type Tally struct {
	Rows, DeadLetters int64
	Checksum          uint64
}

// Difference is how a stored batch compares with its records.
type Difference struct {
	Want, Have Tally
	// Restore writes the parts of the batch that are wholly absent, and returns
	// how many rows and dead letters they hold. Its asOf is as for a [Batch].
	Restore func(ctx context.Context, asOf time.Time) (int, error)
}

const (
	// inspectedAtOnce shares the cost of one scan of the stored rows among many batches.
	inspectedAtOnce = 500
	// comparedAtOnce overlaps the round trips of small batches, and bounds the memory of large ones.
	comparedAtOnce = 2
)

// comparer compares the batches that it is given with Kafka, many at a time.
type comparer struct {
	source  Source
	client  *kgo.Client
	archive Archive
	// each is called in the ledger's order, since what a batch lacks depends on those before it. gone counts the batch's offsets that retention has removed.
	each func(ctx context.Context, entry Entry, difference Difference, gone int64) error

	queue []Entry
}

func (c *comparer) add(ctx context.Context, entry Entry) error {
	if c.queue = append(c.queue, entry); len(c.queue) < inspectedAtOnce {
		return nil
	}
	return c.flush(ctx)
}

func (c *comparer) flush(ctx context.Context) error {
	entries := c.queue
	if c.queue = nil; len(entries) == 0 {
		return nil
	}
	ids := make([]BatchID, len(entries))
	for i, entry := range entries {
		ids[i] = entry.Batch
	}
	inspection, err := c.archive.Inspect(ctx, ids)
	if err != nil {
		return err
	}
	comparing, ctx := errgroup.WithContext(ctx)
	comparing.SetLimit(comparedAtOnce)
	lastDone := make(chan struct{})
	close(lastDone)
	for _, entry := range entries {
		turn, done := lastDone, make(chan struct{})
		lastDone = done
		comparing.Go(func() error {
			err := c.compare(ctx, inspection, entry, turn)
			if err == nil {
				close(done)
			}
			return err
		})
	}
	return comparing.Wait()
}

// compare reads a batch's records at once, and goes on when turn is closed.
func (c *comparer) compare(ctx context.Context, inspection Inspection, entry Entry, turn <-chan struct{}) error {
	comparison, err := inspection.Compare(entry)
	if err != nil {
		return err
	}
	gone, err := c.source.collect(ctx, c.client, entry.Intent, comparison)
	if err != nil {
		return err
	}
	select {
	case <-turn:
	case <-ctx.Done():
		comparison.Discard()
		return ctx.Err()
	}
	difference, err := comparison.End(ctx)
	if err != nil {
		return err
	}
	return c.each(ctx, entry, difference, gone)
}
