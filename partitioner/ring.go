package partitioner

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strconv"
)

// ring gives a hash to the partition of the next point, clockwise. Point i of
// partition p is at the [Hash] of "p#i", so it stays put when partitions are added.
type ring struct {
	points []point // ascending, and closed by a point that wraps to the first
	// first holds the first point at or after each prefix of a hash. It
	// replaces a binary search, whose branches cannot be predicted.
	first []int32
	shift int
}

type point struct {
	position  uint64
	partition int
}

func newRing(s Strategy, partitions int) *ring {
	var points []point
	for partition := range partitions {
		nodes := max(1, int(math.Round(float64(s.virtualNodes())*s.weight(partition))))
		for node := range nodes {
			points = append(points, point{Hash(strconv.Itoa(partition) + "#" + strconv.Itoa(node)), partition})
		}
	}
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.position, b.position) })
	prefixBits := bits.Len(uint(len(points)))
	r := &ring{
		points: append(points, point{math.MaxUint64, points[0].partition}),
		first:  make([]int32, 1<<prefixBits),
		shift:  64 - prefixBits,
	}
	var next int32
	for prefix := range r.first {
		for r.points[next].position < uint64(prefix)<<r.shift {
			next++
		}
		r.first[prefix] = next
	}
	return r
}

func (r *ring) owner(hash uint64) int {
	i := r.first[hash>>r.shift]
	for r.points[i].position < hash {
		i++
	}
	return r.points[i].partition
}
