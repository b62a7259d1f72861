package stack

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/local/embedded"
)

// budget is how much of the readings' topic the broker keeps once it is stored.
type budget struct{ bytes, batches int64 }

// logBudget bounds a start of the broker, which reads the whole log: the bytes
// bound its time, and the record batches its memory, at about 400 bytes each.
var logBudget = budget{bytes: 2 << 30, batches: 300_000}

// cuts takes the segments of each partition, and returns the offsets before which
// the oldest of them exceed the budget. A partition's newest segment always stays.
func (b budget) cuts(partitions [][]embedded.Segment) map[int32]int64 {
	type sealedSegment struct {
		embedded.Segment
		partition int32
		end       int64
	}
	var sealed []sealedSegment
	for partition, segments := range partitions {
		for i, segment := range segments {
			b.bytes, b.batches = b.bytes-segment.Bytes, b.batches-segment.Batches
			if i > 0 {
				sealed = append(sealed, sealedSegment{segments[i-1], int32(partition), segment.Start})
			}
		}
	}
	slices.SortStableFunc(sealed, func(x, y sealedSegment) int { return x.Modified.Compare(y.Modified) })
	cuts := map[int32]int64{}
	for _, oldest := range sealed {
		if b.bytes >= 0 && b.batches >= 0 {
			break
		}
		b.bytes, b.batches = b.bytes+oldest.Bytes, b.batches+oldest.Batches
		cuts[oldest.partition] = max(cuts[oldest.partition], oldest.end)
	}
	return cuts
}

// trimmer deletes the oldest records of a log that is over its budget, if they are safely stored.
type trimmer struct {
	budget budget
	broker *embedded.Broker
	client *kgo.Client
	shards *cluster.Cluster
	source consumers.Source
	group  string

	// commits are those of the last call.
	commits map[int32]int64
}

// trim trusts the commits only if they have moved since the last call. A member is then
// storing, and it has checked them against every shard. While ingest is stopped, or a
// shard has broken parts, 'ingest resume' may need all that the log holds.
func (t *trimmer) trim(ctx context.Context) error {
	_, positions, err := t.source.Positions(ctx, t.client, t.group)
	if err != nil {
		return err
	}
	segments, commits := make([][]embedded.Segment, len(positions)), map[int32]int64{}
	for _, p := range positions {
		// Only a member's commit names an epoch. That of a resume or of another program proves nothing.
		if p.Mark.Epoch != 0 {
			commits[p.Partition] = p.Mark.Needed()
		}
		if segments[p.Partition], err = t.broker.Segments(t.source.Topic, p.Partition); err != nil {
			return err
		}
	}
	storing := t.commits != nil && !maps.Equal(commits, t.commits)
	t.commits = commits

	var cuts kadm.Offsets
	for partition, cut := range t.budget.cuts(segments) {
		// The last record stays, for the reason that sweep gives.
		if cut = min(cut, commits[partition], positions[partition].End-1); cut > positions[partition].Start {
			cuts.AddOffset(t.source.Topic, partition, cut, -1)
		}
	}
	if !storing || len(cuts) == 0 {
		return nil
	}
	detached, err := t.shards.DetachedParts(ctx)
	if err != nil || slices.ContainsFunc(detached, func(parts cluster.DetachedParts) bool { return parts.Broken }) {
		return err
	}
	deleted, err := kadm.NewClient(t.client).DeleteRecords(ctx, cuts)
	return errors.Join(err, deleted.Error())
}
