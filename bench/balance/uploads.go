package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/support/pause"
)

// upload posts readings of one device, with 4 values each, to any gateway. It returns nil once ctx has ended.
func (r *rig) upload(ctx context.Context, device string, readings int) error {
	var body []byte
	for i := range readings {
		body = fmt.Appendf(body, `{"device":%q,"values":{"a":%d,"b":1,"c":2,"d":3}}`+"\n", device, i)
	}
	if err := post(ctx, r.urls[rand.N(gateways)], body); ctx.Err() == nil {
		r.posted.Add(int64(readings))
		return err
	}
	return nil
}

// bursts has equal devices that each send some requests, 0.5 s apart, every 20 s.
func bursts(devices, requests, readings int) func(context.Context, *rig) (result, error) {
	const gap, period, window = 500 * time.Millisecond, 20 * time.Second, time.Minute
	return func(ctx context.Context, r *rig) (result, error) {
		sending, stop := context.WithCancel(ctx)
		senders, sending := errgroup.WithContext(sending)
		for device := range devices {
			start := time.Now().Add(rand.N(period))
			senders.Go(func() (err error) {
				for n := 0; err == nil; n++ {
					due := start.Add(time.Duration(n/requests)*period + time.Duration(n%requests)*gap)
					if pause.For(sending, time.Until(due)) != nil {
						break
					}
					err = r.upload(sending, fmt.Sprint("logger-", device), readings)
				}
				return err
			})
		}
		outcome, err := countSalted(ctx, r, window, 0)
		stop()
		return outcome, cmp.Or(senders.Wait(), err)
	}
}

// batches has one device send 5,000 readings a request, and then stop. The
// balance is that of all requests after the first 5 s or the first 3.
func batches(every time.Duration) func(context.Context, *rig) (result, error) {
	const readings, window = 5000, 15 * time.Second
	return func(ctx context.Context, r *rig) (result, error) {
		if _, err := r.record(ctx, 5*time.Second); err != nil {
			return result{}, err
		}
		sending, stop := context.WithCancel(ctx)
		var device errgroup.Group
		device.Go(func() (err error) {
			for due := time.Now(); err == nil && pause.For(sending, time.Until(due)) == nil; due = due.Add(every) {
				err = r.upload(sending, "boiler", readings)
			}
			return err
		})
		settle := max(5*time.Second, 2*every+every/2)
		run, err := r.record(ctx, settle+window)
		stop()
		if err = cmp.Or(device.Wait(), err); err != nil {
			return result{}, err
		}
		imbalance := run.imbalance(settle, settle+window)
		outcome, err := released(ctx, r)
		return result{
			measured: fmt.Sprintf("%.3f from %.1f s on, %d salted, %s", imbalance, settle.Seconds(), run.everSalted(), outcome.measured),
			met:      outcome.met && imbalance <= level && run.everSalted() == 1,
		}, err
	}
}
