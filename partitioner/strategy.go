// Package partitioner decides which Kafka partition a device's readings go to:
//
//	partition = (home(device) + salt) mod partitions
//
// Time is never hashed, so an unsalted device stays in order on one partition.
// Salt 0 means not salted; salts 1 to partitions land on distinct partitions.
//
// Placement is a permanent contract: no release changes the home that a
// [Strategy] gives a device. The package does no I/O and takes no locks.
package partitioner

import (
	"cmp"
	"fmt"
	"slices"
)

// Kind names a way to find a device's home partition.
type Kind string

// The kinds of [Strategy].
const (
	// Jump is Lamping and Veach's jump consistent hash of the device's XXH64.
	// It is as even as chance allows, and a new partition takes only its own
	// share of the devices.
	Jump Kind = "jump"
	// Murmur2 places a device where the Java client places its bare id.
	// Adding a partition moves nearly every device.
	Murmur2 Kind = "murmur2"
	// Ring is a hash ring with virtual nodes, and the only kind with weights.
	Ring Kind = "ring"
)

// defaultVirtualNodes keeps a partition's share of a ring within about 6% of even.
const defaultVirtualNodes = 256

// These bound the memory of a ring.
const (
	maxVirtualNodes = 4096
	maxWeight       = 16
)

// Strategy says how devices are given a home. The zero value is [Jump].
type Strategy struct {
	Kind Kind `json:"kind"`
	// VirtualNodes is the number of points that a partition of weight 1 has
	// on a ring. Zero means 256.
	VirtualNodes int `json:"virtual_nodes,omitempty"`
	// Weights holds the relative capacity of each partition on a ring.
	// Partitions past its end weigh 1.
	Weights []float64 `json:"weights,omitempty"`
}

// Validate reports whether the strategy can place devices.
func (s Strategy) Validate() error {
	switch s.Kind {
	case "", Jump, Murmur2:
		if len(s.Weights) > 0 {
			return fmt.Errorf("weights need the %s strategy", Ring)
		}
	case Ring:
	default:
		return fmt.Errorf("%q is not %s, %s or %s", s.Kind, Jump, Murmur2, Ring)
	}
	if s.VirtualNodes < 0 || s.VirtualNodes > maxVirtualNodes {
		return fmt.Errorf("virtual nodes must be from 1 to %d, not %d", maxVirtualNodes, s.VirtualNodes)
	}
	for partition, weight := range s.Weights {
		if !(weight > 0 && weight <= maxWeight) {
			return fmt.Errorf("the weight of partition %d must be above 0 and at most %d, not %g", partition, maxWeight, weight)
		}
	}
	return nil
}

// Equal reports whether two strategies are the same once defaults are applied.
func (s Strategy) Equal(other Strategy) bool {
	return s.String() == other.String() && slices.Equal(s.Weights, other.Weights)
}

// String returns a short name such as "jump" or "ring-256".
func (s Strategy) String() string {
	if s.Kind == Ring {
		return fmt.Sprintf("%s-%d", Ring, s.virtualNodes())
	}
	return string(cmp.Or(s.Kind, Jump))
}

func (s Strategy) virtualNodes() int { return cmp.Or(s.VirtualNodes, defaultVirtualNodes) }

func (s Strategy) weight(partition int) float64 {
	if partition < len(s.Weights) {
		return s.Weights[partition]
	}
	return 1
}
