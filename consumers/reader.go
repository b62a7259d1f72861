package consumers

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// How long a batch stays open, counted from the last one. Each batch costs the
// sink two inserts and a part to merge, so even a flow waits for most of a second.
const (
	trickleWait = time.Second
	flowWait    = 750 * time.Millisecond
	flowRecords = 20_000
	// A torrent spreads that cost over enough records sooner, and its batches take longer to write.
	torrentWait    = 450 * time.Millisecond
	torrentRecords = 40_000
	// With more than backlogRecords still to fetch, a batch waits to fill up.
	backlogWait    = 3 * time.Second
	backlogRecords = 50_000
)

const (
	// checkInterval is how often the epoch and the topic's id are read.
	checkInterval = time.Second
	// pollWait is how late a batch that is due can be noticed.
	pollWait = 20 * time.Millisecond
	// confirmWait is how long a stored batch waits for the next one's commit to confirm it.
	confirmWait = 250 * time.Millisecond
	// chunkBytes is how much is added between looks at whether the batch is full.
	chunkBytes = 256 << 10
)

// due decides whether a batch that is not full should be stored now. A session's
// first batch waits for all that was there, whichever partition answers first, and no longer.
func due(sinceLast time.Duration, records int, lag int64, isFirst bool) bool {
	switch {
	case isFirst && lag == 0:
		return true
	case isFirst || lag > backlogRecords:
		return sinceLast >= backlogWait
	case records >= torrentRecords:
		return sinceLast >= torrentWait
	case records >= flowRecords:
		return sinceLast >= flowWait
	default:
		return sinceLast >= trickleWait
	}
}

// reader is the half of a session that fetches and builds the next batch while the last is written.
type reader struct {
	session *session
	fetcher *fetcher
	// unread is each partition's next offset, and its end as last seen.
	unread map[int32]Range
	// lastID is the newest batch in any of the partitions.
	lastID BatchID
	epoch  Epoch

	lastSealed, lastChecked time.Time
	// lastRecords is the size of the batch before, which keeps the end of a flow from waiting like a trickle.
	lastRecords int
	// needsCommit is set while the writer has something to commit even if no batch comes.
	needsCommit bool

	builder Builder // Nil between batches.
	ranges  map[int32]Range
	leaders map[int32]int32 // As in [Mark.Leader].
	records int
	oldest  time.Time
}

func (s *session) newReader(ctx context.Context, bounds map[int32]Range) (*reader, error) {
	r := &reader{session: s, unread: map[int32]Range{}, ranges: map[int32]Range{}, leaders: map[int32]int32{}, needsCommit: true}
	r.lastID = newestBatch(s.committed)
	from := map[int32]int64{}
	for partition, mark := range s.marks {
		from[partition] = mark.Offset
		r.unread[partition] = Range{partition, mark.Offset, bounds[partition].End}
	}
	if err := r.check(ctx); err != nil {
		return nil, err
	}
	r.lastSealed = time.Now()
	var err error
	r.fetcher, err = s.options.fetch(s.topic, from)
	return r, err
}

func (r *reader) close() {
	r.fetcher.client.Close()
	if r.builder != nil {
		r.builder.Discard()
	}
}

// run sends the writer its steps until ctx ends or something fails.
func (r *reader) run(ctx context.Context, steps chan<- step) error {
	for {
		partitions, err := r.fetcher.poll(ctx, pollWait)
		if err != nil {
			return err
		}
		for chunk := range chunks(partitions) {
			if r.add(chunk); r.builder.Full() {
				if err := r.seal(ctx, steps); err != nil {
					return err
				}
			}
		}
		if time.Since(r.lastChecked) >= checkInterval {
			if err := r.check(ctx); err != nil {
				return err
			}
		}
		switch waited := time.Since(r.lastSealed); {
		case r.session.unwritten.Load() > 0: // The batch may as well grow.
		case r.builder != nil && due(waited, max(r.records, r.lastRecords), r.lag(), r.isFirst()):
			err = r.seal(ctx, steps)
		case r.builder == nil && r.needsCommit && waited >= confirmWait:
			r.needsCommit = false
			r.session.metrics.waitingSince(time.Time{})
			err = r.hand(ctx, steps, step{epoch: r.epoch})
		}
		if err != nil {
			return err
		}
	}
}

