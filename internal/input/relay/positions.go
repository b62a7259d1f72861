package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
)

const (
	positionFormat = 1
	// compactAfter bounds how many outdated positions a starting relay reads.
	compactAfter = 10 * time.Minute
)

// position says how far a group has relayed a partition. It is written in the
// transaction that commits the group's offset and, unlike that, never expires.
type position struct {
	Format    int       `json:"saltline"`
	Group     string    `json:"group"`
	Topic     string    `json:"topic"`
	TopicID   uuid.UUID `json:"topic_id"`
	Partition int32     `json:"partition"`
	Next      int64     `json:"next"`
}

func decodePosition(value []byte) (p position, err error) {
	if err = json.Unmarshal(value, &p); p.Format > positionFormat {
		err = fmt.Errorf("it has format %d, and this release reads up to %d: upgrade this program", p.Format, positionFormat)
	}
	return p, err
}

// positions keeps one group's positions in a compacted topic.
type positions struct {
	cluster config.Kafka
	group   string
	topic   string
	sources map[string]uuid.UUID // the id of each source topic
}

// openPositions looks up the source topics, and creates the topic of positions if it is missing.
func openPositions(ctx context.Context, client *kgo.Client, cluster config.Kafka, settings config.Relay) (*positions, error) {
	p := &positions{cluster: cluster, group: settings.Group, topic: cluster.Topic + ".relayed", sources: map[string]uuid.UUID{}}
	for _, name := range settings.Topics {
		source, err := topic.Describe(ctx, client, name)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, fatalError{fmt.Errorf("relay.topics: there is no topic %s", name)}
		} else if err != nil {
			return nil, fmt.Errorf("look up topic %s: %w", name, err)
		}
		p.sources[name] = source.ID
	}
	_, err := topic.Ensure(ctx, client, topic.Spec{
		Name: p.topic, Partitions: 1, Replication: cluster.Replication, Compact: true, SegmentAge: compactAfter,
	})
	return p, err
}

func (p *positions) record(at kadm.Offset) *kgo.Record {
	value, _ := json.Marshal(position{positionFormat, p.group, at.Topic, p.sources[at.Topic], at.Partition, at.At}) // These are only strings and numbers.
	return &kgo.Record{Key: fmt.Appendf(nil, "%s/%s/%d", p.group, at.Topic, at.Partition), Value: value}
}

// write produces the positions, in the client's transaction if it has one.
func (p *positions) write(ctx context.Context, client *kgo.Client, offsets kadm.Offsets) error {
	var records []*kgo.Record
	offsets.Each(func(at kadm.Offset) { records = append(records, p.record(at)) })
	return topic.Produce(ctx, client, p.topic, records...)
}

// read returns the positions in the source topics, less those in an earlier topic of the same name.
func (p *positions) read(ctx context.Context) (kadm.Offsets, error) {
	var offsets kadm.Offsets
	err := connect.ReadCommitted(ctx, p.cluster, p.topic, func(record *kgo.Record) error {
		at, err := decodePosition(record.Value)
		if err != nil {
			return fatalError{err}
		}
		if id, isSource := p.sources[at.Topic]; isSource && at.Group == p.group && topic.SameID(at.TopicID, id) {
			offsets.Delete(at.Topic, at.Partition) // Adding alone would keep the higher one.
			offsets.AddOffset(at.Topic, at.Partition, at.Next, -1)
		}
		return nil
	})
	return offsets, err
}

// check fails for good if the group would read again what it has relayed.
func (p *positions) check(ctx context.Context, client *kgo.Client) error {
	relayed, err := p.read(ctx)
	if err != nil || len(relayed) == 0 {
		return err
	}
	// Fetched second, the offsets of a sound group cannot be the older of the two.
	committed, err := kadm.NewClient(client).FetchOffsets(kadm.RequireStable(ctx), p.group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("fetch the offsets of group %s: %w", p.group, err)
	}
	for _, want := range relayed.Sorted() {
		var state string
		switch got, found := committed.Lookup(want.Topic, want.Partition); {
		case errors.Is(got.Err, kerr.UnstableOffsetCommit): // Another relay is committing it.
			continue
		case got.Err != nil:
			return fmt.Errorf("fetch the offsets of group %s: %w", p.group, got.Err)
		case !found || got.At < 0:
			state = "has expired or was deleted"
		case got.At < want.At:
			state = fmt.Sprintf("was set back to %d", got.At)
		default:
			continue
		}
		return fatalError{fmt.Errorf("partition %d of %s was relayed up to offset %d, but the offset of group %s %s, so going on would store readings twice: "+
			"choose a position with 'producer relay resume --from stored', or see its --help", want.Partition, want.Topic, want.At, p.group, state)}
	}
	return nil
}
