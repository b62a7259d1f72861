package whatif

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/reading"
)

// patience is how long Kafka may stay silent.
const patience = 30 * time.Second

const otherSources = "try another --topic, a --file, or a simulated fleet such as --hot 0.2"

// FromTopic samples about that many of the topic's latest records, and returns
// the number of its partitions too. It joins no group and writes nothing.
func FromTopic(ctx context.Context, cfg config.Kafka, readings int) (sample *Sample, partitions int, err error) {
	client, err := connect.Kafka(ctx, cfg, kgo.KeepControlRecords(), kgo.FetchMaxBytes(4<<20))
	if err != nil {
		return nil, 0, err
	}
	defer client.Close()
	starts, ends, err := latest(ctx, kadm.NewClient(client), cfg.Topic, int64(readings))
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, 0, fmt.Errorf("topic %s does not exist: %s", cfg.Topic, otherSources)
	} else if err != nil {
		return nil, 0, fmt.Errorf("topic %s: %w", cfg.Topic, err)
	}
	unread := make(map[int32]kgo.Offset)
	for partition, start := range starts {
		if start.Offset < ends[partition].Offset {
			unread[partition] = kgo.NewOffset().At(start.Offset)
		}
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{cfg.Topic: unread})

	sample = new(Sample)
	var sampler recordSampler
	for finished := make(map[int32]bool); len(finished) < len(unread); {
		poll, cancel := context.WithTimeout(ctx, patience)
		fetches := client.PollFetches(poll)
		cancel()
		if err := fetches.Err(); err != nil {
			return nil, 0, fmt.Errorf("read topic %s: %w", cfg.Topic, err)
		}
		for record := range fetches.RecordsAll() {
			end := ends[record.Partition].Offset
			if record.Offset < end {
				sampler.add(sample, record)
			}
			if record.Offset >= end-1 {
				finished[record.Partition] = true
			}
		}
	}
	if len(sample.readings) == 0 {
		return nil, 0, fmt.Errorf("topic %s holds no readings or keys to go by: %s", cfg.Topic, otherSources)
	}
	return sample, len(ends), nil
}

type offsets = map[int32]kadm.ListedOffset

// latest searches for the time since which the topic took about that many
// records. The same number from each partition would hide the very skew that
// is looked for.
func latest(ctx context.Context, admin *kadm.Client, topic string, records int64) (starts, ends offsets, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	listed, err := admin.ListEndOffsets(ctx, topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, nil, err
	}
	ends = listed[topic]
	var count int64
	early, late := int64(0), time.Now().AddDate(1, 0, 0).UnixMilli()
	for since := early; late-early > 1; since = (early + late) / 2 {
		listed, err := admin.ListOffsetsAfterMilli(ctx, since, topic)
		if err = errors.Join(err, listed.Error()); err != nil {
			return nil, nil, err
		}
		var found int64
		for partition, start := range listed[topic] {
			found += max(0, ends[partition].Offset-start.Offset)
		}
		if found < records && since > 0 {
			late = since
			continue
		}
		if early, starts, count = since, listed[topic], found; found <= records+records/10 {
			break
		}
	}
	// Time cannot cut finer than a millisecond, so the rest is cut in proportion.
	for partition, start := range starts {
		if length := ends[partition].Offset - start.Offset; count > records {
			start.Offset += length - int64(float64(length)*float64(records)/float64(count))
			starts[partition] = start
		}
	}
	return starts, ends, nil
}

type recordSampler struct {
	decoder reading.Decoder
	reading reading.Reading
}

// add goes by the key of a record that is no reading, so that any keyed topic can be looked at.
func (s *recordSampler) add(sample *Sample, record *kgo.Record) {
	if record.Attrs.IsControl() {
		return
	}
	if err := s.decoder.Decode(record.Value, &s.reading); err == nil && s.reading.Device != "" {
		sample.add(s.reading.Device, hotdetect.Weight(max(1, len(s.reading.Values)), len(record.Value)))
		return
	}
	id, _, ok := reading.ParseKey(record.Key)
	if !ok {
		id = record.Key
	}
	if len(id) > 0 {
		sample.add(string(id), hotdetect.Weight(1, len(record.Value)))
	}
}
