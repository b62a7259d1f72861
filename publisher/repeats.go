package publisher

import (
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/reading"
)

// repeatWindow is how many readings apart two equal ones may be for [Repeats] to tell them from a resend.
const repeatWindow = 100_000

// Repeats numbers the equal readings of a message that takes many batches, such as a file.
// The zero value is ready, and serves one goroutine.
type Repeats struct {
	// The older is forgotten when the newer has had a window of readings.
	newer, older counts
	counted      int
}

// Number takes the place of [Batch.EndMessage] for the message's next batch.
func (r *Repeats) Number(b *Batch) { b.number(r.next) }

// Pass counts a checked reading that is not sent, as it was before.
func (r *Repeats) Pass(passed *reading.Reading) {
	if !passed.Keep {
		r.next(fingerprint(passed, partitioner.Hash(passed.Device)))
	}
}

func (r *Repeats) next(fingerprint uint64) (repeat uint16) {
	if r.counted%repeatWindow == 0 {
		r.newer, r.older = r.older.emptied(repeatWindow), r.newer
	}
	if r.counted++; r.older != nil {
		repeat = uint16(*r.older.find(fingerprint))
	}
	return r.newer.add(fingerprint, repeat)
}

// counts is a hash table with linear probing, at most half full. A word holds the top 48 bits
// of a fingerprint and its count. A map costs ten times as much, which is a tenth of an import.
type counts []uint64

func (c counts) emptied(room int) counts {
	size := 2 << bits.Len(uint(room))
	c = slices.Grow(c[:0], size)[:size]
	clear(c)
	return c
}

// find returns the fingerprint's word, or the empty one where it would go.
func (c counts) find(fingerprint uint64) *uint64 {
	for i := fingerprint; ; i++ {
		if word := &c[i&uint64(len(c)-1)]; *word == 0 || *word>>16 == fingerprint>>16 {
			return word
		}
	}
}

// add counts a reading, and returns how many equal ones came before it: at least as many as given.
func (c counts) add(fingerprint uint64, before uint16) uint16 {
	word := c.find(fingerprint)
	before = max(before, uint16(*word))
	*word = fingerprint>>16<<16 | uint64(min(before+1, reading.KeepRepeat))
	return before
}

// EndMessage says that the readings added since it was last called came in one message. Equal ones
// among them are all stored, while one that equals a reading of another message is a resend.
// Sending a batch ends its last message.
func (b *Batch) EndMessage() {
	count := b.Len() - b.numbered
	if count <= 1 {
		b.numbered += count
		return
	}
	b.seen = b.seen.emptied(count)
	b.number(func(fingerprint uint64) uint16 { return b.seen.add(fingerprint, 0) })
}

func (b *Batch) number(next func(fingerprint uint64) uint16) {
	skip := b.numbered
	for number := range len(b.full) + 1 {
		entries := b.partAt(number).entries
		for i := skip; i < len(entries); i++ {
			if e := &entries[i]; !e.unreadable && e.repeat != reading.KeepRepeat {
				e.repeat = next(e.fingerprint)
			}
		}
		skip = max(skip-len(entries), 0)
	}
	b.numbered = b.Len()
}

// mix folds a word into a hash. The constants are those of wyhash.
func mix(hash, word uint64) uint64 {
	high, low := bits.Mul64(hash^0xa0761d6478bd642f, word^0xe7037ed1a0b428db)
	return high ^ low
}

// pointHash is the same for checked readings of one device, time and set of tags.
func pointHash(r *reading.Reading, deviceHash uint64) uint64 {
	hash := mix(deviceHash, uint64(r.Time.UnixNano()))
	for _, tag := range r.Tags {
		hash = mix(mix(hash, xxhash.Sum64String(tag.Name)), xxhash.Sum64String(tag.Value))
	}
	return hash
}

// fingerprint is the same for readings that are stored alike, however their values are ordered or spelled.
func fingerprint(r *reading.Reading, deviceHash uint64) uint64 {
	var values uint64
	for i := range r.Values {
		number, hasNumber, text := r.Values[i].Stored()
		hash := xxhash.Sum64String(r.Values[i].Name)
		if hasNumber {
			hash = mix(hash, math.Float64bits(number))
		}
		if text != "" {
			hash = mix(hash, xxhash.Sum64String(text))
		}
		values += hash
	}
	return mix(pointHash(r, deviceHash), values)
}

// The headers of most records that have any. Nothing changes them.
var (
	keepHeaders    = []kgo.RecordHeader{{Key: reading.HeaderRepeat, Value: []byte(reading.Keep)}}
	replaceHeaders = []kgo.RecordHeader{{Key: reading.HeaderReplace, Value: []byte("true")}}
)

func (e *entry) headers() (headers []kgo.RecordHeader) {
	if e.repeat == reading.KeepRepeat {
		headers = keepHeaders
	} else if e.repeat > 0 {
		headers = []kgo.RecordHeader{{Key: reading.HeaderRepeat, Value: strconv.AppendUint(nil, uint64(e.repeat), 10)}}
	}
	switch {
	case !e.replaces:
		return headers
	case headers == nil:
		return replaceHeaders
	}
	return []kgo.RecordHeader{headers[0], replaceHeaders[0]}
}
