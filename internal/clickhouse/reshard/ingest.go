package reshard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/kafka/topic"
)

// feed is the state of a consumer group on one topic.
type feed struct {
	topic      consumers.Topic
	partitions int
	hasMembers bool
	// marks were read after hasMembers.
	marks map[int32]consumers.Mark
}

// behind counts the partitions that may yet write a batch under a map older than the version, or that owe a shard one from before a time.
//
// A member that joins reads the map afresh. So in a group with no members, only
// a pending or owed batch can be behind, and a move needs no ingest to be running.
func (f feed) behind(version uint16, since time.Time) (partitions int) {
	for partition := range int32(f.partitions) {
		mark := f.marks[partition]
		owes := slices.ContainsFunc(mark.Owed, func(d consumers.Debt) bool {
			return d.First.Epoch() < consumers.Epoch(version) || d.First.Time().Before(since)
		})
		if owes || mark.Epoch < consumers.Epoch(version) && (f.hasMembers || mark.IsPending()) {
			partitions++
		}
	}
	return partitions
}

// readFeed returns the zero feed for a topic that does not exist.
func (r *run) readFeed(ctx context.Context, name, group string) (f feed, err error) {
	info, err := topic.Describe(ctx, r.Kafka, name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return f, nil
	}
	if err != nil {
		return f, fmt.Errorf("look up topic %s: %w", name, err)
	}
	groups, err := kadm.NewClient(r.Kafka).DescribeGroups(ctx, group)
	if err == nil {
		err = groups.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return f, fmt.Errorf("look up group %s: %w", group, err)
	}
	f = feed{topic: consumers.Topic{Name: name, ID: info.ID}, partitions: info.Partitions, hasMembers: len(groups[group].Members) > 0}
	f.marks, err = consumers.FetchMarks(ctx, r.Kafka, group, f.topic)
	return f, err
}

// checkFeeds makes sure that the groups that the move waits for are the ones that write to the database.
func (r *run) checkFeeds(ctx context.Context) error {
	ledger, err := r.shard(r.moving.Owners[0]).Synced(ctx, "batches")
	if err != nil {
		return err
	}
	var stored []struct {
		Name string `ch:"name"`
		ID   string `ch:"id"`
	}
	query := "SELECT DISTINCT toString(topic) AS name, toString(topic_id) AS id FROM " + r.Cluster.Database + ".batches"
	if err := ledger.Conn.Select(ctx, &stored, query); err != nil {
		return ledger.WrapError(err)
	}
	for _, t := range stored {
		group, known := r.Groups[t.Name]
		if !known {
			return fmt.Errorf("topic %[1]s has been stored in this database too: name its consumer group with --also %[1]s=GROUP", t.Name)
		}
		f, err := r.readFeed(ctx, t.Name, group)
		if err != nil {
			return err
		}
		if f.partitions > 0 && f.topic.ID.String() == t.ID && len(f.marks) == 0 {
			return fmt.Errorf("topic %s has been stored, but group %s has no commits for it: check kafka.group, or see 'ingest resume'", t.Name, group)
		}
	}
	return nil
}

// awaitIngest waits until no batch is still to be written under a map older than the version, which is published,
// and the shards have all that they are owed now.
func (r *run) awaitIngest(ctx context.Context, version uint16) error {
	began := time.Now()
	return r.await(ctx, func() (string, error) {
		for _, name := range slices.Sorted(maps.Keys(r.Groups)) {
			f, err := r.readFeed(ctx, name, r.Groups[name])
			behind := english.Plural(f.behind(version, began), "partition", "")
			switch {
			case isTransient(err) || kerr.IsRetriable(err):
				return "Kafka: " + err.Error(), nil
			case err != nil:
				return "", err
			case f.behind(version, began) == 0:
			case f.hasMembers:
				return fmt.Sprintf("ingest to take up shard map %d in %s of %s (if this lasts, see the members' logs)", version, behind, name), nil
			default:
				return fmt.Sprintf("an ingest member to be started, to finish a batch that is pending in %s of %s", behind, name), nil
			}
		}
		return "", nil
	})
}
