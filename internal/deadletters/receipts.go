package deadletters

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/config"
	"github.com/saltline/saltline/internal/kafka"
	"github.com/saltline/saltline/internal/topic"
)

const (
	receiptsFormat = 1
	// fetchPatience is how long to wait for a broker that sends no receipts.
	fetchPatience = 30 * time.Second
)

// receipt says that a letter was replayed. Its time tells apart two records
// that had one offset, which happens after a broker has lost data.
type receipt struct {
	TopicID   uuid.UUID `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Received  int64     `json:"received"` // Unix milliseconds.
}

func receiptFor(l Letter) receipt {
	return receipt{l.TopicID, l.ID.Partition, l.ID.Offset, l.Received.UnixMilli()}
}

// receiptsMessage is the record that each transaction of a replay adds to the topic of receipts.
type receiptsMessage struct {
	Format  int       `json:"saltline"`
	Letters []receipt `json:"letters"`
}

// receiptsTopic never expires, as dead letters do not.
func receiptsTopic(cfg config.Kafka) topic.Spec {
	return topic.Spec{Name: cfg.Topic + ".replays", Partitions: 1, Replication: cfg.Replication}
}

func encodeReceipts(receipts []receipt) ([]byte, error) {
	return json.Marshal(receiptsMessage{receiptsFormat, receipts})
}

func decodeReceipts(value []byte) ([]receipt, error) {
	var message receiptsMessage
	err := json.Unmarshal(value, &message)
	if message.Format > receiptsFormat {
		return nil, fmt.Errorf("it has format %d, and this release reads up to %d: upgrade this program", message.Format, receiptsFormat)
	}
	return message.Letters, err
}

// readReceipts returns every committed receipt. No transaction may be open.
func readReceipts(ctx context.Context, cfg config.Kafka) (map[receipt]bool, error) {
	name := receiptsTopic(cfg).Name
	client, err := kafka.Connect(ctx, cfg, kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords()) // The last offset is always a transaction's marker.
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, name)
	end, found := ends.Lookup(name, 0)
	if err != nil || !found || end.Err != nil {
		return nil, fmt.Errorf("find the end of topic %s: %w", name, errors.Join(err, ends.Error()))
	}
	replayed := map[receipt]bool{}
	for next := int64(0); next < end.Offset; {
		pollCtx, cancel := context.WithTimeout(ctx, fetchPatience)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("read topic %s: %w", name, err)
		}
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; record.Attrs.IsControl() {
				continue
			}
			receipts, err := decodeReceipts(record.Value)
			if err != nil {
				return nil, fmt.Errorf("read offset %d of topic %s: %w", record.Offset, name, err)
			}
			for _, r := range receipts {
				replayed[r] = true
			}
		}
	}
	return replayed, nil
}
