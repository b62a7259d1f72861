package publisher

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/internal/kafka/letterpart"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/reading"
	"github.com/saltline/saltline/salting"
)

const (
	// refreshEvery is how many readings share one look at the clock and the plan.
	refreshEvery = 64
	// Beside its key and value, a reading takes an entry, and a record while the client has it.
	entryBytes, recordBytes = 56, 224
	// A part is full at either of these.
	partRecords, partBytes = 16 << 10, 4 << 20
	// maxNote bounds the reason of an unreadable payload, and what its key holds of the source.
	maxNote = 1024
)

// Batch collects readings that are admitted or refused together. It encodes
// them into memory that is reused, so adding one does not allocate.
//
// A batch belongs to one goroutine, and must not be used after [Batch.Send],
// [Batch.SendAsync], [Batch.SendOn] or [Batch.Discard], whatever they return.
type Batch struct {
	publisher         *Publisher
	part                     // the one being filled
	full              []part // those before it
	fullLen, fullSize int
	headers           [][]kgo.RecordHeader // of the unreadable payloads, in order
	numbered          int                  // the records before the message at hand
	seen              counts               // of that message
	heavy             bool
	now               time.Time
	router            *salting.Router // nil until the topic is found
	dice              salting.Dice
	shard             uint32 // pooled batches stay near one core, and so will this shard
	scratch           reading.Reading
	delivery
}

// part is a run of records. Most batches have one. A huge one has many, so that it
// grows without being copied, and the Kafka client holds only one of them at a time.
type part struct {
	encoded []byte // the keys and values, one after another
	entries []entry
}

func (p *part) size() int { return len(p.encoded) + entryBytes*len(p.entries) }

// entry is one record. Its key starts where the entry before ends.
type entry struct {
	keyEnd, end     int
	hash            uint64 // of the device
	fingerprint     uint64
	deviceLen       int32 // the key starts with the device
	weight          uint32
	home, partition int32
	repeat          uint16 // as in [reading.HeaderRepeat]
	replaces        bool
	unreadable      bool
}

func newBatch(p *Publisher) *Batch {
	b := &Batch{publisher: p, dice: salting.Dice(rand.Uint64()), shard: rand.Uint32()}
	b.initDelivery()
	return b
}

// NewBatch returns an empty batch.
func (p *Publisher) NewBatch() *Batch { return p.batches.Get().(*Batch) }

// Len returns the number of records in the batch.
func (b *Batch) Len() int { return b.fullLen + len(b.entries) }

// Size returns how much of the publisher's buffer the batch will take, in bytes.
func (b *Batch) Size() int {
	return b.fullSize + b.size() + recordBytes*min(b.Len(), partRecords)
}

// Add checks a reading with [reading.Rules.Check], which may change it, and
// copies it into the batch. A reading that is refused leaves the batch as it was.
func (b *Batch) Add(r *reading.Reading) error {
	b.refresh()
	options := &b.publisher.options
	if err := options.Rules.Check(r, b.now); err != nil {
		return err
	}
	hash := partitioner.Hash(r.Device)
	e, dice := entry{hash: hash, deviceLen: int32(len(r.Device)), repeat: reading.KeepRepeat, replaces: r.Replace}, &b.dice
	// A message that is sent again draws the same salts, and a correction that of the one before, so that one member sees both.
	if !r.Keep {
		if e.fingerprint, e.repeat = fingerprint(r, hash), 0; b.Len() == b.numbered {
			b.dice = salting.Dice(e.fingerprint)
		}
	}
	if r.Replace {
		dice = new(salting.Dice(pointHash(r, hash)))
	}
	route := b.route(r.Device, hash, dice)
	start := len(b.encoded)
	encoded, keyEnd := r.AppendRecord(b.encoded, int(route.Salt))
	size := len(encoded) - start
	if size > options.MaxRecordBytes {
		return fmt.Errorf("the reading takes %d bytes as a record, and at most %d fit (publisher.max_record_bytes)", size, options.MaxRecordBytes)
	}
	b.encoded = encoded
	b.heavy = b.heavy || route.Heavy
	e.keyEnd, e.end, e.weight, e.home, e.partition = keyEnd, len(encoded), hotdetect.Weight(len(r.Values), size), route.Home, route.Partition
	b.entries = append(b.entries, e)
	return nil
}

