package consumers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Position is where a group stands in one partition.
type Position struct {
	// Range is what Kafka holds, which is unknown unless HasLeader is set.
	Range
	HasLeader bool
	Mark      Mark
	Committed bool
}

// Next is the first offset that Kafka holds and that is not known to be stored.
func (p Position) Next() int64 { return max(p.Mark.Offset, p.Start) }

// Lag counts the offsets from Next on.
func (p Position) Lag() int64 { return max(p.End-p.Next(), 0) }

// Positions returns the topic, and where the group stands in each of its partitions, in order.
func (s Source) Positions(ctx context.Context, client *kgo.Client, group string) (Topic, []Position, error) {
	topic, partitions, err := s.Describe(ctx, client)
	if err != nil {
		return topic, nil, err
	}
	marks, err := FetchMarks(ctx, client, group, topic)
	if err != nil {
		return topic, nil, err
	}
	bounds, err := s.Bounds(ctx, client)
	if err != nil {
		return topic, nil, err
	}
	positions := make([]Position, partitions)
	for partition := range int32(partitions) {
		p := &positions[partition]
		p.Range, p.HasLeader = bounds[partition]
		p.Mark, p.Committed = marks[partition]
		p.Partition = partition
	}
	return topic, positions, nil
}

// allPositions fails unless every partition has a leader.
func (o Options) allPositions(ctx context.Context, client *kgo.Client) (Topic, []Position, error) {
	topic, positions, err := o.Positions(ctx, client, o.Group)
	if i := slices.IndexFunc(positions, func(p Position) bool { return !p.HasLeader }); i >= 0 {
		return topic, nil, fmt.Errorf("partition %d has no leader", i)
	}
	return topic, positions, err
}

func marksOf(positions []Position) map[int32]Mark {
	marks := map[int32]Mark{}
	for _, p := range positions {
		if p.Committed {
			marks[p.Partition] = p.Mark
		}
	}
	return marks
}

// OffsetsAt returns each partition's first offset with a timestamp from t on, or else its end.
func (s Source) OffsetsAt(ctx context.Context, client *kgo.Client, t time.Time) (map[int32]int64, error) {
	listed, err := kadm.NewClient(client).ListOffsetsAfterMilli(ctx, max(t.UnixMilli(), 0), s.Topic)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("find the offsets of %s in topic %s: %w", t.Format(time.RFC3339), s.Topic, err)
	}
	offsets := map[int32]int64{}
	for partition, found := range listed[s.Topic] {
		offsets[partition] = found.Offset
	}
	return offsets, nil
}

// Timestamps returns the time of the record at each offset, all of which Kafka must hold.
func (s Source) Timestamps(ctx context.Context, topic Topic, offsets map[int32]int64) (map[int32]time.Time, error) {
	times := map[int32]time.Time{}
	if len(offsets) == 0 {
		return times, nil
	}
	fetcher, err := s.fetch(topic, offsets, kgo.FetchMinBytes(1), kgo.FetchMaxPartitionBytes(16<<10), kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	if err != nil {
		return nil, err
	}
	defer fetcher.client.Close()
	for len(times) < len(offsets) {
		partitions, err := fetcher.poll(ctx, replayPatience)
		if err != nil {
			return nil, err
		}
		for _, fetched := range partitions {
			if _, known := times[fetched.Partition]; !known {
				times[fetched.Partition] = fetched.Records[0].Timestamp
				fetcher.client.PauseFetchPartitions(map[string][]int32{topic.Name: {fetched.Partition}})
			}
		}
	}
	return times, nil
}

// Diagnose returns the [*StopError] that a member would meet if it started now,
// if any. It changes nothing, and is right only while no member runs.
func (s Source) Diagnose(ctx context.Context, client *kgo.Client, sink Sink, topic Topic, positions []Position) error {
	var all []int32
	for _, p := range positions {
		all = append(all, p.Partition)
		if p.HasLeader && p.End < p.Mark.reach() {
			return errRecordsLost(p.Partition, p.End, p.Mark.reach())
		}
	}
	_, err := s.plan(ctx, client, sink, topic, all, marksOf(positions))
	return err
}

// plan compares the commits with Kafka's logs and the sink's ledger, and says how to take over the owned partitions.
func (s Source) plan(ctx context.Context, client *kgo.Client, sink Sink, topic Topic, owned []int32, marks map[int32]Mark) (plan takeover, err error) {
	kafkaCtx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	cuts, err := s.truncations(kafkaCtx, client, marks, owned)
	if err != nil {
		return plan, err
	}
	if len(cuts) > 0 {
		partition := slices.Min(slices.Collect(maps.Keys(cuts)))
		return plan, errRecordsLost(partition, cuts[partition], marks[partition].reach())
	}
	return consultLedger(ctx, sink, topic, owned, marks)
}

// consultLedger is the part of planning that needs nothing more from Kafka.
func consultLedger(ctx context.Context, sink Sink, topic Topic, owned []int32, marks map[int32]Mark) (plan takeover, err error) {
	shards := shardsOf(sink, nil)
	if err := admit(ctx, shards, topic, owned, marks); err != nil {
		return plan, err
	}
	// A partition with no commit makes this search the whole ledger, so it gets no deadline.
	ledger, err := shards.Progress(ctx, topic, ledgerSince(owned, marks))
	if err != nil {
		return plan, err
	}
	if online, offline := shards.Availability(); len(offline) > 0 {
		epoch, err := shards.Epoch(ctx)
		if err != nil {
			return plan, err
		}
		if !canTellTears(topic, owned, marks, online, epoch) {
			return plan, fmt.Errorf("only the shards %s, which are down, can tell whether a batch was stored", offline)
		}
	}
	if plan, err = planTakeover(topic, owned, marks, ledger); err != nil {
		return plan, errNeedsResume(err)
	}
	return plan, nil
}

// admit brings online the shards that answer, and stops if one has lost a batch that it had.
func admit(ctx context.Context, shards Shards, topic Topic, owned []int32, marks map[int32]Mark) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	lost, err := shards.Admit(ctx, topic, func(shard Shard) []BatchID { return heldBatches(owned, marks, shard) })
	if len(lost) > 0 {
		return errNeedsResume(fmt.Errorf("the batch of %s was stored but is gone, as after a restore of the database", slices.Min(lost).Time().Format(time.RFC3339)))
	}
	return err
}

// truncations returns the offset at which each partition's log was cut back, for
// those that lost records after they were read. It fails if one of the needed cannot say.
func (s Source) truncations(ctx context.Context, client *kgo.Client, marks map[int32]Mark, needed []int32) (map[int32]int64, error) {
	var request kadm.OffsetForLeaderEpochRequest
	for partition, mark := range marks {
		if mark.Leader > 0 {
			request.Add(s.Topic, partition, mark.Leader-1)
		}
	}
	cuts := map[int32]int64{}
	if request == nil {
		return cuts, nil
	}
	answers, err := kadm.NewClient(client).OffsetForLeaderEpoch(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("check the logs of topic %s: %w", s.Topic, err)
	}
	for partition, answer := range answers[s.Topic] {
		switch {
		case answer.Err != nil && slices.Contains(needed, partition):
			return nil, fmt.Errorf("check the log of partition %d: %w", partition, answer.Err)
		case answer.Err == nil && answer.EndOffset >= 0 && answer.EndOffset < marks[partition].reach():
			cuts[partition] = answer.EndOffset
		}
	}
	return cuts, nil
}

func errRecordsLost(partition int32, from, read int64) error {
	return errNeedsResume(fmt.Errorf("partition %d was read up to offset %d, but Kafka has lost its records from %d on", partition, read, from))
}
