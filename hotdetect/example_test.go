package hotdetect_test

import (
	"fmt"
	"time"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
)

func Example() {
	placement := partitioner.Strategy{}.Place(4)
	detector, tracker := hotdetect.NewDetector(1), hotdetect.NewTracker(4, placement.Home)

	shard := detector.Acquire(0)
	for i := range 1000 {
		for _, device := range []string{"boiler", fmt.Sprint("meter-", i)} {
			home := placement.Home(device)
			shard.Observe([]byte(device), partitioner.Hash(device), 1, home, home)
		}
	}
	shard.Release()

	rates := tracker.Observe(time.Second, detector.Drain(time.Second, 4))
	fmt.Printf("%s sends %.0f of %.0f a second\n", rates.Devices[0].ID, rates.Devices[0].Rate, rates.Total)
	// Output: boiler sends 1000 of 2000 a second
}
