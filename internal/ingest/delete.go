package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/deletion"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/support/pause"
	"github.com/saltline/saltline/sinks"
)

// deletePoll is how often a deletion looks whether the batches before it are stored.
const deletePoll = 100 * time.Millisecond

var errConverting = errors.New("rows of the release before are still being converted: try again when 'saltline status' shows none left")

// Delete removes what a request names from every shard, if agree returns nil. It needs no member to be running.
// If it is interrupted after that, a member finishes it. It returns how long Kafka keeps its records, or 0 for ever.
func (s *Service) Delete(ctx context.Context, request deletion.Deletion, agree func(deletion.Extent) error) (kept time.Duration, err error) {
	err = s.withKafka(func(client *kgo.Client) (err error) {
		kept, err = topic.Retention(ctx, client, s.source.Topic)
		return err
	})
	if err != nil {
		return 0, err
	}
	err = s.withShards(ctx, func(c *cluster.Cluster, layout cluster.Layout) error {
		if err := errors.Join(reshard.CheckNoMove(ctx, c, layout), checkConverted(ctx, c)); err != nil {
			return err
		}
		extent, err := request.Measure(ctx, c, layout.Shards)
		if err != nil {
			return schema.Explain(c.Database, err)
		}
		return agree(extent)
	})
	if err != nil {
		return 0, err
	}
	// The shards may have changed while the question was open.
	return kept, s.withShards(ctx, func(c *cluster.Cluster, layout cluster.Layout) (err error) {
		if err := reshard.CheckNoMove(ctx, c, layout); err != nil {
			return err
		}
		if err := s.announce(ctx, layout, request); err != nil {
			return err
		}
		// A member may be at its upkeep, and may even finish this deletion.
		for err = cluster.ErrLocked; errors.Is(err, cluster.ErrLocked); {
			err = s.finishDeletions(ctx, c, layout)
		}
		if err != nil {
			return fmt.Errorf("the deletion is recorded, and an ingest member will finish it: %w", err)
		}
		return nil
	})
}

func checkConverted(ctx context.Context, c *cluster.Cluster) error {
	members, err := c.Members(ctx)
	if err != nil {
		return err
	}
	if left, err := schema.Unconverted(ctx, c, members); err != nil || left == 0 {
		return err
	}
	return errConverting
}

// announce makes the deletion cover all that Kafka holds now.
func (s *Service) announce(ctx context.Context, layout cluster.Layout, d deletion.Deletion) error {
	readings, positions, err := s.positions(ctx)
	if err != nil {
		return err
	}
	d.ID, d.Stage, d.At, d.Topic, d.TopicID = uuid.New(), deletion.Announced, time.Now().UTC().Truncate(time.Millisecond), readings.Name, readings.ID
	for _, p := range positions {
		if d.Offsets = append(d.Offsets, p.End); !p.HasLeader {
			return fmt.Errorf("partition %d has no leader", p.Partition)
		}
	}
	return s.publish(ctx, layout, d)
}

func (s *Service) deletionsTopic() topic.Spec {
	return topic.Spec{Name: s.source.Topic + ".deletions", Partitions: 1, Replication: s.config.Kafka.Replication}
}

// publish records a stage in Kafka, and then on every shard.
func (s *Service) publish(ctx context.Context, layout cluster.Layout, d deletion.Deletion) error {
	err := s.withKafka(func(client *kgo.Client) error {
		if _, err := topic.Ensure(ctx, client, s.deletionsTopic()); err != nil {
			return err
		}
		return topic.Produce(ctx, client, s.deletionsTopic().Name, &kgo.Record{Key: []byte(d.Device), Value: d.Encode()})
	})
	for i := 0; i < len(layout.Shards) && err == nil; i++ {
		if err = d.Save(ctx, s.config.ClickHouse.Database, layout.Shards[i]); err != nil {
			return fmt.Errorf("the deletion is recorded in Kafka, but not on every shard: %w", err)
		}
	}
	return err
}

// shareDeletions tells a database that was made anew of the deletions, which it must know before it gets the topic's records.
func (s *Service) shareDeletions(ctx context.Context) error {
	return s.withShards(ctx, func(c *cluster.Cluster, layout cluster.Layout) error {
		_, err := s.restoreDeletions(ctx, c, layout)
		return err
	})
}

