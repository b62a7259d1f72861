package sinks

import (
	"context"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// settleTimeout allows for the lookups of a backlog's largest batch.
const settleTimeout = 5 * time.Minute

// finish is [batch.settle], unless the batch took a device for its own that another member has begun to write.
// That one noted the device before its insert. So if there is no note after this one's, it will see both rows.
func (b *batch) finish(ctx context.Context, shards []*cluster.Shard) (settled []*cluster.Shard, err error) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if b.sink.session != nil && !b.sink.isSole() {
		if shards, err = b.sink.pollAll(ctx, shards, 0); err != nil {
			return nil, err
		}
		if _, marked := b.sink.notices.markRoaming(b.id, b.lookup.facts); marked {
			return nil, nil
		}
	}
	return b.settle(ctx, shards)
}

func (b *batch) hasRoamingUnsettled() bool {
	return slices.ContainsFunc(b.unsettled, func(q probe) bool { return b.lookup.facts[q.device].roams })
}

// settle looks again at the points where the batch has replaced a value, or where another writer may have
// stored a copy at the same moment, and lists the values that lost. Of two writers, the second to get here
// sees both rows. It goes by stored rows alone, so it can be repeated. It returns the shards that took part.
func (b *batch) settle(ctx context.Context, shards []*cluster.Shard) (settled []*cluster.Shard, err error) {
	n := *b.lookup
	n.shards = shards
	for probes := range slices.Chunk(b.unsettled, probesAtOnce) {
		stored, err := n.versions(ctx, probes)
		if err != nil {
			return nil, err
		}
		lists := map[shardmap.ShardID]*replacedValues{}
		for _, q := range probes {
			key := n.keyOf(q)
			for _, lost := range resolve(stored[key], expectsNone) {
				for _, shard := range holders(b.layout, shardmap.Slot(lost.of.slot)) {
					if lists[shard] == nil {
						lists[shard] = new(replacedValues)
					}
					lists[shard].add(&n, q, lost)
				}
			}
			delete(stored, key)
		}
		n.shards, err = b.sink.onEach(ctx, n.shards, func(ctx context.Context, shard *cluster.Shard) error {
			if list := lists[shard.ID()]; list != nil {
				defer b.sink.countListed(len(list.times))
				return b.sink.insertNote(ctx, shard, schema.ReplacedTable, list.input())
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return n.shards, nil
}

// longList is how many listed values begin to slow queries down.
const longList = 100_000

func (s *ClickHouse) countListed(values int) {
	if total := s.listed.Add(int64(values)); total/longList != (total-int64(values))/longList {
		select {
		case s.listGrew <- struct{}{}:
		default:
		}
	}
}

// ListGrew signals when the sink has listed so many replaced values that they should be marked soon.
func (s *ClickHouse) ListGrew() <-chan struct{} { return s.listGrew }

// replacedValues are rows for [schema.ReplacedTable].
type replacedValues struct {
	devices, tags, metrics proto.ColStr
	times                  []proto.DateTime64
	batches, sequences     proto.ColUInt64
}

func (r *replacedValues) add(n *lookup, at probe, lost hiddenValue) {
	r.devices.AppendBytes(n.devices.word(at.device))
	r.tags.AppendBytes(n.tags.word(at.tags))
	r.metrics.Append(lost.metric)
	r.times = append(r.times, proto.DateTime64(at.nanos))
	r.batches, r.sequences = append(r.batches, lost.of.batch), append(r.sequences, lost.of.arrival.Sequence())
}

func (r *replacedValues) input() proto.Input {
	return proto.Input{
		{Name: "device", Data: r.devices},
		{Name: "ts", Data: (&proto.ColDateTime64{Data: r.times}).WithPrecision(proto.PrecisionNano).WithLocation(time.UTC)},
		{Name: "tags", Data: r.tags},
		{Name: "batch", Data: r.batches},
		{Name: "sequence", Data: r.sequences},
		{Name: "metric", Data: r.metrics},
		{Name: "listing", Data: constantColumn{uint64(time.Now().UnixNano()), len(r.times)}},
	}
}