// AddUnreadable adds a payload that could be neither read nor refused, so that it becomes
// a dead letter. It is produced as it came, with its source and the reason in headers. One
// that does not fit a record takes several, which "saltline dead" shows and replays as one.
func (b *Batch) AddUnreadable(source string, payload []byte, reason string) {
	// framing covers the names of the headers, the label of a part, and the key's time and salt.
	const framing = 256
	maxRecord := b.publisher.options.MaxRecordBytes
	source, reason = clip(source, maxRecord/4), clip(reason, maxNote)
	// Its source stands in for the device, so a flood of them is salted and shed like any other.
	device := clip(source, maxNote)
	room := max(1, maxRecord-len(device)-len(source)-len(reason)-framing)
	var label letterpart.Label
	if len(payload) > room {
		label = letterpart.NewLabel(len(payload))
		reason = label.First(reason)
	}
	b.refresh()
	hash := partitioner.Hash(device)
	route := b.route(device, hash, &b.dice) // All parts take one route, so they stay in order.
	b.heavy = b.heavy || route.Heavy
	for {
		part := payload[:min(room, len(payload))]
		b.encoded = reading.AppendKey(b.encoded, device, b.now, int(route.Salt))
		keyEnd := len(b.encoded)
		b.encoded = append(b.encoded, part...)
		b.headers = append(b.headers, []kgo.RecordHeader{
			{Key: reading.HeaderError, Value: []byte(reason)},
			{Key: reading.HeaderSource, Value: []byte(source)},
		})
		b.entries = append(b.entries, entry{
			keyEnd: keyEnd, end: len(b.encoded), hash: hash, deviceLen: int32(len(device)),
			weight: hotdetect.Weight(1, len(part)), home: route.Home, partition: route.Partition, unreadable: true,
		})
		if payload = payload[len(part):]; len(payload) == 0 {
			return
		}
		reason = label.Continuation()
		b.refresh()
	}
}

func clip(note string, length int) string {
	return strings.ToValidUTF8(note[:min(len(note), length)], "")
}

// refresh readies the batch for one more record.
func (b *Batch) refresh() {
	if len(b.entries) == partRecords || len(b.encoded) >= partBytes {
		b.full, b.fullLen, b.fullSize = append(b.full, b.part), b.Len(), b.fullSize+b.size()
		// The next will be much the same size, and a little to spare saves it from growing.
		b.part = part{make([]byte, 0, len(b.encoded)+len(b.encoded)/32), make([]entry, 0, len(b.entries))}
	}
	if len(b.entries)%refreshEvery == 0 {
		b.now, b.router = time.Now(), b.publisher.balancer.router.Load()
	}
}

func (b *Batch) route(device string, hash uint64, dice *salting.Dice) salting.Route {
	if b.router == nil {
		return salting.Route{Partition: unrouted}
	}
	return b.router.Route(device, hash, dice)
}

// partAt returns a part by its number, from 0 to len(b.full).
func (b *Batch) partAt(number int) *part {
	if number < len(b.full) {
		return &b.full[number]
	}
	return &b.part
}

// count shows the batch to the detector.
func (b *Batch) count() {
	shard := b.publisher.balancer.detector.Acquire(b.shard)
	for number := range len(b.full) + 1 {
		p, start := b.partAt(number), 0
		for i := range p.entries {
			e := &p.entries[i]
			if e.partition != unrouted {
				shard.Observe(p.encoded[start:start+int(e.deviceLen)], e.hash, e.weight, int(e.home), int(e.partition))
			}
			start = e.end
		}
	}
	shard.Release()
}

// Discard gives up a batch without sending it.
func (b *Batch) Discard() {
	if b.admitted {
		b.admitted = false
		b.publisher.buffer.release(b.reserved)
	}
	// A batch that once was large is let go when it no longer is, or the pool
	// would come to hold the largest request for every connection.
	const large = 256 << 10
	if b.full != nil || cap(b.encoded) > large && len(b.encoded) < cap(b.encoded)/16 {
		return
	}
	clear(b.headers)
	b.encoded, b.entries, b.headers, b.numbered, b.heavy = b.encoded[:0], b.entries[:0], b.headers[:0], 0, false
	b.publisher.batches.Put(b)
}