// restoreDeletions gives each shard the deletions that Kafka or another shard has and that it lacks. It returns those that some shard has not done.
func (s *Service) restoreDeletions(ctx context.Context, c *cluster.Cluster, layout cluster.Layout) (unfinished []deletion.Deletion, err error) {
	var all []deletion.Deletion
	err = connect.ReadCommitted(ctx, s.config.Kafka, s.deletionsTopic().Name, func(record *kgo.Record) error {
		d, err := deletion.Decode(record.Value)
		all = append(all, d)
		return err
	})
	// Rights that were granted topic by topic need not cover one that nobody has made.
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, err
	}
	stages := map[*cluster.Shard]map[uuid.UUID]deletion.Stage{}
	for _, shard := range layout.Shards {
		server, err := shard.Synced(ctx, schema.DeletionsTable)
		if err != nil {
			return nil, err
		}
		held, err := deletion.Load(ctx, c.Database, server)
		if err != nil {
			return nil, err
		}
		stages[shard], all = map[uuid.UUID]deletion.Stage{}, append(all, held...)
		for _, d := range held {
			stages[shard][d.ID] = d.Stage
		}
	}
	for _, d := range deletion.Latest(all) {
		d.Stage = min(d.Stage, deletion.Bounded)
		for _, shard := range layout.Shards {
			if stages[shard][d.ID] < d.Stage {
				if err := d.Save(ctx, c.Database, shard); err != nil {
					return nil, err
				}
			}
		}
		if slices.ContainsFunc(layout.Shards, func(shard *cluster.Shard) bool { return stages[shard][d.ID] < deletion.Done }) {
			unfinished = append(unfinished, d)
		}
	}
	return unfinished, nil
}

// finishDeletions removes the rows of each deletion that some shard has not done.
func (s *Service) finishDeletions(ctx context.Context, c *cluster.Cluster, layout cluster.Layout) error {
	unfinished, err := s.restoreDeletions(ctx, c, layout)
	if err != nil || len(unfinished) == 0 {
		return err
	}
	// This waits for no lock, as all that is stored meanwhile would be deleted too.
	if err := s.boundDeletions(ctx, layout, unfinished); err != nil {
		return err
	}
	return reshard.Rewrite(ctx, c, func(ctx context.Context, layout cluster.Layout) error {
		if err := checkConverted(ctx, c); err != nil {
			return err
		}
		// They have their bounds now, and the last holder of the lock may have finished them.
		unfinished, err := s.restoreDeletions(ctx, c, layout)
		if err != nil {
			return err
		}
		if err := s.awaitBatches(ctx); err != nil {
			return err
		}
		// One that was announced meanwhile is left to its own command.
		for _, d := range slices.DeleteFunc(unfinished, func(d deletion.Deletion) bool { return d.Stage < deletion.Bounded }) {
			for _, shard := range layout.Shards {
				if err := d.Erase(ctx, c.Database, shard, uint64(consumers.BatchAt(d.At))); err != nil {
					return err
				}
			}
			s.log.Debug("deletion done", "id", d.ID)
		}
		return nil
	})
}

// boundDeletions extends those that are only announced over every batch that has been intended. Any later batch
// finds the deletion before it is written. So no batch holds both deleted rows and ones that came afterwards.
func (s *Service) boundDeletions(ctx context.Context, layout cluster.Layout, unfinished []deletion.Deletion) error {
	readings, positions, err := s.positions(ctx)
	if err != nil {
		return err
	}
	for _, d := range slices.DeleteFunc(unfinished, func(d deletion.Deletion) bool { return d.Stage != deletion.Announced }) {
		for _, p := range positions {
			if d.Topic == readings.Name && topic.SameID(d.TopicID, readings.ID) && int(p.Partition) < len(d.Offsets) {
				d.Offsets[p.Partition] = max(d.Offsets[p.Partition], p.Mark.Offset, p.Mark.Pending.End)
			}
		}
		d.Stage = deletion.Bounded
		if err := s.publish(ctx, layout, d); err != nil {
			return err
		}
	}
	return nil
}

// awaitBatches returns once the batches that are pending or owed now are stored, or no insert that was begun for them can land.
func (s *Service) awaitBatches(ctx context.Context) error {
	return s.withKafka(func(client *kgo.Client) error {
		var reached []consumers.Position
		notice := time.AfterFunc(5*time.Second, func() {
			s.log.Info("waiting for batches that ingest has begun", "at_most", sinks.InsertHorizon)
		})
		defer notice.Stop()
		for giveUp := time.Now().Add(sinks.InsertHorizon); time.Now().Before(giveUp); {
			_, positions, err := s.source.Positions(ctx, client, s.config.Kafka.Group)
			if err != nil {
				return err
			}
			if reached == nil {
				reached = positions
			}
			isStored := func(then consumers.Position) bool {
				return int(then.Partition) >= len(positions) || positions[then.Partition].Mark.Needed() >= max(then.Mark.Offset, then.Mark.Pending.End)
			}
			if reached = slices.DeleteFunc(slices.Clone(reached), isStored); len(reached) == 0 {
				break
			}
			if err := pause.For(ctx, deletePoll); err != nil {
				return err
			}
		}
		return nil
	})
}
