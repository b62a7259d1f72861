package consumers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/topic"
)

// Source is a topic, and the way to fetch from it within a memory budget.
type Source struct {
	// Client holds the brokers, TLS and SASL.
	Client []kgo.Opt
	Topic  string
	// Memory is the budget of the whole process, of which fetching takes a
	// share. Zero means [DefaultMemory].
	Memory int64
}

// DefaultMemory is the budget of a [Source] that states none.
const DefaultMemory = 512 << 20

const (
	// fetchShare is small because the limit is on compressed bytes: a fetch of
	// repetitive readings grows up to seventyfold in memory.
	fetchShare = 512
	// fetchSpread is the most partitions that share a fetch of a backlog, so that each core has one to decode.
	fetchSpread = 8
	// fetchWait and fetchMinBytes gather a steady flow into fewer, larger fetches.
	fetchWait     = 50 * time.Millisecond
	fetchMinBytes = 256 << 10
	// replayPatience is how long a replay waits for a broker that sends nothing.
	replayPatience = 30 * time.Second
)

// Describe returns the topic's current id and its number of partitions.
func (s Source) Describe(ctx context.Context, client *kgo.Client) (current Topic, partitions int, err error) {
	info, err := topic.Describe(ctx, client, s.Topic)
	if err != nil {
		return Topic{}, 0, fmt.Errorf("look up topic %s: %w", s.Topic, err)
	}
	return Topic{Name: s.Topic, ID: info.ID}, info.Partitions, nil
}

// Bounds returns the offsets that Kafka holds now in each partition.
func (s Source) Bounds(ctx context.Context, client *kgo.Client) (map[int32]Range, error) {
	admin := kadm.NewClient(client)
	starts, startErr := admin.ListStartOffsets(ctx, s.Topic)
	ends, endErr := admin.ListEndOffsets(ctx, s.Topic)
	if err := errors.Join(startErr, endErr); err != nil {
		return nil, fmt.Errorf("list the offsets of topic %s: %w", s.Topic, err)
	}
	bounds := map[int32]Range{}
	for partition, start := range starts[s.Topic] {
		// A partition with no leader is left out, so that it holds up only its own reader.
		if end, ok := ends.Lookup(s.Topic, partition); ok && start.Err == nil && end.Err == nil {
			bounds[partition] = Range{partition, start.Offset, end.Offset}
		}
	}
	return bounds, nil
}

// retained cuts r down to what Kafka still holds of it.
func retained(r Range, bounds map[int32]Range) (Range, error) {
	held, ok := bounds[r.Partition]
	if !ok {
		return r, fmt.Errorf("partition %d has no leader", r.Partition)
	}
	if held.End < r.End {
		return r, errRecordsLost(r.Partition, held.End, r.End)
	}
	r.Start = max(r.Start, held.Start)
	return r, nil
}

func (s Source) memory() int64 { return cmp.Or(s.Memory, DefaultMemory) }

func (s Source) fetchBytes() int32 { return int32(min(s.memory()/fetchShare, 32<<20)) }

// fetcher reads given partitions from given offsets, outside any group.
type fetcher struct {
	client *kgo.Client
	topic  Topic
}

// fetch takes options that override those for a steady flow.
func (s Source) fetch(topic Topic, from map[int32]int64, options ...kgo.Opt) (*fetcher, error) {
	offsets := map[int32]kgo.Offset{}
	for partition, offset := range from {
		offsets[partition] = kgo.NewOffset().At(offset)
	}
	fetchBytes := s.fetchBytes()
	partitionBytes := fetchBytes / int32(min(runtime.GOMAXPROCS(0), fetchSpread))
	client, err := kgo.NewClient(slices.Concat(s.Client, []kgo.Opt{
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic.Name: offsets}),
		// A reset would skip records or store them again, unseen.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Transaction markers move the position on, so that lag reaches 0 and a replay finds its end.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(partitionBytes),
		// Without sessions the client has the partitions take turns, on any broker. That keeps them
		// abreast in time, so that a batch of a long backfill spans few of its days.
		kgo.DisableFetchSessions(),
		// One partition with a backlog must be enough to end the broker's wait.
		kgo.FetchMinBytes(min(partitionBytes/2, fetchMinBytes)),
		kgo.FetchMaxWait(fetchWait),
		kgo.MaxConcurrentFetches(2),
		kgo.MaxDecompressBatchBytes(int(min(s.memory()/4, 1<<30))),
		kgo.MetadataMinAge(250 * time.Millisecond),
	}, options)...)
	return &fetcher{client: client, topic: topic}, err
}

