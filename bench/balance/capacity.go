package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	members = 8
	// memberRate, in readings a second, is low so that the members are the limit and the machine is not.
	memberRate = 2000
	// pollRecords is a fortieth of a second's work.
	pollRecords = memberRate / 40
	// A rate is sustained if no member is more than sustainedLag behind after probeTime. That shows an excess of 1%.
	probeTime, sustainedLag = 20 * time.Second, 200 * time.Millisecond
	// precision is how near the search comes, as a part of what the members can take together.
	precision = 0.015
	// commonLoad is the part of that at which the lags are compared.
	commonLoad = 0.9
)

// consumers stand in for ingest. Member m reads every eighth partition from m, at no more than memberRate.
type consumers struct {
	limiters [members]*rate.Limiter
	read     [members]atomic.Int64
}

// capacity finds the highest rate that the members keep up with while one device
// has a share of it. That should be a part, goal, of the sum of their rates.
func capacity(hot, goal float64) func(context.Context, *rig) (result, error) {
	return func(ctx context.Context, r *rig) (result, error) {
		r.fleet.SetHot(fleet.Device(0), hot)
		var group consumers
		var running sync.WaitGroup
		defer running.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		for m := range members {
			partitions := map[int32]kgo.Offset{}
			for p := m; p < r.kafka.Partitions; p += members {
				partitions[int32(p)] = kgo.NewOffset().AtStart()
			}
			client, err := connect.Kafka(ctx, r.kafka, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.kafka.Topic: partitions}))
			if err != nil {
				return result{}, err
			}
			// A member may make up for 2 s in which the machine did not run it.
			group.limiters[m] = rate.NewLimiter(memberRate, 2*memberRate)
			running.Go(func() { group.consume(ctx, m, client) })
		}

		commonLag, err := group.probe(ctx, r, commonLoad)
		low, high := commonLoad, 1.0
		if commonLag > sustainedLag {
			low, high = 0.2, commonLoad
		}
		for high-low > precision && err == nil {
			var lag time.Duration
			if lag, err = group.probe(ctx, r, (low+high)/2); lag <= sustainedLag {
				low = (low + high) / 2
			} else {
				high = (low + high) / 2
			}
		}
		return result{
			measured: fmt.Sprintf("sustains %.0f readings/s (%.0f%%); %.2f s behind after %s at %.0f",
				low*members*memberRate, 100*low, commonLag.Seconds(), probeTime, commonLoad*members*memberRate),
			met: low >= goal,
		}, err
	}
}

func (c *consumers) consume(ctx context.Context, member int, client *kgo.Client) {
	defer client.Close()
	for ctx.Err() == nil {
		if records := client.PollRecords(ctx, pollRecords).NumRecords(); c.limiters[member].WaitN(ctx, records) == nil {
			c.read[member].Add(int64(records))
		}
	}
}

// probe offers a part of the sum of the members' rates, and returns how far the slowest is behind at the end.
func (c *consumers) probe(ctx context.Context, r *rig, load float64) (time.Duration, error) {
	r.rate.Store(int64(load * members * memberRate))
	// Without limits, the members clear what the last probe left while the plan settles.
	for _, phase := range []struct {
		limit  rate.Limit
		length time.Duration
	}{{rate.Inf, 4 * time.Second}, {memberRate, probeTime}} {
		for _, limiter := range c.limiters {
			limiter.SetLimit(phase.limit)
			limiter.ReserveN(time.Now(), max(0, int(limiter.Tokens()))) // It starts with nothing saved up.
		}
		if err := pause.For(ctx, phase.length); err != nil {
			return 0, err
		}
	}
	// The least of a few looks leaves out what is only on its way.
	least := math.Inf(1)
	for range 10 {
		ends, err := r.endOffsets(ctx)
		if err != nil {
			return 0, err
		}
		var behind [members]float64
		for partition, end := range ends {
			behind[partition%members] += end
		}
		for m := range behind {
			behind[m] -= float64(c.read[m].Load())
		}
		least = min(least, max(0, slices.Max(behind[:])))
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return 0, err
		}
	}
	return time.Duration(least / memberRate * float64(time.Second)), nil
}
