package main

import (
	"fmt"
	"strings"
	"time"
)

func shapes(readings int) []workload {
	vary := func(name string, change func(*workload)) workload {
		w := standard(readings)
		w.name = name
		change(&w)
		return w
	}
	return []workload{
		standard(readings),
		vary("100 devices", func(w *workload) { w.devices, w.span = 100, 12*time.Hour }),
		vary("1,000,000 devices", func(w *workload) { w.devices = 1_000_000 }),
		vary("1 value", func(w *workload) { w.values = 1 }),
		vary("50 values", func(w *workload) { w.values, w.readings = 50, readings/10 }),
		vary("text and tags", func(w *workload) { w.text = true }),
		vary("RFC 3339 times", func(w *workload) { w.rfc3339 = true }),
		vary("shuffled keys", func(w *workload) { w.shuffled = true }),
		vary("4 partitions", func(w *workload) { w.partitions = 4 }),
		vary("256 partitions", func(w *workload) { w.partitions = 256 }),
		vary("4 shards", func(w *workload) { w.shards = 4 }),
		vary("a year's backfill", func(w *workload) { w.span = 364 * 24 * time.Hour }),
	}
}

func shapesCase(r *rig) error {
	for _, w := range shapes(r.readings / 2) {
		if !strings.Contains(w.name, r.shape) {
			continue
		}
		err := r.withBacklog(w, func(b backlog) error {
			// The engine is fastest with blocks of at most a million values.
			drained, err := compare(r.runs, b.engine(engineTuning{2, min(250_000, 1_000_000/w.values), drainFlush}), b.into("ingest", b.ingest))
			if err != nil {
				return err
			}
			posted, err := compare(r.runs, r.bareProducer(w), r.batchedJSON(w))
			if err == nil {
				fmt.Printf("> %-46s ingest %.2fx, gateway %.2fx\n\n", w.name, drained[1].rate()/drained[0].rate(), posted[1].rate()/posted[0].rate())
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}
