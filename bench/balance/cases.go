package main

import (
	"context"
	"fmt"
	"time"

	"github.com/saltline/saltline/internal/input/fleet"
)

const (
	devices = 100_000
	// level is the most that the busiest partition may carry, relative to the mean.
	level = 1.05
)

type benchCase struct {
	name, target string
	partitions   int
	// rate is in readings a second. They arrive by chance, which alone puts the
	// busiest partition a few percent over the mean, so it cannot be much lower.
	rate int
	skew float64
	// sticky sends each device to one gateway, rather than to any.
	sticky  bool
	measure func(context.Context, *rig) (result, error)
}

type result struct {
	measured string
	met      bool
	rate     float64
}

// The longest come first, so that the whole ends soonest.
var cases = []benchCase{
	{"hover", "no flapping", 16, 10_000, 0, false, hover},
	{"cool", "released within 60 s", 16, 10_000, 0, false, cool},
	{"switch", "≤ 1.05 again within 3 s", 16, 40_000, 0, false, switchHot},
	{"zipf-0.8", "≤ 1.05, under 200 salted", 64, 60_000, 0.8, false, zipf},
	{"zipf-1.0", "≤ 1.05, under 200 salted", 64, 60_000, 1.0, false, zipf},
	{"zipf-1.4", "≤ 1.05, under 200 salted", 64, 60_000, 1.4, false, zipf},
	{"zipf-1.0-sticky", "≤ 1.05, under 200 salted", 64, 60_000, 1.0, true, zipf},
	{"hot", "≤ 1.05, 1 salted", 16, 40_000, 0, false, oneHot},
	{"hot-sticky", "≤ 1.05, 1 salted", 16, 40_000, 0, true, oneHot},
	{"even", "nothing salted", 16, 40_000, 0, false, even},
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
	const allowed = 60 * time.Second
	r.fleet.SetHot(fleet.Device(0), 0.2)
	run, err := r.record(ctx, 6*time.Second)
	if err != nil || run.everSalted() != 1 {
		return result{measured: fmt.Sprintf("%d salted while hot", run.everSalted())}, err
	}
	r.fleet.SetHot("", 0)
	start := time.Now()
	for len(run[len(run)-1].salted) > 0 && time.Since(start) <= allowed {
		if run, err = r.record(ctx, time.Second); err != nil {
			return result{}, err
		}
	}
	took := time.Since(start)
	return result{measured: fmt.Sprintf("released after %.0f s", took.Seconds()), met: took <= allowed}, nil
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
