package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/reading"
)

const (
	latencyRate = 100_000
	// Each request carries one probe beside its readings, whose value is the request's number.
	requestReadings = 1000
	probeInterval   = 25 * time.Millisecond
)

func latencyCase(r *rig) error {
	w := standard(r.readings / 4)
	bodies, want := w.render(requestReadings, w.appendJSONLine), w.totals()
	for i, body := range bodies {
		probe := reading.Reading{Device: "probe-" + strconv.Itoa(i%97), Time: firstReading, Values: []reading.Value{reading.Int("request", int64(i))}}
		want.add(&probe)
		bodies[i] = probe.AppendJSON(slices.Clip(body))
	}
	var worst []time.Duration
	for range r.runs {
		err := r.withTopic(w, func(cfg config.Config) error {
			return r.withStore(cfg, 1, func(s *store) error {
				delays, err := r.measureDelays(s, bodies, want)
				if err != nil {
					return err
				}
				slices.Sort(delays)
				worst = append(worst, delays[len(delays)*99/100])
				fmt.Printf("  median %.3f s, p99 %.3f s\n", delays[len(delays)/2].Seconds(), worst[len(worst)-1].Seconds())
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	slices.Sort(worst)
	target{1, 0.5, " s"}.report("p99 at 100,000 readings a second", worst[len(worst)/2].Seconds())
	return nil
}

// measureDelays posts at a steady rate, and returns how long after its answer each request's probe could be queried.
func (r *rig) measureDelays(s *store, bodies [][]byte, want totals) ([]time.Duration, error) {
	cfg := s.config
	member, err := r.start(cfg, "ingest", "run")
	if err != nil {
		return nil, err
	}
	defer member.kill()
	gateway, err := r.startGateway(&cfg)
	if err != nil {
		return nil, err
	}
	defer gateway.kill()
	if err := member.awaitAssignment(); err != nil {
		return nil, err
	}

	acknowledged, visible := make([]time.Time, len(bodies)), make([]time.Time, len(bodies))
	group, ctx := errgroup.WithContext(r.ctx)
	started := time.Now()
	for first := range batchConnections {
		group.Go(func() error {
			client, err := dialHTTP(ctx, cfg.Gateway.Listen, "/v1/readings")
			if err != nil {
				return err
			}
			defer client.Close()
			for i := first; i < len(bodies) && err == nil; i += batchConnections {
				time.Sleep(time.Until(started.Add(time.Duration(i) * requestReadings * time.Second / latencyRate)))
				err = client.post(bodies[i])
				acknowledged[i] = time.Now()
			}
			return err
		})
	}
	group.Go(func() error {
		return r.await("the probes", probeInterval, func() (bool, error) {
			var seen []uint64
			const query = "SELECT groupArray(toUInt64(assumeNotNull(value))) FROM saltline.readings WHERE startsWith(device, 'probe-') AND value >= ?"
			err := s.shards[0].QueryRow(ctx, query, slices.IndexFunc(visible, time.Time.IsZero)).Scan(&seen)
			for _, i := range seen {
				if visible[i].IsZero() {
					visible[i] = time.Now()
				}
			}
			return !slices.ContainsFunc(visible, time.Time.IsZero), err
		})
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if rate := float64(len(bodies)*requestReadings) / acknowledged[len(bodies)-1].Sub(started).Seconds(); rate < 0.97*latencyRate {
		return nil, fmt.Errorf("the gateway took only %.0f readings a second", rate)
	}
	delays := make([]time.Duration, len(bodies))
	for i := range delays {
		delays[i] = visible[i].Sub(acknowledged[i])
	}
	// The probes are in. Give the last readings beside them the time to follow.
	_, err = s.fill(readingsTable, len(bodies)*(requestReadings+1), started)
	return delays, errors.Join(err, s.check(want))
}
