package main

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/input/fleet"
)

const (
	large         = 100_000
	zipfTarget    = "≤ 1.05, under 200 salted"
	batchesTarget = "≤ 1.05 within 5 s or 3 requests, released within 60 s"
	// level is the most that the busiest partition may carry, relative to the mean.
	level = 1.05
)

type benchCase struct {
	name, target string
	partitions   int
	// devices send readings at rate, a second. They arrive by chance, which alone puts
	// the busiest partition a few percent over the mean, so the rate cannot be much lower.
	devices, rate int
	skew          float64
	// sticky sends each device to one gateway, rather than to any.
	sticky bool
	// unsalted has the gateways only recommend.
	unsalted bool
	measure  func(context.Context, *rig) (result, error)
}

type result struct {
	measured string
	met      bool
	rate     float64
}

// The longest come first, so that the whole ends soonest.
var cases = []benchCase{
	{name: "capacity-even", target: "-", partitions: 16, devices: large, measure: capacity(0, 0)},
	{name: "capacity-salted", target: "95% of the members' rates", partitions: 16, devices: large, measure: capacity(0.3, 0.95)},
	{name: "capacity-unsalted", target: "-", partitions: 16, devices: large, unsalted: true, measure: capacity(0.3, 0)},
	{name: "hover", target: "no flapping", partitions: 16, devices: large, rate: 10_000, measure: hover},
	{name: "batches", target: batchesTarget, partitions: 16, devices: large, rate: 8000, measure: batches(2500 * time.Millisecond)},
	{name: "batches-fast", target: batchesTarget, partitions: 16, devices: large, rate: 20_000, measure: batches(time.Second)},
	{name: "bursts-20", target: "nothing salted", partitions: 16, measure: bursts(20, 11, 200)},
	{name: "bursts-50", target: "nothing salted", partitions: 16, measure: bursts(50, 4, 200)},
	{name: "bursts-5000", target: "nothing salted", partitions: 16, measure: bursts(5000, 4, 10)},
	{name: "cool", target: "released within 60 s", partitions: 16, devices: large, rate: 10_000, measure: cool},
	{name: "switch", target: "≤ 1.05 again within 3 s", partitions: 16, devices: large, rate: 40_000, measure: switchHot},
	{name: "zipf-0.8", target: zipfTarget, partitions: 64, devices: large, rate: 60_000, skew: 0.8, measure: zipf},
	{name: "zipf-1.0", target: zipfTarget, partitions: 64, devices: large, rate: 60_000, skew: 1.0, measure: zipf},
	{name: "zipf-1.4", target: zipfTarget, partitions: 64, devices: large, rate: 60_000, skew: 1.4, measure: zipf},
	{name: "zipf-1.0-sticky", target: zipfTarget, partitions: 64, devices: large, rate: 60_000, skew: 1.0, sticky: true, measure: zipf},
	{name: "hot", target: "≤ 1.05, 1 salted", partitions: 16, devices: large, rate: 40_000, measure: oneHot},
	{name: "hot-sticky", target: "≤ 1.05, 1 salted", partitions: 16, devices: large, rate: 40_000, sticky: true, measure: oneHot},
	{name: "hot-of-100", target: "1 salted", partitions: 16, devices: 100, rate: 10_000, measure: smallFleet(0.2, 1)},
	{name: "even", target: "nothing salted", partitions: 16, devices: large, rate: 40_000, measure: even},
	{name: "even-20", target: "nothing salted", partitions: 64, devices: 20, rate: 10_000, measure: smallFleet(0, 0)},
}

// steady lets the plan settle, and then measures.
func steady(ctx context.Context, r *rig, settle, window time.Duration, fewest, most int) (result, error) {
	run, err := r.record(ctx, settle+window)
	if err != nil {
		return result{}, err
	}
	imbalance, salted := run.imbalance(settle, settle+window), run.everSalted()
	return result{
		measured: fmt.Sprintf("%.3f (%.2f unsalted), %d salted", imbalance, run[len(run)-1].unsalted, salted),
		met:      imbalance <= level && salted >= fewest && salted <= most,
	}, nil
}

