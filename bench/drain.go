package main

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/reading"
)

// backlog is a topic that holds a workload.
type backlog struct {
	rig *rig
	workload
	config config.Config
	want   totals
}

func (r *rig) withBacklog(w workload, use func(backlog) error) error {
	return r.withTopic(w, func(cfg config.Config) error {
		b := backlog{rig: r, workload: w, config: cfg}
		err := r.produce(cfg, func(yield func(*kgo.Record) bool) {
			for next := range w.all() {
				b.want.add(next)
				yield(w.record(next))
			}
		})
		if err != nil {
			return err
		}
		return use(b)
	})
}

// record is what a gateway makes of a reading, but in this workload's spelling.
// record goes to the partition that a gateway would choose.
func (w workload) record(r *reading.Reading) *kgo.Record {
	return &kgo.Record{
		Key: reading.AppendKey(nil, r.Device, r.Time, 0), Value: w.appendJSON(make([]byte, 0, 160), r),
		Partition: int32(partitioner.Strategy{}.Place(w.partitions).Home(r.Device)),
	}
}

// produce is a bare franz-go producer, with the gateway's guarantees and compression.
func (r *rig) produce(cfg config.Config, records func(yield func(*kgo.Record) bool)) error {
	client, err := connect.Kafka(r.ctx, cfg.Kafka, kgo.DefaultProduceTopic(cfg.Kafka.Topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.SnappyCompression()), kgo.MaxBufferedRecords(50_000))
	if err != nil {
		return err
	}
	defer client.Close()
	var (
		failure error
		first   sync.Once
	)
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			first.Do(func() { failure = err })
		}
	}
	for record := range records {
		client.Produce(r.ctx, record, done)
	}
	err = client.Flush(r.ctx)
	first.Do(func() { failure = err })
	return failure
}

// ingest times a member from its assignment until the last row can be queried and the merges have ended.
func (b backlog) ingest(s *store) (result, error) {
	member, err := b.rig.start(s.config, "ingest", "run")
	if err != nil {
		return result{}, err
	}
	defer member.kill()
	if err := member.awaitAssignment(); err != nil {
		return result{}, err
	}
	measured, err := s.fill(readingsTable, b.readings, time.Now())
	if err != nil {
		return measured, fmt.Errorf("%w\n%s", err, member.output())
	}
	err = member.stop(&measured)
	return measured, err
}

// into makes a contender that fills a store of its own and checks it.
func (b backlog) into(name string, fill func(*store) (result, error)) contender {
	return contender{name, func() (measured result, err error) {
		err = b.rig.withStore(b.config, b.shards, func(s *store) error {
			measured, err = fill(s)
			return errors.Join(err, s.check(b.want))
		})
		return measured, err
	}}
}

// engine times the Kafka engine from its assignment until the last row can be queried and the merges have ended.
func (b backlog) engine(t engineTuning) contender {
	return contender{t.String(), func() (measured result, err error) {
		err = b.rig.withStore(b.config, 1, func(s *store) error {
			e, err := s.startEngine(b.workload, t)
			if err != nil {
				return err
			}
			measured, err = s.fill(engineTable, b.readings, time.Now())
			return errors.Join(err, e.check(b.want))
		})
		return measured, err
	}}
}

// tuneEngine tries each tuning once and returns the fastest.
func (b backlog) tuneEngine() (best engineTuning, err error) {
	var fastest time.Duration
	for _, t := range []engineTuning{{1, 1_000_000, drainFlush}, {2, 65_000, drainFlush}, {2, 250_000, drainFlush}, {2, 1_000_000, drainFlush}} {
		tried, err := compare(1, b.engine(t))
		if err != nil {
			return best, err
		}
		if fastest == 0 || tried[0].took < fastest {
			best, fastest = t, tried[0].took
		}
	}
	return best, nil
}

func drainCase(r *rig) error {
	return r.withBacklog(standard(r.readings), func(b backlog) error {
		best, err := b.tuneEngine()
		if err != nil {
			return err
		}
		fmt.Println()
		results, err := compare(r.runs, b.engine(best), b.into("ingest", b.ingest))
		if err != nil {
			return err
		}
		target{4, 6, "x"}.report("ingest against the tuned Kafka engine", results[1].rate()/results[0].rate())
		target{512, 256, " MB"}.report("memory of ingest", results[1].peakMB)
		return nil
	})
}

// scaleCase counts the merges that each run causes.
func scaleCase(r *rig) error {
	var results []result
	for _, readings := range []int{r.readings / 2, r.readings * 5} {
		err := r.withBacklog(standard(readings), func(b backlog) error {
			contenders := []contender{b.into(fmt.Sprintf("ingest, %d readings", readings), b.ingest)}
			if len(results) > 0 {
				contenders = append(contenders, b.engine(engineTuning{2, 250_000, drainFlush}))
			}
			measured, err := compare(r.runs, contenders...)
			results = append(results, measured...)
			return err
		})
		if err != nil {
			return err
		}
	}
	small, large, engine := results[0], results[1], results[2]
	target{4, 6, "x"}.report("the large drain against the Kafka engine", large.rate()/engine.rate())
	target{11, 10, "x"}.report("the time for ten times the data", large.took.Seconds()/small.took.Seconds())
	target{512, 256, " MB"}.report("memory of ingest", large.peakMB)
	return nil
}

func diskCase(r *rig) error {
	w := standard(r.readings)
	w.devices = max(w.readings/8000, 1) // Most of a day for each.
	return r.withBacklog(w, func(b backlog) error {
		return r.withStore(b.config, 1, func(s *store) error {
			if _, err := b.ingest(s); err != nil {
				return err
			}
			if err := errors.Join(s.shards[0].Exec(r.ctx, "OPTIMIZE TABLE "+readingsTable+" FINAL"), s.check(b.want)); err != nil {
				return err
			}
			// All of saltline's tables count, with their indexes and the hourly rollup.
			bytes, err := s.sum("SELECT sum(bytes_on_disk) FROM system.parts WHERE database = 'saltline' AND active")
			target{1.9, 1.5, " bytes"}.report("disk for each value", bytes/float64(b.want.rows))
			return err
		})
	})
}
