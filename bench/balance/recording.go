package main

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/saltline/saltline/hotdetect"
)

// recording is a series of looks at a topic.
type recording []snapshot

type snapshot struct {
	at   time.Duration
	ends []float64 // the broker's end offsets
	// These are the gateways' own word, as 'saltline top' shows it.
	salted   map[string]bool
	unsalted float64
}

// record reads the end offsets ten times a second, and the gateways' view every two seconds.
func (r *rig) record(ctx context.Context, duration time.Duration) (run recording, err error) {
	const offsetsEvery, viewEvery = 100 * time.Millisecond, 2 * time.Second
	var s snapshot
	var viewed time.Duration
	for start, ticks := time.Now(), time.Tick(offsetsEvery); s.at < duration; <-ticks {
		if s.ends, err = r.endOffsets(ctx); err != nil {
			return nil, err
		}
		s.at = time.Since(start)
		if len(run) == 0 || s.at-viewed >= viewEvery || s.at >= duration {
			view, err := r.cluster.View(ctx)
			if err != nil {
				return nil, err
			}
			viewed, s.unsalted, s.salted = s.at, view.UnsaltedImbalance, make(map[string]bool)
			for _, device := range view.Devices {
				if len(device.Salts) > 0 {
					s.salted[device.ID] = true
				}
			}
		}
		run = append(run, s)
	}
	return run, nil
}

func (r *rig) endOffsets(ctx context.Context) ([]float64, error) {
	listed, err := r.admin.ListEndOffsets(ctx, r.kafka.Topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	ends := make([]float64, len(listed[r.kafka.Topic]))
	for partition, end := range listed[r.kafka.Topic] {
		ends[partition] = float64(end.Offset)
	}
	return ends, nil
}

// imbalance is that of the records written between two times.
func (run recording) imbalance(from, to time.Duration) float64 {
	first, last := run.at(from), run.at(to)
	if slices.Equal(first.ends, last.ends) {
		return math.Inf(1) // A stall must not pass for a level topic.
	}
	written := make([]float64, len(last.ends))
	for partition := range written {
		written[partition] = last.ends[partition] - first.ends[partition]
	}
	return hotdetect.Imbalance(written)
}

// at returns the last snapshot that is not after a time.
func (run recording) at(at time.Duration) snapshot {
	found := run[0]
	for _, s := range run {
		if s.at <= at {
			found = s
		}
	}
	return found
}

func (run recording) everSalted() int {
	devices := make(map[string]bool)
	for _, s := range run {
		maps.Copy(devices, s.salted)
	}
	return len(devices)
}

// flips counts the times that the set of salted devices changed.
func (run recording) flips() (flips int) {
	var before map[string]bool
	for _, s := range run {
		if !maps.Equal(before, s.salted) {
			flips++
		}
		before = s.salted
	}
	return flips
}
