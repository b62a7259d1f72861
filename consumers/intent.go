package consumers

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/saltline/saltline/internal/kafka/topic"
)

// Topic is one life of a topic: one that is deleted and made again has a new id.
type Topic struct {
	Name string
	ID   uuid.UUID // Zero on a broker that has no topic ids.
}

// hasID reports whether an id that was seen earlier is that of this life of the topic.
func (t Topic) hasID(id uuid.UUID) bool { return topic.SameID(t.ID, id) }

// Range is the offsets from Start up to, but not including, End.
type Range struct {
	Partition  int32
	Start, End int64
}

// Intent is all that it takes to build a batch again.
type Intent struct {
	Topic  Topic
	Batch  BatchID
	Ranges []Range // By partition.
	Terms  string
	// OwedSince is the oldest batch that the member still owed to any shard, or 0. A sink
	// notes it, since a backup that has this batch may lack rows from that one on.
	OwedSince BatchID
}

// Entry is a batch in a sink's ledger.
type Entry struct {
	Intent
	// Truncated means that Kafka lost records of the batch, and that Ranges are what it kept.
	Truncated bool
}

// Epoch is a version of a sink's layout, such as its shard map.
type Epoch uint16

// BatchID names a batch. From the top, it holds 38 bits of time in hundredths
// of a second, 14 bits that tell its first partition, and the 12-bit [Epoch].
//
// A partition has one owner at a time, and its batches' times only go up, so
// members need no other agreement to keep ids apart.
type BatchID uint64

const (
	epochBits     = 12
	partitionBits = 14
	tickShift     = epochBits + partitionBits
	tick          = 10 * time.Millisecond
	firstTick     = 1_577_836_800 * int64(time.Second/tick) // 2020, which leaves room until 2107.

	// MaxEpoch is the last epoch that a batch id can tell.
	MaxEpoch Epoch = 1<<epochBits - 1
)

// NewBatchID returns an id that is later than after, whatever the clock says.
func NewBatchID(now time.Time, after BatchID, topic Topic, firstPartition int32, epoch Epoch) BatchID {
	ticks := max(BatchAt(now)>>tickShift, after>>tickShift+1)
	// Two topics that feed one table start from different numbers.
	lane := (uint32(firstPartition) + uint32(binary.BigEndian.Uint16(topic.ID[14:]))) % (1 << partitionBits)
	return ticks<<tickShift | BatchID(lane)<<epochBits | BatchID(epoch)
}

// BatchAt returns the lowest id that a batch sealed at t could have.
func BatchAt(t time.Time) BatchID {
	return BatchID(max(t.UnixMilli()/tick.Milliseconds()-firstTick, 0)) << tickShift
}

// Time is when the batch was sealed.
func (id BatchID) Time() time.Time {
	return time.UnixMilli((int64(id>>tickShift) + firstTick) * tick.Milliseconds()).UTC()
}

// Epoch is the layout that the batch was written under.
func (id BatchID) Epoch() Epoch { return Epoch(id) & MaxEpoch }

func (id BatchID) String() string { return strconv.FormatUint(uint64(id), 10) }

func (r Range) String() string { return fmt.Sprintf("%d:%d-%d", r.Partition, r.Start, r.End) }
