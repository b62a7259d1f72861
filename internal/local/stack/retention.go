package stack

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/support/pause"
)

// sweepInterval is short because single readings at full speed add tens of thousands of record batches a second.
const sweepInterval = 3 * time.Second

// startRetention deletes records by their age and by the log's size, since the broker has no safe way of its own.
func (s *Stack) startRetention(ctx context.Context) (err error) {
	trimming := &trimmer{budget: logBudget, broker: s.broker, group: s.Config.Kafka.Group}
	if trimming.source, err = wiring.Source(s.Config, slog.New(slog.DiscardHandler)); err != nil {
		return err
	}
	if trimming.shards, err = connect.Cluster(s.Config.ClickHouse); err != nil {
		return err
	}
	s.stops = append(s.stops, trimming.shards.Close)
	if trimming.client, err = kgo.NewClient(trimming.source.Client...); err != nil {
		return err
	}
	s.launch(ctx, func(ctx context.Context) error {
		defer trimming.client.Close()
		for pause.For(ctx, sweepInterval) == nil {
			err := errors.Join(trimming.trim(ctx), sweep(ctx, kadm.NewClient(trimming.client), trimming.group, time.Now()))
			if err != nil && ctx.Err() == nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				s.log.Warn("could not delete old records from the broker", "error", err)
			}
		}
		return nil
	})
	return nil
}

// sweep deletes the records that are past their topic's retention, except for
//   - those that the group has yet to store on some shard, however long the stack was off, and
//   - each partition's last, from which the broker learns its next offset when
//     it starts. An emptied partition would start again at 0, behind its commit.
func sweep(ctx context.Context, admin *kadm.Client, group string, now time.Time) error {
	ends, err := admin.ListEndOffsets(ctx)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	committed, err := admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	topics, err := admin.DescribeTopicConfigs(ctx, slices.Collect(maps.Keys(ends))...)
	if err != nil {
		return err
	}
	var cuts kadm.Offsets
	for _, topic := range topics {
		retention, expires := retentionOf(topic)
		if !expires {
			continue
		}
		unexpired, err := admin.ListOffsetsAfterMilli(ctx, now.UnixMilli()-retention, topic.Name)
		if err := errors.Join(err, unexpired.Error()); err != nil {
			return err
		}
		for partition, first := range unexpired[topic.Name] {
			cut := min(first.Offset, ends[topic.Name][partition].Offset-1)
			if commits, consumed := committed[topic.Name]; consumed {
				mark, err := consumers.ParseMark(commits[partition].At, commits[partition].Metadata)
				if err != nil {
					return err
				}
				cut = min(cut, mark.Needed())
			}
			if cut > 0 {
				cuts.AddOffset(topic.Name, partition, cut, -1)
			}
		}
	}
	_, err = admin.DeleteRecords(ctx, cuts)
	return err
}

func retentionOf(topic kadm.ResourceConfig) (milliseconds int64, expires bool) {
	settings := map[string]string{}
	for _, setting := range topic.Configs {
		settings[setting.Key] = setting.MaybeValue()
	}
	milliseconds, err := strconv.ParseInt(settings["retention.ms"], 10, 64)
	return milliseconds, err == nil && milliseconds >= 0 && settings["cleanup.policy"] == "delete"
}
