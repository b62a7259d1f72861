package topic

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Produce writes records to a topic, and returns once Kafka has them or ctx has ended.
func Produce(ctx context.Context, client *kgo.Client, name string, records ...*kgo.Record) (err error) {
	if err := ctx.Err(); err != nil {
		return err // Records that set out now would race with the caller's abort.
	}
	for _, record := range records {
		record.Topic = name
	}
	// An idempotent produce outlives its context, and ends at the latest with the client.
	result := make(chan error, 1)
	go func() { result <- client.ProduceSync(ctx, records...).FirstErr() }()
	select {
	case err = <-result:
	case <-ctx.Done():
		return fmt.Errorf("write to topic %s got no answer, and may still take effect: %w", name, ctx.Err())
	}
	if errors.Is(err, kerr.UnknownTopicID) {
		client.PurgeTopicsFromProducing(name) // It was made anew, and the client would keep to the old one forever.
	}
	if err != nil {
		return fmt.Errorf("write to topic %s: %w", name, err)
	}
	return nil
}
