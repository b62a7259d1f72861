package salting_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

// scene gives a planner exact rates: the same background on each partition, and some devices.
type scene struct {
	t          *testing.T
	placement  *partitioner.Placement
	planner    *salting.Planner
	background float64
	devices    map[string]float64
	rules      map[string]salting.Rule
	now        time.Time
	plan       salting.Plan
}

// On 4 partitions, boiler and oven are at home on one, and fan on another.
func newScene(t *testing.T, background float64) *scene {
	placement := partitioner.Strategy{}.Place(4)
	return &scene{
		t: t, placement: placement, planner: salting.NewPlanner(salting.DefaultSettings(), placement),
		background: background, devices: map[string]float64{}, rules: map[string]salting.Rule{},
	}
}

func (s *scene) rates() hotdetect.Rates {
	partitions := s.placement.Partitions()
	rates := hotdetect.Rates{Typical: 1, Total: s.background * float64(partitions), Unsalted: slices.Repeat([]float64{s.background}, partitions)}
	for id, rate := range s.devices {
		rates.Total += rate
		rates.Unsalted[s.placement.Home(id)] += rate
		rates.Devices = append(rates.Devices, hotdetect.Device{ID: id, Rate: rate})
	}
	slices.SortFunc(rates.Devices, func(a, b hotdetect.Device) int { return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.ID, b.ID)) })
	return rates
}

// after steps once a second, and checks the plan and the imbalance that it gives.
func (s *scene) after(seconds int, want string) {
	s.t.Helper()
	for range seconds {
		s.now = s.now.Add(time.Second)
		s.plan = s.planner.Step(s.now, s.rates(), s.rules)
	}
	var got strings.Builder
	for _, a := range s.plan.Devices {
		fmt.Fprintf(&got, "%s×%d ", a.Device, len(a.Shares))
		if a.Cooling {
			got.WriteString("(cooling) ")
		}
	}
	fmt.Fprintf(&got, "%.2f", hotdetect.Imbalance(s.plan.Loads(s.placement, s.rates())))
	if got.String() != want {
		s.t.Errorf("got %q, want %q", got.String(), want)
	}
}

func TestADeviceHeatsIsSplitAndCools(t *testing.T) {
	s := newScene(t, 10_000)
	s.devices["boiler"] = 2000 // under the trigger
	s.after(5, "1.14")
	s.devices["boiler"] = 4000
	s.after(1, "boiler×4 1.00")
	s.devices["boiler"] = 2000 // under it again, but not by enough
	s.after(100, "boiler×4 1.00")
	s.devices["boiler"] = 100
	s.after(30, "boiler×4 (cooling) 1.00")
	s.after(1, "1.01")
}

func TestNothingIsSaltedBelowTheAbsoluteRate(t *testing.T) {
	s := newScene(t, 10)
	s.devices["boiler"] = 900
	s.after(5, "3.87")
	s.devices["boiler"] = 1100
	s.after(1, "boiler×4 1.00")
}

func TestAsFewDevicesAsReachTheTarget(t *testing.T) {
	s := newScene(t, 10_000)
	s.devices = map[string]float64{"boiler": 8000, "oven": 1000, "fan": 1000}
	s.after(1, "boiler×4 1.00")
	s.devices["oven"] = 8000 // Moving all of the boiler is no longer enough.
	s.after(1, "boiler×3 oven×2 1.00")
}

func TestAWorkingPlanIsLeftAlone(t *testing.T) {
	s := newScene(t, 10_000)
	s.devices = map[string]float64{"boiler": 8000, "fan": 1000}
	s.after(1, "boiler×4 1.00")
	before := s.plan
	s.devices = map[string]float64{"boiler": 8500, "fan": 1200}
	s.after(10, "boiler×4 1.00")
	if !s.plan.Equal(before) || s.plan.Revision != before.Revision {
		t.Errorf("the plan went from %v to %v", before, s.plan)
	}
}

func TestRulesComeFirst(t *testing.T) {
	s := newScene(t, 10_000)
	s.devices["boiler"] = 8000
	s.after(1, "boiler×4 1.00")
	s.rules["boiler"] = salting.Rule{} // never
	s.after(1, "1.50")
	s.rules["boiler"] = salting.Rule{Buckets: 2, Expires: s.now.Add(10 * time.Second)}
	s.rules["idle"] = salting.Rule{Buckets: 100}
	s.after(9, "boiler×2 idle×4 1.17")
	s.after(1, "boiler×4 idle×4 1.00")
}

