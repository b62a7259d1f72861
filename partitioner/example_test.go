package partitioner_test

import (
	"fmt"

	"github.com/saltline/saltline/partitioner"
)

// A Strategy is also a kgo.Partitioner, for kgo.RecordPartitioner.
func Example() {
	placement := partitioner.Strategy{Kind: partitioner.Jump}.Place(16)
	home := placement.Home("pump-0")
	fmt.Println("unsalted:", home)
	fmt.Println("with salt 3:", placement.Partition(home, 3))
	// Output:
	// unsalted: 8
	// with salt 3: 11
}
