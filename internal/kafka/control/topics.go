// Package control carries the topics that go with a readings topic.
//
// The rules topic holds every [Change] that operators made. It never expires,
// so it is their history too. The reports topic holds each gateway's recent
// [Report]s, and the refusals topic its [RefusalList]s. All have one
// partition, and their messages are versioned JSON.
package control

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/topic"
)

// reportRetention is far longer than anything reads back.
const reportRetention = 10 * time.Minute

// Topics names the control topics of a readings topic.
type Topics struct {
	Readings string
	// Replication applies if they have to be created, as in [topic.Spec].
	Replication int
}

// Rules returns the topic of the operators' changes.
func (t Topics) Rules() topic.Spec {
	return topic.Spec{Name: t.Readings + ".salt-rules", Partitions: 1, Replication: t.Replication}
}

// Reports returns the topic of the gateways' reports.
func (t Topics) Reports() topic.Spec {
	return topic.Spec{
		Name: t.Readings + ".salt-reports", Partitions: 1, Replication: t.Replication,
		Retention: reportRetention, SegmentAge: reportRetention,
	}
}

// Append stores changes durably and in order, or none if any is invalid.
func (t Topics) Append(ctx context.Context, client *kgo.Client, changes ...Change) error {
	rules := t.Rules()
	records := make([]*kgo.Record, len(changes))
	for i, change := range changes {
		value, err := encode(change)
		if err != nil {
			return err
		}
		records[i] = &kgo.Record{Key: []byte(change.Device), Value: value}
	}
	if _, err := topic.Ensure(ctx, client, rules); err != nil {
		return err
	}
	return topic.Produce(ctx, client, rules.Name, records...)
}

// MarkCreated records that saltline created the readings topic, which lets
// gateways salt it without being told to.
func (t Topics) MarkCreated(ctx context.Context, client *kgo.Client, topicID [16]byte) error {
	err := t.Append(ctx, client, Change{Action: ActionCreated, At: time.Now().UTC(), By: "saltline", TopicID: formatTopicID(topicID)})
	if err != nil {
		return fmt.Errorf("topic %s was created, but could not be marked as saltline's own; to have it salted, set salting.mode to auto: %w", t.Readings, err)
	}
	return nil
}

// Send offers a report to the other gateways without waiting. One that the
// client has no room for, or cannot deliver, is dropped: the next replaces it.
func (t Topics) Send(client *kgo.Client, report Report) error {
	value, err := encode(report)
	if err != nil {
		return err
	}
	client.TryProduce(context.Background(), &kgo.Record{Topic: t.Reports().Name, Key: []byte(report.Gateway), Value: value}, nil)
	return nil
}