func (r *reader) add(chunk kgo.FetchPartition) {
	first, last := chunk.Records[0], chunk.Records[len(chunk.Records)-1]
	if r.builder == nil {
		r.builder, r.records, r.oldest = r.session.shards.Begin(), 0, first.Timestamp
		if r.isFirst() {
			r.lastSealed = time.Now()
		}
	}
	if first.Timestamp.Before(r.oldest) {
		r.oldest = first.Timestamp
	}
	span, ok := r.ranges[chunk.Partition]
	if !ok {
		span = r.unread[chunk.Partition]
	}
	span.End = last.Offset + 1
	r.ranges[chunk.Partition], r.leaders[chunk.Partition] = span, last.LeaderEpoch+1
	r.unread[chunk.Partition] = Range{chunk.Partition, span.End, max(chunk.LastStableOffset, span.End)}
	r.records += len(chunk.Records)
	r.builder.Add(chunk.Records)
}

// chunks uses up partitions in runs of about chunkBytes. They take turns, so that a sink can decode them side by side.
func chunks(partitions []kgo.FetchPartition) iter.Seq[kgo.FetchPartition] {
	return func(yield func(kgo.FetchPartition) bool) {
		for len(partitions) > 0 {
			for i, chunk := range partitions {
				count := 0
				for size := 0; count < len(chunk.Records) && size < chunkBytes; count++ {
					size += len(chunk.Records[count].Value)
				}
				chunk.Records, partitions[i].Records = chunk.Records[:count], chunk.Records[count:]
				if count > 0 && !yield(chunk) {
					return
				}
			}
			partitions = slices.DeleteFunc(partitions, func(p kgo.FetchPartition) bool { return len(p.Records) == 0 })
		}
	}
}

func (r *reader) seal(ctx context.Context, steps chan<- step) error {
	ranges := slices.SortedFunc(maps.Values(r.ranges), byPartition)
	clear(r.ranges)
	r.lastSealed, r.lastRecords, r.needsCommit = time.Now(), r.records, true
	r.lastID = NewBatchID(r.lastSealed, r.lastID, r.session.topic, ranges[0].Partition, r.epoch)
	batch, err := r.builder.Seal(ctx, r.lastID)
	r.builder = nil
	if err != nil {
		return fmt.Errorf("seal batch %s: %w", r.lastID, err)
	}
	intent := Intent{Batch: r.lastID, Ranges: ranges, Terms: batch.Terms()}
	return r.hand(ctx, steps, step{batch: batch, intent: intent, leaders: maps.Clone(r.leaders), epoch: r.epoch, oldest: r.oldest, records: r.records})
}

func (r *reader) hand(ctx context.Context, steps chan<- step, next step) error {
	r.session.unwritten.Add(1)
	select {
	case steps <- next:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// check notices a new epoch or a replaced topic, and publishes the lag.
func (r *reader) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	s := r.session
	for partition, unread := range r.unread {
		s.metrics.lagRecords.WithLabelValues(strconv.Itoa(int(partition))).Set(float64(unread.End - unread.Start))
	}
	topic, _, err := s.options.Describe(ctx, s.generation.client)
	if err != nil {
		return err
	}
	if !topic.hasID(s.topic.ID) {
		return errTopicReplaced
	}
	if topic != s.topic {
		return errors.New("the brokers now give the topic another kind of id") // The next session commits it.
	}
	epoch, err := s.shards.Epoch(ctx)
	if err != nil {
		return err
	}
	if _, offline := s.shards.Availability(); len(offline) > 0 && epoch < newestEpoch(s.currentMarks()) {
		return fmt.Errorf("only the shards %s, which are down, have the newest layout", offline)
	}
	r.needsCommit = s.hasPaid.Swap(false) || r.needsCommit || epoch != r.epoch
	r.epoch, r.lastChecked = epoch, time.Now()
	return nil
}

func newestEpoch(marks map[int32]Mark) (newest Epoch) {
	for _, mark := range marks {
		newest = max(newest, mark.Epoch)
	}
	return newest
}

// isFirst holds until the session has sealed a batch, as none is empty.
func (r *reader) isFirst() bool { return r.lastRecords == 0 }

func (r *reader) lag() (records int64) {
	for _, unread := range r.unread {
		records += unread.End - unread.Start
	}
	return records
}
