package deadletters

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
)

const receiptsFormat = 1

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
	replayed := map[receipt]bool{}
	err := connect.ReadCommitted(ctx, cfg, receiptsTopic(cfg).Name, func(record *kgo.Record) error {
		receipts, err := decodeReceipts(record.Value)
		for _, r := range receipts {
			replayed[r] = true
		}
		return err
	})
	return replayed, err
}
