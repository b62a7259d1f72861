package sinks

import (
	"slices"
	"sync"

	"github.com/saltline/saltline/consumers"
)

const (
	// A session remembers a device for each deviceShare bytes of the memory budget, at about 40 bytes each.
	deviceShare = 512
	// recentShare is the part of the budget for the fingerprints of recent readings.
	recentShare = 32
	// bucketBytes is the size of an element of [fingerprints].
	bucketBytes = 64
)

// foldCache is what a session knows of the readings that are stored, which spares most of them a lookup.
// It holds only for the devices that no other member writes.
type foldCache struct {
	mu      sync.Mutex
	devices map[uint64]deviceMemory // By hash.
	recent  fingerprints
	// fresh is memory for a batch's fingerprints.
	fresh []uint64
	// last is the session's newest batch, which may still be on its way to the shards.
	last *pendingWrite
}

// deviceMemory holds times in Unix nanoseconds.
type deviceMemory struct {
	// newest is the device's last time in the session's batches and, once isLoaded, in the tables too.
	newest   int64
	isLoaded bool
	// revised is the last time that got a reading after a later one, or the same, had one. Up to it, a
	// recent fingerprint says only that the reading was stored, and not that it is still shown.
	revised int64
}

// pendingWrite is the writing of a batch.
type pendingWrite struct {
	done chan struct{}
	// deferred are the shards that it left owed. It may be read once done is closed.
	deferred []consumers.Shard
}

// fingerprints is a set that forgets its oldest. Each bucket is one cache line, with its newest first.
type fingerprints [][8]uint64

func (f fingerprints) has(fingerprint uint64) bool {
	return len(f) > 0 && slices.Contains(f[fingerprint%uint64(len(f))][:], fingerprint)
}

func (f fingerprints) add(fingerprint uint64) {
	bucket := &f[fingerprint%uint64(len(f))]
	*bucket = [8]uint64{fingerprint, bucket[0], bucket[1], bucket[2], bucket[3], bucket[4], bucket[5], bucket[6]}
}
