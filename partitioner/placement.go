package partitioner

import "github.com/cespare/xxhash/v2"

// Hash returns the hash of a device id that [Jump] and [Ring] place: XXH64 with seed 0.
func Hash(device string) uint64 { return xxhash.Sum64String(device) }

// Placement is a [Strategy] applied to a number of partitions. It never
// changes, and is safe for concurrent use.
type Placement struct {
	strategy    Strategy
	partitions  int
	totalWeight float64
	ring        *ring
}

// Place applies a valid strategy to a positive number of partitions.
func (s Strategy) Place(partitions int) *Placement {
	p := &Placement{strategy: s, partitions: partitions}
	for partition := range partitions {
		p.totalWeight += s.weight(partition)
	}
	if s.Kind == Ring {
		p.ring = newRing(s, partitions)
	}
	return p
}

// Strategy returns the strategy that was applied.
func (p *Placement) Strategy() Strategy { return p.strategy }

// Partitions returns the number of partitions.
func (p *Placement) Partitions() int { return p.partitions }

// FairShare returns the fraction of all load that a partition is meant to carry.
func (p *Placement) FairShare(partition int) float64 {
	return p.strategy.weight(partition) / p.totalWeight
}

// Home returns the partition of a device that is not salted.
func (p *Placement) Home(device string) int { return p.HomeHashed(device, Hash(device)) }

// HomeHashed is [Placement.Home] for a caller that already has the device's [Hash].
func (p *Placement) HomeHashed(device string, hash uint64) int {
	switch {
	case p.ring != nil:
		return p.ring.owner(hash)
	case p.strategy.Kind == Murmur2:
		return int(murmur2(device)&0x7fffffff) % p.partitions
	default:
		return jump(hash, p.partitions)
	}
}

// Partition returns where a salt sends the readings of a device with that home.
func (p *Placement) Partition(home, salt int) int {
	return (home + salt%p.partitions) % p.partitions
}

// Salt returns the salt, from 1 to the number of partitions, that sends the
// readings of a device with that home to a partition.
func (p *Placement) Salt(home, partition int) int {
	return (partition-home-1+p.partitions)%p.partitions + 1
}

// jump is the algorithm of "A Fast, Minimal Memory, Consistent Hash Algorithm".
func jump(key uint64, buckets int) int {
	var bucket, next int64
	for next < int64(buckets) {
		bucket = next
		key = key*2862933555777941757 + 1
		next = int64(float64(bucket+1) * (float64(1<<31) / float64(int64(key>>33)+1)))
	}
	return int(bucket)
}

// murmur2 is MurmurHash2 with Kafka's seed. franz-go does not export its own.
func murmur2(key string) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := (uint32(key[0]) | uint32(key[1])<<8 | uint32(key[2])<<16 | uint32(key[3])<<24) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(key) > 0 {
		for i := range len(key) {
			hash ^= uint32(key[i]) << (8 * i)
		}
		hash *= multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}
