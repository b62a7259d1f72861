package hotdetect

import "math/bits"

const (
	// 8,192 slots are eight times the most devices that a window reports, and take 128 KiB.
	sketchBuckets = 2048
	bucketSlots   = 4
	// nameRoom is set aside for each slot, so that common ids need no allocation.
	nameRoom = 40
)

// sketch is a set-associative table in which light devices wear each other out
// and heavy ones stay: a device that finds its bucket full lowers the score of
// the weakest there, and takes its slot once that score is gone.
type sketch struct {
	buckets *[sketchBuckets]bucket
	names   *[sketchBuckets][bucketSlots][]byte
}

// bucket fills one cache line.
type bucket struct {
	tags    [bucketSlots]uint32
	scores  [bucketSlots]uint32 // decide who stays; they decay from tick to tick
	weights [bucketSlots]uint32 // since the last tick
	named   [bucketSlots]bool
	_       [12]byte
}

func newSketch() sketch {
	s := sketch{new([sketchBuckets]bucket), new([sketchBuckets][bucketSlots][]byte)}
	room := make([]byte, sketchBuckets*bucketSlots*nameRoom)
	for i := range s.names {
		for slot := range bucketSlots {
			s.names[i][slot], room = room[:0:nameRoom], room[nameRoom:]
		}
	}
	return s
}

func (s sketch) add(device []byte, hash uint64, weight uint32) {
	index, tag := hash%sketchBuckets, uint32(hash>>32)
	b := &s.buckets[index]
	for slot := range bucketSlots {
		if b.tags[slot] != tag {
			continue
		}
		b.scores[slot] += weight
		b.weights[slot] += weight
		// Most devices of a large fleet are gone before they are seen again,
		// so the id is copied only now.
		if !b.named[slot] {
			b.named[slot] = true
			s.names[index][slot] = append(s.names[index][slot][:0], device...)
		}
		return
	}
	// With the slot in the low bits of its score, finding the weakest takes no branch.
	weakest := min(uint64(b.scores[0])<<2, uint64(b.scores[1])<<2|1, uint64(b.scores[2])<<2|2, uint64(b.scores[3])<<2|3)
	slot := weakest % bucketSlots
	if b.scores[slot] > weight {
		b.scores[slot] -= weight
		return
	}
	b.tags[slot], b.scores[slot], b.weights[slot], b.named[slot] = tag, weight, weight, false
}

// drain visits the strongest devices, at least limit of them where the scores
// tell them apart and at most twice that, and then starts a new tick.
func (s sketch) drain(limit int, visit func(device []byte, weight, score uint32)) {
	// Ranking by the scores' bit lengths is coarse, but writers wait meanwhile.
	var population [33]int
	for i := range s.buckets {
		for slot, named := range s.buckets[i].named {
			if named {
				population[bits.Len32(s.buckets[i].scores[slot])]++
			}
		}
	}
	lowest, above := len(population)-1, 0
	for lowest > 1 && above+population[lowest] < limit {
		above += population[lowest]
		lowest--
	}
	room := 2*limit - above // for the devices of the lowest rank
	for i := range s.buckets {
		b := &s.buckets[i]
		for slot, score := range b.scores {
			rank := bits.Len32(score)
			if b.named[slot] && (rank > lowest || rank == lowest && room > 0) {
				if rank == lowest {
					room--
				}
				visit(s.names[i][slot], b.weights[slot], score)
			}
			b.scores[slot] = uint32(uint64(score) * 7 / 8) // halves in five ticks
			b.weights[slot] = 0
		}
	}
}
