package main

import (
	"errors"
	"fmt"
	"strings"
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
func (w workload) record(r *reading.Reading) *kgo.Record {
	return &kgo.Record{
		Key: reading.AppendKey(nil, r.Device, r.Time, 0), Value: w.appendJSON(make([]byte, 0, 160), r),
		Partition: int32(partitioner.Hash(r.Device) % uint64(w.partitions)),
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

// ingest times a member from its assignment until the last row can be queried.
func (b backlog) ingest(s *store) (result, error) {
	member, err := b.rig.start(s.config, "ingest", "run")
	if err != nil {
		return result{}, err
	}
	defer member.kill()
	if err := member.awaitAssignment(); err != nil {
		return result{}, err
	}
	measured, err := s.fill(b.workload, b.want, time.Now())
	if err != nil {
		return measured, fmt.Errorf("%w\n%s", err, member.output())
	}
	err = member.stop(&measured)
	return measured, err
}

// into makes a side that fills a store of its own and checks it.
func (b backlog) into(name string, fill func(*store) (result, error)) side {
	return side{name, func() (measured result, err error) {
		err = b.rig.withStore(b.config, b.shards, func(s *store) error {
			measured, err = fill(s)
			return errors.Join(err, s.check(b.want))
		})
		return measured, err
	}}
}

// engineClientSettings go to the Kafka engine's librdkafka. By default that
// stops fetching for a second whenever its queue is full, which leaves the
// engine idle most of the time, and takes seconds to notice a second consumer.
// The last setting lets one of its blocks span a backfill's many days.
const engineClientSettings = `<clickhouse><kafka>
<fetch_queue_backoff_ms>10</fetch_queue_backoff_ms>
<fetch_wait_max_ms>50</fetch_wait_max_ms>
<heartbeat_interval_ms>100</heartbeat_interval_ms>
</kafka><profiles><default>
<max_partitions_per_insert_block>0</max_partitions_per_insert_block>
</default></profiles></clickhouse>`

// engineTuning is one way to set ClickHouse's Kafka engine.
type engineTuning struct{ consumers, blockSize int }

func (t engineTuning) String() string {
	return fmt.Sprintf("Kafka engine, consumers %d, block %d", t.consumers, t.blockSize)
}

// engine times the Kafka engine from its assignment until the last row can be queried.
func (b backlog) engine(t engineTuning) side {
	return b.into(t.String(), func(s *store) (result, error) {
		// Each column has the narrowest type that takes the workload, which is the engine's fastest.
		ts, valueType, value, text := "fromUnixTimestamp64Nano(raw.ts, 'UTC')", "Float64", "v", "''"
		columns, tags := "ts Int64", "''"
		if b.rfc3339 {
			columns, ts = "ts DateTime64(9, 'UTC')", "raw.ts"
		}
		if b.text {
			columns, tags = columns+", tags String", "raw.tags"
			valueType, value, text = "String", "toFloat64OrNull(v)", "if(value IS NULL, v, '')"
		}
		for _, statement := range []string{
			fmt.Sprintf(`CREATE TABLE saltline.raw (device String, %s, values Map(String, %s)) ENGINE = Kafka SETTINGS
				kafka_broker_list = '%s', kafka_topic_list = '%s', kafka_group_name = '%s', kafka_format = 'JSONEachRow',
				kafka_num_consumers = %d, kafka_thread_per_consumer = 1, kafka_max_block_size = %d, kafka_poll_timeout_ms = 100,
				kafka_flush_interval_ms = 2000, kafka_consumer_reschedule_ms = 50, date_time_input_format = 'best_effort'`,
				columns, valueType, strings.Join(s.config.Kafka.Brokers, ","), s.config.Kafka.Topic, s.config.Kafka.Group, t.consumers, t.blockSize),
			fmt.Sprintf(`CREATE MATERIALIZED VIEW saltline.feed TO saltline.readings_local AS
				SELECT device, metric, %s AS ts, %s AS value, %s AS text, %s AS tags, xxHash64(device) %% 1024 AS slot
				FROM saltline.raw AS raw ARRAY JOIN values.keys AS metric, values.values AS v`, ts, value, text, tags),
		} {
			if err := s.shards[0].Exec(b.rig.ctx, statement); err != nil {
				return result{}, err
			}
		}
		err := b.rig.await("the assignment", 10*time.Millisecond, func() (bool, error) {
			assigned, err := s.sum("SELECT countIf(notEmpty(assignments.partition_id)) FROM system.kafka_consumers")
			return int(assigned) == t.consumers, err
		})
		if err != nil {
			return result{}, err
		}
		return s.fill(b.workload, b.want, time.Now())
	})
}

// tuneEngine tries each tuning once and returns the fastest.
func (b backlog) tuneEngine() (best engineTuning, err error) {
	var fastest time.Duration
	for _, t := range []engineTuning{{1, 1_000_000}, {2, 65_000}, {2, 250_000}, {2, 1_000_000}} {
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
		target{3, 5, "x"}.report("ingest against the tuned Kafka engine", results[1].rate()/results[0].rate())
		target{512, 256, " MB"}.report("memory of ingest", results[1].peakMB)
		return nil
	})
}

// scaleCase also runs with merges held, as a short run ends before ClickHouse starts any and a long one does not.
func scaleCase(r *rig) error {
	var results [][]result
	for _, readings := range []int{r.readings / 2, r.readings * 5} {
		err := r.withBacklog(standard(readings), func(b backlog) error {
			name := fmt.Sprintf("%d readings", readings)
			held := b.into(name+", merges held", func(s *store) (result, error) {
				if err := s.shards[0].Exec(r.ctx, "SYSTEM STOP MERGES saltline.readings_local"); err != nil {
					return result{}, err
				}
				return b.ingest(s)
			})
			measured, err := compare(r.runs, b.into(name, b.ingest), held)
			results = append(results, measured)
			return err
		})
		if err != nil {
			return err
		}
	}
	for i, name := range []string{"ten times the data", "ten times the data, merges held"} {
		small, large := results[0][i], results[1][i]
		fmt.Printf("> %-46s %.1fx the time (target 10x), %.2fx the memory (target 1x)\n", name, large.took.Seconds()/small.took.Seconds(), large.peakMB/small.peakMB)
	}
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
			if err := errors.Join(s.shards[0].Exec(r.ctx, "OPTIMIZE TABLE saltline.readings_local FINAL"), s.check(b.want)); err != nil {
				return err
			}
			// All of saltline's tables count, with their indexes and the hourly rollup.
			bytes, err := s.sum("SELECT sum(bytes_on_disk) FROM system.parts WHERE database = 'saltline' AND active")
			target{3.5, 2, " bytes"}.report("disk for each value", bytes/float64(b.want.rows))
			return err
		})
	})
}
