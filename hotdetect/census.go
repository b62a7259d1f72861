package hotdetect

import (
	"math"
	"math/bits"
)

// censusRegisters gives a standard error of 6.5%.
const censusRegisters = 256

// Census is a HyperLogLog of the devices seen. Unlike a plain count, those of
// several gateways can be merged.
type Census []byte

func (c Census) add(hash uint64) {
	register := &c[hash%censusRegisters]
	*register = max(*register, byte(bits.LeadingZeros64(hash)+1))
}

func (c Census) merge(other Census) Census {
	if len(c) == 0 {
		c = make(Census, censusRegisters)
	}
	for i := range min(len(c), len(other)) {
		c[i] = max(c[i], other[i])
	}
	return c
}

// Devices estimates how many different devices were seen.
func (c Census) Devices() float64 {
	if len(c) == 0 {
		return 0
	}
	var sum, empty float64
	for _, rank := range c {
		sum += math.Ldexp(1, -int(rank))
		if rank == 0 {
			empty++
		}
	}
	registers := float64(len(c))
	// The constants, and the switch to linear counting, are those of Flajolet et al. (2007).
	estimate := 0.7213 / (1 + 1.079/registers) * registers * registers / sum
	if estimate <= 2.5*registers && empty > 0 {
		return registers * math.Log(registers/empty)
	}
	return estimate
}