func TestThePlannerWorksAroundANever(t *testing.T) {
	s := newScene(t, 10_000)
	s.devices = map[string]float64{"boiler": 4000, "oven": 3000}
	s.rules["boiler"] = salting.Rule{}
	s.after(1, "oven×2 1.19")
	revision := s.plan.Revision
	if s.after(100, "oven×2 1.19"); s.plan.Revision != revision {
		t.Error("a plan that cannot be bettered was changed")
	}
}

func TestANewGatewayGoesOnFromTheOthersPlan(t *testing.T) {
	old, fresh := newScene(t, 10_000), newScene(t, 10_000)
	old.devices["boiler"] = 4000
	old.after(1, "boiler×4 1.00")
	fresh.devices["boiler"] = 2000 // which it would not salt by itself
	fresh.planner.Adopt(fresh.now, old.plan)
	fresh.after(100, "boiler×4 1.00")

	fresh.planner.Adopt(fresh.now, salting.Plan{Partitions: 8, Revision: 99})
	fresh.after(1, "boiler×4 1.00")
}

func TestAnyFleetIsLeveled(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := newScene(t, rapid.Float64Range(2000, 20_000).Draw(rt, "background"))
		settings := salting.DefaultSettings()
		settings.Trigger = settings.Target
		s.placement = partitioner.Strategy{}.Place(rapid.IntRange(1, 40).Draw(rt, "partitions"))
		s.planner = salting.NewPlanner(settings, s.placement)
		s.devices = rapid.MapOfN(rapid.StringMatching("[a-z]{2}"), rapid.Float64Range(10, 1e6), 0, 30).Draw(rt, "devices")
		plan := s.planner.Step(s.now, s.rates(), nil)
		if err := plan.Validate(); err != nil {
			rt.Fatal(err)
		}
		if imbalance := hotdetect.Imbalance(plan.Loads(s.placement, s.rates())); imbalance > settings.Target+1e-4 {
			rt.Fatalf("the imbalance is %g", imbalance)
		}
		if next := s.planner.Step(s.now.Add(time.Second), s.rates(), nil); !next.Equal(plan) {
			rt.Fatalf("with the same rates, %v became %v", plan, next)
		}
	})
}

func TestMaxDevicesGoesToTheHeaviest(t *testing.T) {
	s, settings := newScene(t, 10_000), salting.DefaultSettings()
	settings.MaxDevices = 1
	s.planner = salting.NewPlanner(settings, s.placement)
	s.devices = map[string]float64{"boiler": 9000, "fan": 8000}
	s.after(5, "boiler×3 1.26")
}

func TestRouterFollowsThePlan(t *testing.T) {
	placement := partitioner.Strategy{}.Place(8)
	shares := []salting.Share{{Salt: 1, Fraction: 0.7}, {Salt: 5, Fraction: 0.01}, {Salt: 8, Fraction: 0.29}}
	plan := salting.Plan{Partitions: 8, Devices: []salting.Assignment{{Device: "boiler", Shares: shares}}}
	router := salting.NewRouter(placement, plan, []string{"boiler", "flood"})
	var dice salting.Dice
	route := func(device string) salting.Route { return router.Route(device, partitioner.Hash(device), &dice) }

	counts := make(map[int]float64)
	for range 1000 {
		r := route("boiler")
		if counts[int(r.Salt)]++; !r.Heavy || int(r.Partition) != placement.Partition(placement.Home("boiler"), int(r.Salt)) {
			t.Fatalf("got %+v", r)
		}
	}
	for _, share := range shares {
		if math.Abs(counts[share.Salt]/1000-share.Fraction) > 0.005 {
			t.Errorf("salt %d got %g of 1000 readings", share.Salt, counts[share.Salt])
		}
	}
	for device, heavy := range map[string]bool{"flood": true, "fan": false} {
		if home := int32(placement.Home(device)); route(device) != (salting.Route{Home: home, Partition: home, Heavy: heavy}) {
			t.Errorf("%s got %+v", device, route(device))
		}
	}
}

func TestInvalidPlans(t *testing.T) {
	whole := []salting.Share{{Salt: 1, Fraction: 1}}
	for name, devices := range map[string][]salting.Assignment{
		"no shares":    {{Device: "a"}},
		"salt too big": {{Device: "a", Shares: []salting.Share{{Salt: 5, Fraction: 1}}}},
		"repeated":     {{Device: "a", Shares: whole}, {Device: "a", Shares: whole}},
	} {
		if (salting.Plan{Partitions: 4, Devices: devices}).Validate() == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
