package salting_test

import (
	"fmt"
	"time"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

func Example() {
	placement := partitioner.Strategy{}.Place(4)
	rates := hotdetect.Rates{
		Total: 20_000, Typical: 10,
		Unsalted: []float64{3000, 3000, 3000, 3000},
		Devices:  []hotdetect.Device{{ID: "boiler", Rate: 8000}},
	}
	rates.Unsalted[placement.Home("boiler")] += 8000

	plan := salting.NewPlanner(salting.DefaultSettings(), placement).Step(time.Now(), rates, nil)
	fmt.Println("buckets:", plan.Buckets())
	fmt.Printf("imbalance: %.1f, down from %.1f\n", hotdetect.Imbalance(plan.Loads(placement, rates)), hotdetect.Imbalance(rates.Unsalted))
	// Output:
	// buckets: map[boiler:4]
	// imbalance: 1.0, down from 2.2
}
