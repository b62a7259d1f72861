package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/topic"
)

// Update is what a [Follower] has read.
type Update[M Message] struct {
	// First is true if Messages is the whole backlog, and false if it adds to
	// the updates before.
	First    bool
	Messages []M
	// Skipped says which messages could not be read, if any.
	Skipped error
}

// Follower reads one of the control topics.
type Follower[M Message] struct {
	options  []kgo.Opt
	topic    topic.Spec
	lookback time.Duration // negative for all that the topic holds
}

// FollowRules returns a follower of the changes, from the first. The options
// say how to reach the cluster.
func (t Topics) FollowRules(options []kgo.Opt) Follower[Change] {
	return Follower[Change]{options, t.Rules(), -1}
}

// FollowReports returns a follower of the reports, from lookback ago.
func (t Topics) FollowReports(options []kgo.Opt, lookback time.Duration) Follower[Report] {
	return Follower[Report]{options, t.Reports(), lookback}
}

// Run creates the topic if it is missing, delivers its backlog as one update,
// and then delivers messages as they come. It rides out a broker's absence, and
// returns when ctx ends, when deliver returns false, or when it has to start over.
func (f Follower[M]) Run(ctx context.Context, deliver func(Update[M]) bool) error {
	client, err := kgo.NewClient(append(slices.Clone(f.options),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.KeepRetryableFetchErrors(), // or a deleted topic would just be silent
		kgo.KeepControlRecords(),       // or a transaction's marker would hide the end
		kgo.FetchMaxBytes(1<<20),
	)...)
	if err != nil {
		return err
	}
	defer client.Close()
	next, end, err := f.offsets(ctx, client)
	if err != nil {
		return err
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{f.topic.Name: {0: kgo.NoResetOffset().At(next)}})
	update := Update[M]{First: true}
	for {
		if next >= end {
			if !deliver(update) {
				return nil
			}
			update = Update[M]{}
		}
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", f.topic.Name, err)
		}
		for record := range fetches.RecordsAll() {
			next = record.Offset + 1
			update.add(record)
		}
	}
}

// Backlog returns the first update of [Follower.Run]. It only reads: a topic
// that the client finds missing is taken to be empty.
func (f Follower[M]) Backlog(ctx context.Context, client *kgo.Client) (backlog Update[M], err error) {
	if _, err := topic.Describe(ctx, client, f.topic.Name); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return backlog, nil
	}
	err = f.Run(ctx, func(update Update[M]) bool { backlog = update; return false })
	return backlog, err
}

func (f Follower[M]) offsets(ctx context.Context, client *kgo.Client) (start, end int64, err error) {
	if _, err := topic.Ensure(ctx, client, f.topic); err != nil {
		return 0, 0, err
	}
	var since int64
	if f.lookback >= 0 {
		since = time.Now().Add(-f.lookback).UnixMilli()
	}
	admin := kadm.NewClient(client)
	starts, startErr := admin.ListOffsetsAfterMilli(ctx, since, f.topic.Name)
	ends, endErr := admin.ListEndOffsets(ctx, f.topic.Name)
	if err := errors.Join(startErr, starts.Error(), endErr, ends.Error()); err != nil {
		return 0, 0, fmt.Errorf("list the offsets of %s: %w", f.topic.Name, err)
	}
	return starts[f.topic.Name][0].Offset, ends[f.topic.Name][0].Offset, nil
}

func (u *Update[M]) add(record *kgo.Record) {
	if record.Attrs.IsControl() {
		return
	}
	message, err := decode[M](record.Value)
	if err == nil {
		u.Messages = append(u.Messages, message)
	} else if u.Skipped == nil || errors.Is(err, ErrNewerVersion) {
		u.Skipped = fmt.Errorf("message %d of %s: %w", record.Offset, record.Topic, err)
	}
}