// poll returns what arrives within wait, which may be nothing.
func (f *fetcher) poll(ctx context.Context, wait time.Duration) ([]kgo.FetchPartition, error) {
	pollCtx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	fetches := f.client.PollFetches(pollCtx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var partitions []kgo.FetchPartition
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			if !f.topic.hasID(topic.TopicID) {
				return nil, errTopicReplaced
			}
			for _, partition := range topic.Partitions {
				switch {
				case partition.Err == nil && len(partition.Records) > 0:
					partitions = append(partitions, partition)
				case partition.Err != nil && topic.Topic != "": // The wait's own end comes with no topic.
					return nil, fetchError(partition)
				}
			}
		}
	}
	return partitions, nil
}

var errTopicReplaced = fmt.Errorf("the topic was deleted and made again, %w", errRejoin)

func fetchError(partition kgo.FetchPartition) error {
	err := fmt.Errorf("fetch partition %d: %w", partition.Partition, partition.Err)
	if _, truncated := errors.AsType[*kgo.ErrDataLoss](err); truncated {
		return errNeedsResume(err)
	}
	if _, tooLarge := errors.AsType[*kgo.ErrDecompressTooLarge](err); tooLarge {
		return fmt.Errorf("%w; a record batch may take a quarter of ingest.memory, so raise that", err)
	}
	return err
}

// Rebuild makes an intent's batch again from Kafka. It also returns how many of
// the batch's offsets retention had already removed.
func (s Source) Rebuild(ctx context.Context, client *kgo.Client, sink Sink, intent Intent) (batch Batch, gone int64, err error) {
	builder, err := sink.Rebuild(intent.Terms)
	if err != nil {
		return nil, 0, err
	}
	if gone, err = s.collect(ctx, client, intent, builder); err != nil {
		return nil, 0, err
	}
	batch, err = builder.Seal(ctx, intent.Batch)
	return batch, gone, err
}

// collect adds an intent's records, and discards the collector if that fails.
func (s Source) collect(ctx context.Context, client *kgo.Client, intent Intent, collector Collector) (gone int64, err error) {
	gone, err = s.replay(ctx, client, intent.Topic, intent.Ranges, func(records []*kgo.Record) error {
		collector.Add(records)
		return nil
	})
	if err != nil {
		collector.Discard()
	}
	return gone, err
}

// replay passes on what Kafka still holds of the ranges, and returns how many of their offsets it does not.
func (s Source) replay(ctx context.Context, client *kgo.Client, topic Topic, ranges []Range, add func([]*kgo.Record) error) (gone int64, err error) {
	bounds, err := s.Bounds(ctx, client)
	if err != nil {
		return 0, err
	}
	starts, ends, longest := map[int32]int64{}, map[int32]int64{}, int64(0)
	for _, r := range ranges {
		left, err := retained(r, bounds)
		if err != nil {
			return 0, err
		}
		gone += min(left.Start, r.End) - r.Start
		if left.Start < r.End {
			starts[r.Partition], ends[r.Partition] = left.Start, r.End
			longest = max(longest, r.End-left.Start)
		}
	}
	if len(ends) == 0 {
		return gone, nil
	}
	// Sizing the fetches keeps a small batch from costing a megabyte of each partition.
	const recordBytes = 256
	fetcher, err := s.fetch(topic, starts, kgo.FetchMinBytes(1), kgo.FetchMaxPartitionBytes(int32(min(longest*recordBytes+4096, int64(s.fetchBytes())))))
	if err != nil {
		return 0, err
	}
	defer fetcher.client.Close()
	for heard := time.Now(); len(ends) > 0; {
		partitions, err := fetcher.poll(ctx, replayPatience)
		if err != nil {
			return 0, err
		}
		if len(partitions) > 0 {
			heard = time.Now()
		} else if time.Since(heard) >= replayPatience {
			return 0, fmt.Errorf("the broker sent none of a batch's records for %s", replayPatience)
		}
		for _, partition := range partitions {
			end, wanted := ends[partition.Partition]
			if !wanted {
				continue
			}
			records := partition.Records
			if records[len(records)-1].Offset >= end-1 {
				delete(ends, partition.Partition)
				fetcher.client.PauseFetchPartitions(map[string][]int32{topic.Name: {partition.Partition}})
				records = slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Offset >= end })
			}
			if err := add(records); err != nil {
				return 0, err
			}
		}
	}
	return gone, nil
}

func errNeedsResume(cause error) error {
	return &StopError{fmt.Errorf("%w. Going on could lose or double rows: stop all members, and choose a position with 'ingest resume'", cause)}
}
