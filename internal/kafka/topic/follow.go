package topic

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// backlogPatience is how long to wait for a broker that has records and sends none.
	backlogPatience = 30 * time.Second
	retryInterval   = 500 * time.Millisecond
	// fetchBytes is small because a fetch can be a thousand times larger once it is decompressed.
	fetchBytes = 1 << 20
)

// Follower reads a topic of one partition, less the records of aborted transactions.
type Follower struct {
	// Client says how to reach the cluster.
	Client []kgo.Opt
	Topic  Spec
	// Lookback is how far back the backlog goes. Zero means all that the topic holds.
	Lookback time.Duration
}

// Update is what a [Follower] has read.
type Update struct {
	// Backlog is true if Records replace those of all earlier updates, and false if they add to them.
	Backlog bool
	Records []*kgo.Record
}

// Backlog returns what the topic holds now. It waits for the transactions that
// are open, and does not create the topic.
func (f Follower) Backlog(ctx context.Context) ([]*kgo.Record, error) {
	client, err := f.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if _, err := Describe(ctx, client, f.Topic.Name); err != nil {
		return nil, fmt.Errorf("look up topic %s: %w", f.Topic.Name, err)
	}
	return f.readBacklog(ctx, client)
}

// Follow delivers the topic's backlog as one update, and then records as they
// come, until ctx ends. After any failure it calls failed, creates the topic if
// that is missing, and starts over with a new backlog.
func (f Follower) Follow(ctx context.Context, deliver func(Update), failed func(error)) {
	for {
		if err := f.followOnce(ctx, deliver); ctx.Err() == nil {
			failed(err)
		}
		if pause.For(ctx, retryInterval) != nil {
			return
		}
	}
}

func (f Follower) followOnce(ctx context.Context, deliver func(Update)) error {
	client, err := f.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := Ensure(ctx, client, f.Topic); err != nil {
		return err
	}
	records, err := f.readBacklog(ctx, client)
	for backlog := true; err == nil; backlog = false {
		deliver(Update{backlog, records})
		records, _, err = f.poll(ctx, client)
	}
	return err
}

func (f Follower) connect(ctx context.Context) (*kgo.Client, error) {
	client, err := kgo.NewClient(append(slices.Clone(f.Client),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepRetryableFetchErrors(), // or a deleted topic would just be silent
		kgo.KeepControlRecords(),       // or a transaction's marker would hide the end
		kgo.FetchMaxBytes(fetchBytes),
	)...)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("cannot reach Kafka (start 'saltline up', or check kafka.brokers, kafka.tls and kafka.sasl): %w", err)
	}
	return client, nil
}

// readBacklog leaves the client consuming from the backlog's end.
func (f Follower) readBacklog(ctx context.Context, client *kgo.Client) (backlog []*kgo.Record, err error) {
	var since int64
	if f.Lookback > 0 {
		since = time.Now().Add(-f.Lookback).UnixMilli()
	}
	admin, name := kadm.NewClient(client), f.Topic.Name
	starts, startErr := admin.ListOffsetsAfterMilli(ctx, since, name)
	ends, endErr := admin.ListEndOffsets(ctx, name)
	if err := errors.Join(startErr, starts.Error(), endErr, ends.Error()); err != nil {
		return nil, fmt.Errorf("list the offsets of topic %s: %w", name, err)
	}
	next := starts[name][0].Offset
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{name: {0: kgo.NoResetOffset().At(next)}})
	for compacted := 0; next < ends[name][0].Offset; {
		patience, cancel := context.WithTimeout(ctx, backlogPatience)
		records, after, err := f.poll(patience, client)
		cancel()
		if err != nil {
			return nil, err
		}
		backlog, next = append(backlog, records...), max(next, after)
		if f.Topic.Compact && len(backlog) > 2*compacted {
			backlog = compact(backlog)
			compacted = len(backlog)
		}
	}
	return backlog, nil
}

// compact keeps the last record of each key, unless that deletes the key. It bounds
// the backlog of a compacted topic however far behind the broker's own cleaner is.
func compact(records []*kgo.Record) []*kgo.Record {
	last := map[string]*kgo.Record{}
	for _, record := range records {
		last[string(record.Key)] = record
	}
	return slices.DeleteFunc(records, func(record *kgo.Record) bool { return record.Value == nil || last[string(record.Key)] != record })
}

// poll returns the next records, and the offset that follows them and any transaction markers.
func (f Follower) poll(ctx context.Context, client *kgo.Client) (records []*kgo.Record, next int64, err error) {
	fetches := client.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		return nil, 0, fmt.Errorf("read topic %s: %w", f.Topic.Name, err)
	}
	for record := range fetches.RecordsAll() {
		if next = record.Offset + 1; !record.Attrs.IsControl() {
			records = append(records, record)
		}
	}
	return records, next, nil
}
