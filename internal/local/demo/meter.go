package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/reading"
)

// sample is one record of the topic.
type sample struct {
	at        time.Time
	partition int32
	hot       bool
}

// meter measures the partitions' load by reading the topic back, so that the
// chart shows what Kafka holds and not what the planner meant.
type meter struct {
	client   *kgo.Client
	samples  []sample
	latest   []time.Time // by partition
	saltedAt time.Time   // of the hot device's first salted reading
}

func (m *meter) poll(ctx context.Context) error {
	fetches := m.client.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		return fmt.Errorf("read the topic back: %w", err)
	}
	for record := range fetches.RecordsAll() {
		at := record.Timestamp
		device, salt, ok := reading.ParseKey(record.Key)
		if !ok {
			return errors.New("the topic holds a record with no reading's key")
		}
		hot := string(device) == hotDevice
		if hot && salt != 0 && (m.saltedAt.IsZero() || at.Before(m.saltedAt)) {
			m.saltedAt = at
		}
		m.samples = append(m.samples, sample{at, record.Partition, hot})
		m.latest[record.Partition] = at
	}
	return nil
}

// awaitSalt reads until the hot device is salted.
func (m *meter) awaitSalt(ctx context.Context) error {
	for m.saltedAt.IsZero() {
		if err := m.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

// measure returns the load of the readings taken in [from, until), once every
// partition has been read past them.
func (m *meter) measure(ctx context.Context, from, until time.Time) (load, error) {
	for slices.ContainsFunc(m.latest, until.After) {
		if err := m.poll(ctx); err != nil {
			return nil, err
		}
	}
	measured := make(load, len(m.latest))
	for _, s := range m.samples {
		if s.at.Before(from) || !s.at.Before(until) {
			continue
		}
		measured[s.partition].all++
		if s.hot {
			measured[s.partition].hot++
		}
	}
	return measured, nil
}
