package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saltline/saltline/reading"
)

// engineTable is the one that a user of the Kafka engine would make: a typed column for each metric and tag.
const engineTable = "saltline.typed"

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
type engineTuning struct {
	consumers, blockSize int
	flush                time.Duration
}

// drainFlush lets a backlog fill the engine's blocks.
const drainFlush = 2 * time.Second

func (t engineTuning) String() string {
	return fmt.Sprintf("Kafka engine, consumers %d, block %d", t.consumers, t.blockSize)
}

// engine is a Kafka engine that is filling [engineTable].
type engine struct {
	*store
	numbers []string
}

// columnTypes returns those of a workload's values and tags, by name.
func (w workload) columnTypes() (values, tags map[string]string) {
	values, tags = map[string]string{}, map[string]string{}
	w.readings = min(w.readings, 100) // Every kind of device is among the first.
	for r := range w.all() {
		for _, value := range r.Values {
			if values[value.Name] = "Float64"; value.Kind == reading.KindText {
				values[value.Name] = "LowCardinality(String)"
			}
		}
		for _, tag := range r.Tags {
			tags[tag.Name] = "LowCardinality(String)"
		}
	}
	return values, tags
}

// startEngine returns once the engine's consumers have their partitions.
func (s *store) startEngine(w workload, t engineTuning) (*engine, error) {
	e := &engine{store: s}
	raw, typed, selected := []string{"device String", "ts Int64"}, []string{"device String", "ts DateTime64(9, 'UTC')"}, []string{"device", "fromUnixTimestamp64Nano(raw.ts, 'UTC') AS ts"}
	if w.rfc3339 {
		raw[1], selected[1] = typed[1], "ts"
	}
	values, tags := w.columnTypes()
	for object, types := range map[string]map[string]string{"values": values, "tags": tags} {
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(types)) {
			fields, selected = append(fields, name+" "+types[name]), append(selected, fmt.Sprintf("raw.%s.%s AS %[2]s", object, name))
			if types[name] == "Float64" {
				e.numbers = append(e.numbers, name)
			}
		}
		if typed = append(typed, fields...); len(fields) > 0 {
			raw = append(raw, object+" Tuple("+strings.Join(fields, ", ")+")")
		}
	}
	for _, statement := range []string{
		fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = MergeTree PARTITION BY toDate(ts) ORDER BY (device, ts)", engineTable, strings.Join(typed, ", ")),
		fmt.Sprintf(`CREATE TABLE saltline.raw (%s) ENGINE = Kafka SETTINGS
			kafka_broker_list = '%s', kafka_topic_list = '%s', kafka_group_name = '%s', kafka_format = 'JSONEachRow',
			kafka_num_consumers = %d, kafka_thread_per_consumer = 1, kafka_max_block_size = %d, kafka_poll_timeout_ms = 100,
			kafka_flush_interval_ms = %d, kafka_consumer_reschedule_ms = 50, date_time_input_format = 'best_effort'`,
			strings.Join(raw, ", "), strings.Join(s.config.Kafka.Brokers, ","), s.config.Kafka.Topic, s.config.Kafka.Group, t.consumers, t.blockSize, t.flush.Milliseconds()),
		fmt.Sprintf("CREATE MATERIALIZED VIEW saltline.feed TO %s AS SELECT %s FROM saltline.raw AS raw", engineTable, strings.Join(selected, ", ")),
	} {
		if err := s.shards[0].Exec(s.rig.ctx, statement); err != nil {
			return nil, err
		}
	}
	return e, s.rig.await("the assignment", 10*time.Millisecond, func() (bool, error) {
		assigned, err := s.sum("SELECT countIf(notEmpty(assignments.partition_id)) FROM system.kafka_consumers")
		return int(assigned) == t.consumers, err
	})
}

// check compares the sum of the table's numbers with what was sent.
func (e *engine) check(want totals) error {
	sum, err := e.sum(fmt.Sprintf("SELECT sum(%s) FROM %s", strings.Join(e.numbers, ") + sum("), engineTable))
	if err != nil {
		return err
	}
	return want.compare(totals{want.rows, sum})
}
