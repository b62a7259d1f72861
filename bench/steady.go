package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
)

// load is a workload that arrives at a steady rate, in readings a second.
type load struct {
	workload
	rate int
}

func steadyLoads(duration time.Duration) []load {
	vary := func(name string, rate int, change func(*workload)) load {
		w := standard(rate * int(duration.Seconds()))
		w.name, w.devices, w.span = name, 40_000, duration
		change(&w)
		return load{w, rate}
	}
	return []load{
		vary("40,000 a second", 40_000, func(*workload) {}),
		vary("200,000 a second", 200_000, func(*workload) {}),
		vary("text and tags", 40_000, func(w *workload) { w.text = true }),
		vary("50 values", 10_000, func(w *workload) { w.values = 50 }),
	}
}

// steadyCase has both sides read one topic at the same time, each into a server of its own, so that noise falls on both alike.
func steadyCase(r *rig) error {
	for _, l := range steadyLoads(r.steady) {
		if !strings.Contains(l.name, r.shape) {
			continue
		}
		err := r.withTopic(l.workload, func(cfg config.Config) error {
			return r.withStore(cfg, 1, func(ours *store) error {
				return r.withStore(cfg, 1, func(theirs *store) error { return l.compare(ours, theirs) })
			})
		})
		if err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
	}
	return nil
}

func (l load) compare(ours, theirs *store) error {
	// One consumer with large blocks is the engine's cheapest.
	e, err := theirs.startEngine(l.workload, engineTuning{1, 1_000_000, time.Second})
	if err != nil {
		return err
	}
	member, err := ours.rig.start(ours.config, "ingest", "run")
	if err != nil {
		return err
	}
	defer member.kill()
	if err := member.awaitAssignment(); err != nil {
		return err
	}
	var want, withResends totals
	ourStart, theirStart, started := ours.cpu(), theirs.cpu(), time.Now()
	if err := ours.rig.produce(ours.config, l.paced(started, &want, &withResends)); err != nil {
		return err
	}
	sent := time.Since(started)

	ingested, err := ours.fill(readingsTable, l.readings, started)
	if err != nil {
		return err
	}
	ingested.serverCPU = ours.cpu() - ourStart
	if err := member.stop(&ingested); err != nil {
		return err
	}
	engined, err := theirs.fill(engineTable, int(withResends.rows)/l.values, started)
	engined.serverCPU = theirs.cpu() - theirStart
	if err := errors.Join(err, ours.check(want), e.check(withResends)); err != nil {
		return err
	}
	perMillion := func(cpu time.Duration) float64 { return cpu.Seconds() / float64(l.readings) * 1e6 }
	ourCost, theirCost := perMillion(ingested.cpu+ingested.serverCPU), perMillion(engined.serverCPU)
	fmt.Printf("  sent for %.0f s at %.0f a second. CPU seconds for a million readings:\n", sent.Seconds(), float64(l.readings)/sent.Seconds())
	fmt.Printf("  saltline %.2f (ingest %.2f in %.0f MB, ClickHouse %.2f), done after %.0f s\n",
		ourCost, perMillion(ingested.cpu), ingested.peakMB, perMillion(ingested.serverCPU), ingested.took.Seconds())
	fmt.Printf("  Kafka engine %.2f, done after %.0f s\n", theirCost, engined.took.Seconds())
	target{2, 3, "x"}.report(l.name+": as cheap as the Kafka engine", theirCost/ourCost)
	return nil
}

// paced yields each record when it is due, and one in a hundred again 5 s later. It adds each reading to once, and each record to sent.
func (l load) paced(started time.Time, once, sent *totals) func(yield func(*kgo.Record) bool) {
	return func(yield func(*kgo.Record) bool) {
		const burstsASecond, resentOneIn, resendSeconds = 100, 100, 5
		var toResend []*kgo.Record
		count := 0
		for next := range l.all() {
			if count++; count%(l.rate/burstsASecond) == 0 {
				time.Sleep(time.Until(started.Add(time.Duration(count) * time.Second / time.Duration(l.rate))))
			}
			once.add(next)
			sent.add(next)
			yield(l.record(next))
			if count%resentOneIn == 0 {
				sent.add(next)
				toResend = append(toResend, l.record(next))
			}
			if len(toResend) > resendSeconds*l.rate/resentOneIn {
				yield(toResend[0])
				toResend = toResend[1:]
			}
		}
		for _, record := range toResend {
			yield(record)
		}
	}
}