func oneHot(ctx context.Context, r *rig) (result, error) {
	r.fleet.SetHot(fleet.Device(0), 0.2)
	return steady(ctx, r, 3*time.Second, 10*time.Second, 1, 1)
}

func zipf(ctx context.Context, r *rig) (result, error) {
	return steady(ctx, r, 8*time.Second, 32*time.Second, 1, 199)
}

func even(ctx context.Context, r *rig) (result, error) {
	return steady(ctx, r, 0, 15*time.Second, 0, 0)
}

// smallFleet judges only who is salted, as the homes of a few devices fall unevenly.
func smallFleet(hot float64, want int) func(context.Context, *rig) (result, error) {
	return func(ctx context.Context, r *rig) (result, error) {
		r.fleet.SetHot(fleet.Device(0), hot)
		return countSalted(ctx, r, 20*time.Second, want)
	}
}

func countSalted(ctx context.Context, r *rig, window time.Duration, want int) (result, error) {
	run, err := r.record(ctx, window)
	if err != nil {
		return result{}, err
	}
	return result{
		measured: fmt.Sprintf("%.2f, %d salted", run.imbalance(window/2, window), run.everSalted()),
		met:      run.everSalted() == want,
	}, nil
}

// switchHot makes another device hot every 10 s. The topic is level again at
// the start of the first 2 s that are level.
func switchHot(ctx context.Context, r *rig) (result, error) {
	const period, window, allowed = 10 * time.Second, 2 * time.Second, 3 * time.Second
	if _, err := r.record(ctx, 3*time.Second); err != nil {
		return result{}, err
	}
	var slowest time.Duration
	var worst float64
	for turn := range 4 {
		r.fleet.SetHot(fleet.Device(turn), 0.2)
		run, err := r.record(ctx, period)
		if err != nil {
			return result{}, err
		}
		took := period
		for _, s := range run {
			if s.at+window <= period && run.imbalance(s.at, s.at+window) <= level {
				took = s.at
				break
			}
		}
		slowest, worst = max(slowest, took), max(worst, run.imbalance(allowed, period))
	}
	return result{
		measured: fmt.Sprintf("level after %.1f s, then %.3f (worst of 4)", slowest.Seconds(), worst),
		met:      slowest <= allowed && worst <= level,
	}, nil
}

func cool(ctx context.Context, r *rig) (result, error) {
	r.fleet.SetHot(fleet.Device(0), 0.2)
	run, err := r.record(ctx, 6*time.Second)
	if err != nil || run.everSalted() != 1 {
		return result{measured: fmt.Sprintf("%d salted while hot", run.everSalted())}, err
	}
	r.fleet.SetHot("", 0)
	return released(ctx, r)
}

// released waits until no device is salted.
func released(ctx context.Context, r *rig) (result, error) {
	const allowed = 60 * time.Second
	for start := time.Now(); ; {
		run, err := r.record(ctx, time.Second)
		if err != nil {
			return result{}, err
		}
		if took := time.Since(start); len(run[len(run)-1].salted) == 0 || took > allowed {
			return result{measured: fmt.Sprintf("released after %.0f s", took.Seconds()), met: took <= allowed}, nil
		}
	}
}

// hover swings a device's partition between about 1.35 and 1.12 times the
// mean, on either side of the trigger, for longer than the hold.
func hover(ctx context.Context, r *rig) (result, error) {
	var whole recording
	for range 4 {
		for _, share := range []float64{0.023, 0.008} {
			r.fleet.SetHot("boiler", share)
			run, err := r.record(ctx, 10*time.Second)
			if err != nil {
				return result{}, err
			}
			whole = append(whole, run...)
		}
	}
	flips := whole.flips()
	return result{measured: fmt.Sprintf("salted or released %d time(s) in 80 s", flips), met: flips == 1}, nil
}
