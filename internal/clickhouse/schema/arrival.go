package schema

import "github.com/saltline/saltline/reading"

// Arrival is the column that tells apart the readings of one device, time and set of tags. From the top it
// holds 48 bits of sequence, 15 of [reading.HeaderRepeat], and one that is set if the reading replaces others.
//
// The sequence is the reading's place among those of its batch, as a partition's batches are in order.
// For a device that uses several partitions it is the record's Kafka timestamp, in 64ths of a millisecond.
type Arrival uint64

const (
	sequenceShift = 16
	// placeBits hold any place in a batch, and no timestamp after the first minutes of 1970.
	placeBits = 24
	// ticksInMilli leaves room for several readings that arrive in one millisecond.
	ticksInMilli = 64
)

// NewArrival returns the arrival of a record with that Kafka timestamp.
func NewArrival(unixMilli int64, repeat uint16, replaces bool) Arrival {
	a := Arrival(repeat) << 1
	if replaces {
		a |= 1
	}
	return a.WithSequence(uint64(min(max(unixMilli*ticksInMilli, 1<<placeBits), 1<<48-1<<placeBits)))
}

// Sequence is unique among a batch's readings of one device, time and set of tags.
func (a Arrival) Sequence() uint64 { return uint64(a) >> sequenceShift }

// WithSequence returns the arrival with another sequence.
func (a Arrival) WithSequence(sequence uint64) Arrival {
	return Arrival(sequence)<<sequenceShift | a&(1<<sequenceShift-1)
}

// Repeat is how many equal readings came before this one in its message, or [reading.KeepRepeat].
func (a Arrival) Repeat() uint16 { return uint16(a>>1) & reading.KeepRepeat }

// Keeps reports whether the reading is never taken for a resend.
func (a Arrival) Keeps() bool { return a.Repeat() == reading.KeepRepeat }

// Replaces reports whether the reading takes the place of earlier values of its series and time.
func (a Arrival) Replaces() bool { return a&1 != 0 }

// Order is higher for a later reading. Those with a timestamp come after all without, as
// a device that has once used several partitions gets timestamps from then on.
func (a Arrival) Order(batch uint64) uint64 {
	const batchTimeShift = 26
	if a.Sequence()>>placeBits == 0 {
		return batch>>batchTimeShift<<placeBits + a.Sequence()
	}
	return 1<<62 + a.Sequence()
}
