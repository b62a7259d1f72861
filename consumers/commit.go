package consumers

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// errRejoin marks a failure after which this member id must not be used again.
var errRejoin = errors.New("rejoining the group")

// generation is a member's right to commit, for the length of one assignment.
type generation struct {
	client *kgo.Client
	group  string
	member string
	number int32

	// topic is the life of the topic that the assignment was first served for.
	topic       Topic
	coordinator *kgo.Broker
}

func currentGeneration(client *kgo.Client, group string) *generation {
	g := &generation{client: client, group: group}
	g.member, g.number = client.GroupMetadata()
	return g
}

// commit sends the marks once. A commit that failed may still land, and would
// then undo any later one of the same generation. So there is no retry, not
// even the client's own, and any failure ends the membership.
func (g *generation) commit(ctx context.Context, topic Topic, marks map[int32]Mark) error {
	if len(marks) == 0 {
		return nil
	}
	if err := g.send(ctx, topic, marks); err != nil {
		return fmt.Errorf("commit failed, %w: %w", errRejoin, err)
	}
	return nil
}

func (g *generation) send(ctx context.Context, topic Topic, marks map[int32]Mark) error {
	if g.coordinator == nil {
		find := kmsg.NewPtrFindCoordinatorRequest()
		find.CoordinatorKey = g.group
		found, err := find.RequestWith(ctx, g.client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(found.ErrorCode); err != nil {
			return err
		}
		g.coordinator = g.client.Broker(int(found.NodeID))
	}
	offsets := kmsg.NewOffsetCommitRequestTopic()
	offsets.Topic, offsets.TopicID = topic.Name, topic.ID
	for partition, mark := range marks {
		metadata, err := mark.metadata()
		if err != nil {
			return err
		}
		offset := kmsg.NewOffsetCommitRequestTopicPartition()
		offset.Partition, offset.Offset, offset.Metadata = partition, mark.Offset, &metadata
		offsets.Partitions = append(offsets.Partitions, offset)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation = g.group, g.member, g.number
	request.Topics = append(request.Topics, offsets)
	response, err := request.RequestWith(ctx, g.coordinator)
	if err != nil {
		return err
	}
	acknowledged := 0
	for _, answers := range response.Topics {
		for _, answer := range answers.Partitions {
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				return fmt.Errorf("partition %d: %w", answer.Partition, err)
			}
			acknowledged++
		}
	}
	if acknowledged != len(marks) {
		return fmt.Errorf("the broker answered for %d of %d partitions", acknowledged, len(marks))
	}
	return nil
}

// check fails unless this is still the group's generation.
func (g *generation) check(ctx context.Context) error {
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID, request.Generation = g.group, g.member, g.number
	response, err := request.RequestWith(ctx, g.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func isGroupUnknown(err error) bool { return errors.Is(err, kerr.GroupIDNotFound) }
