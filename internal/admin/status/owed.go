package status

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
)

// oldestOwed returns the time of the first record that each shard is owed and that Kafka still holds.
func (m *Monitor) oldestOwed(ctx context.Context, s topicState) (map[consumers.Shard]time.Time, error) {
	starts := map[consumers.Shard]map[int32]int64{}
	for _, p := range s.positions {
		for _, debt := range p.Mark.Owed {
			if start := max(debt.Start, p.Start); start < min(debt.End, p.End) {
				if starts[debt.Shard] == nil {
					starts[debt.Shard] = map[int32]int64{}
				}
				starts[debt.Shard][p.Partition] = start
			}
		}
	}
	oldest := map[consumers.Shard]time.Time{}
	for shard, offsets := range starts {
		times, err := m.source.Timestamps(ctx, s.topic, offsets)
		if err != nil {
			return nil, err
		}
		oldest[shard] = slices.MinFunc(slices.Collect(maps.Values(times)), time.Time.Compare)
	}
	return oldest, nil
}

// shardLags lists the shards that hold slots or are owed records. None is less behind than the group.
func (s topicState) shardLags(now time.Time, groupLag float64, shards reshard.Status) []ShardLag {
	lags := []ShardLag{}
	for _, shard := range shards.Shards {
		if shard.Slots+shard.Incoming > 0 {
			lags = append(lags, ShardLag{ID: shard.ID, Addr: shard.Addr, LagSeconds: groupLag})
		}
	}
	for _, p := range s.positions {
		for _, debt := range p.Mark.Owed {
			i := slices.IndexFunc(lags, func(lag ShardLag) bool { return lag.ID == debt.Shard.String() })
			if i < 0 {
				i, lags = len(lags), append(lags, ShardLag{ID: debt.Shard.String(), LagSeconds: groupLag})
			}
			lags[i].OwedRecords += debt.End - debt.Start
			if oldest, known := s.oldestOwed[debt.Shard]; known {
				lags[i].LagSeconds = max(groupLag, now.Sub(oldest).Seconds())
			}
		}
	}
	return lags
}
