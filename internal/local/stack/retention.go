package stack

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/support/pause"
)

const sweepInterval = time.Minute

// enforceRetention sweeps the broker until ctx ends, since it has no safe sweep
// of its own.
func (s *Stack) enforceRetention(ctx context.Context, cfg config.Kafka) error {
	options, err := connect.KafkaOptions(cfg)
	if err != nil {
		return err
	}
	admin, err := kadm.NewOptClient(options...)
	if err != nil {
		return err
	}
	defer admin.Close()
	for {
		if pause.For(ctx, sweepInterval) != nil {
			return nil
		}
		if err := sweep(ctx, admin, cfg.Group, time.Now()); err != nil && ctx.Err() == nil {
			s.log.Warn("could not delete expired records from the broker", "error", err)
		}
	}
}

// sweep deletes the records that are past their topic's retention, except for
//   - those that the group has yet to store, however long the stack was off, and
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
				cut = min(cut, commits[partition].At)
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
