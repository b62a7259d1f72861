package sinks

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/deletion"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

const (
	// noticeAge is how old the notices may be for anything but a write. Each write reads them, and so saves the next poll.
	noticeAge = time.Second
	// identityAge is how long a shard's clock and retention are taken to hold.
	identityAge = 10 * time.Second
)

// notices is what other processes have left on the shards for a sink: the devices that roam, and the deletions.
type notices struct {
	mu sync.Mutex
	// roaming gives, by its hash, the first batch in which a device had readings outside its home partition.
	roaming map[uint64]uint64
	// all are the deletions, and deletions what they mean for the records of topic.
	all       []deletion.Deletion
	deletions *deletion.Filter
	topic     consumers.Topic
	read      map[shardmap.ShardID]polledCounts
}

// polledCounts is what a shard held when it was last polled.
type polledCounts struct {
	polled, identified time.Time
	// These count rows.
	roaming, deletions, unconverted uint64
}

// poll reads what is new on a shard, unless that was done within maxAge. One small query tells that nothing is.
func (s *ClickHouse) poll(ctx context.Context, shard *cluster.Shard, maxAge time.Duration) error {
	n := &s.notices
	n.mu.Lock()
	last, isKnown := n.read[shard.ID()]
	n.mu.Unlock()
	if time.Since(last.polled) < maxAge {
		return nil
	}
	now, newest := last, uint16(0)
	now.polled = time.Now()
	server, err := shard.Synced(ctx, "shard_maps", schema.RoamingTable, schema.DeletionsTable)
	if err != nil {
		return err
	}
	count := func(table string) string {
		return fmt.Sprintf("(SELECT count() FROM %s.%s)", s.options.Database, table)
	}
	unconverted := "toUInt64(0)"
	if !isKnown || last.unconverted > 0 {
		unconverted = count(schema.ValuesTable)
	}
	query := fmt.Sprintf("SELECT max(version), %s, %s, %s FROM %s.shard_maps", count(schema.RoamingTable), count(schema.DeletionsTable), unconverted, s.options.Database)
	if err := server.Conn.QueryRow(ctx, query).Scan(&newest, &now.roaming, &now.deletions, &now.unconverted); err != nil {
		return server.WrapError(err)
	}
	if newest != shard.MapVersion() || time.Since(last.identified) > identityAge {
		if err := shard.Identify(ctx); err != nil {
			return err
		}
		now.identified = now.polled
	}
	var (
		roaming, batches []uint64
		deletions        []deletion.Deletion
	)
	if now.roaming != last.roaming {
		// A row can be there a while after the time that it was given.
		query := fmt.Sprintf("SELECT groupArray(device_hash), groupArray(batch) FROM %s.%s WHERE noted >= ?", s.options.Database, schema.RoamingTable)
		since := int64(0)
		if isKnown {
			since = shard.ServerTime(last.polled).Add(-InsertHorizon).Unix()
		}
		if err := server.Conn.QueryRow(ctx, query, since).Scan(&roaming, &batches); err != nil {
			return server.WrapError(err)
		}
	}
	if now.deletions != last.deletions {
		if deletions, err = deletion.Load(ctx, s.options.Database, server); err != nil {
			return err
		}
	}
	n.addRoaming(roaming, batches)
	n.learn(shard.ID(), now, deletions)
	return nil
}

func (s *ClickHouse) pollAll(ctx context.Context, shards []*cluster.Shard, maxAge time.Duration) (answered []*cluster.Shard, err error) {
	return s.onEach(ctx, shards, func(ctx context.Context, shard *cluster.Shard) error { return s.poll(ctx, shard, maxAge) })
}

func (n *notices) learn(shard shardmap.ShardID, now polledCounts, deletions []deletion.Deletion) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.read == nil {
		n.read = map[shardmap.ShardID]polledCounts{}
	}
	if n.read[shard] = now; len(deletions) > 0 {
		n.all = deletion.Latest(slices.Concat(n.all, deletions))
		n.deletions = deletion.NewFilter(n.all, n.topic.Name, n.topic.ID)
	}
}

func (n *notices) addRoaming(devices, batches []uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.roaming == nil {
		n.roaming = map[uint64]uint64{}
	}
	for i, device := range devices {
		if first, known := n.roaming[device]; !known || batches[i] < first {
			n.roaming[device] = batches[i]
		}
	}
}

func (n *notices) isConverting(shard *cluster.Shard) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	read, isKnown := n.read[shard.ID()]
	return !isKnown || read.unconverted > 0
}

// filter returns the deletions for the topic that was last named.
func (n *notices) filter() *deletion.Filter {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.deletions
}

// filterFor is [notices.filter] after naming a topic.
func (n *notices) filterFor(topic consumers.Topic) *deletion.Filter {
	n.mu.Lock()
	defer n.mu.Unlock()
	if topic != n.topic {
		n.topic, n.deletions = topic, deletion.NewFilter(n.all, topic.Name, topic.ID)
	}
	return n.deletions
}

// markRoaming sets roams on the devices that are known to. It returns those that roam and are not known to,
// and reports whether it had to set any.
func (n *notices) markRoaming(id consumers.BatchID, devices []deviceFacts) (unnoted []uint64, marked bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i := range devices {
		d := &devices[i]
		if first, known := n.roaming[d.hash]; known && !d.roams {
			d.roams, d.isOrderedByTimestamp, marked = true, first <= uint64(id), true
		} else if !known && d.roams {
			unnoted = append(unnoted, d.hash)
		}
	}
	return unnoted, marked
}

// noteRoaming tells the other members of devices that roam, and returns the shards that have the note.
func (s *ClickHouse) noteRoaming(ctx context.Context, shards []*cluster.Shard, id consumers.BatchID, devices []uint64) (noted []*cluster.Shard, err error) {
	if len(devices) == 0 {
		return shards, nil
	}
	batches := slices.Repeat(proto.ColUInt64{uint64(id)}, len(devices))
	noted, err = s.onEach(ctx, shards, func(ctx context.Context, shard *cluster.Shard) error {
		return s.insertNote(ctx, shard, schema.RoamingTable, proto.Input{{Name: "device_hash", Data: proto.ColUInt64(devices)}, {Name: "batch", Data: batches}})
	})
	if len(noted) > 0 {
		s.notices.addRoaming(devices, batches)
	}
	return noted, err
}
