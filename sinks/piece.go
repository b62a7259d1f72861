package sinks

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/uuid"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// piece is one insert: a block that becomes one part on one shard.
type piece struct {
	pieceKey
	table   string
	columns func(consumers.Topic) proto.Input
	rows    int
	// slots are those of its readings, folded or not. The batch's other pieces of the same table partition have none of them.
	slots []uint16
}

// deadPartition stands for the table of dead letters, which is not partitioned.
const deadPartition = math.MaxInt32

// name tells the piece from the batch's others on the same shard.
func (p piece) name() string {
	if p.partition == deadPartition {
		return "dead"
	}
	return fmt.Sprintf("%d.%d", p.partition, p.split)
}

func deadLetterPiece(shard shardmap.ShardID, id consumers.BatchID, letters []deadLetter) piece {
	slots := slices.Repeat([]uint16{uint16(shardmap.DeadLetterSlot)}, len(letters))
	columns := func(topic consumers.Topic) proto.Input {
		var (
			partition                    proto.ColInt32
			offset                       proto.ColInt64
			reason, source, key, payload proto.ColStr
			received                     = new(proto.ColDateTime64).WithPrecision(proto.PrecisionMilli).WithLocation(time.UTC)
			topicName                    = new(proto.ColStr).LowCardinality()
		)
		for _, letter := range letters {
			topicName.Append(topic.Name)
			partition.Append(letter.partition)
			offset.Append(letter.offset)
			received.Data = append(received.Data, proto.DateTime64(letter.received.UnixMilli()))
			reason.Append(letter.reason)
			source.Append(letter.source)
			key.AppendBytes(letter.key)
			payload.AppendBytes(letter.payload)
		}
		return proto.Input{
			{Name: "batch", Data: constantColumn{uint64(id), len(letters)}},
			{Name: "topic", Data: topicName},
			{Name: "topic_id", Data: proto.ColUUID(slices.Repeat([]uuid.UUID{topic.ID}, len(letters)))},
			{Name: "partition", Data: partition},
			{Name: "offset", Data: offset},
			{Name: "received", Data: received},
			{Name: "reason", Data: reason},
			{Name: "source", Data: source},
			{Name: "key", Data: key},
			{Name: "payload", Data: payload},
			{Name: "slot", Data: proto.ColUInt16(slots)},
		}
	}
	return piece{pieceKey: pieceKey{shard: shard, partition: deadPartition}, table: schema.DeadLettersTable, rows: len(letters), columns: columns, slots: slots}
}
