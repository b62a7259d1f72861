package sinks

import (
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/uuid"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// piece is one insert: a block that becomes one part on one shard.
type piece struct {
	shard shardmap.ShardID
	table string
	// name tells the piece from the batch's others in the same table.
	name    string
	columns func(consumers.Topic) proto.Input
	rows    int
	// probe is a condition that some row meets if, and only if, the piece is stored.
	probe probe
	// partition and slots, which has one for each row, say where a piece of readings lies.
	partition int32
	slots     []uint16
}

type probe struct {
	condition string
	arguments []any
}

func deadLetterPiece(shard shardmap.ShardID, id consumers.BatchID, letters []deadLetter) piece {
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
			{Name: "slot", Data: proto.ColUInt16(slices.Repeat([]uint16{uint16(shardmap.DeadLetterSlot)}, len(letters)))},
		}
	}
	return piece{
		shard: shard, table: "dead_letters_local", name: "dead", rows: len(letters), columns: columns,
		probe: probe{"batch = ?", []any{uint64(id)}},
	}
}
