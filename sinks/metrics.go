package sinks

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

type metrics struct {
	rows, dead, emptyRecords, skippedValues, folded, replaced prometheus.Counter

	inserts, shardRows *prometheus.CounterVec
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	byShard := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"shard"})
	}
	return &metrics{
		rows:          counter("saltline_ingest_rows_total", "Values, each a row of the view readings, in the batches that this member completed."),
		dead:          counter("saltline_ingest_dead_letters_total", "Records kept as dead letters."),
		emptyRecords:  counter("saltline_ingest_empty_records_total", "Records with a null or empty value, which are skipped."),
		skippedValues: counter("saltline_ingest_skipped_values_total", "Null and NaN values left out of readings that were stored."),
		folded:        counter("saltline_ingest_folded_readings_total", "Readings that were resends of a stored one, and were not stored again."),
		replaced:      counter("saltline_ingest_replaced_values_total", "Values that a correction took the place of."),
		inserts:       byShard("saltline_ingest_inserts_total", "Blocks inserted, each of which becomes a part."),
		shardRows:     byShard("saltline_ingest_shard_rows_total", "Rows, one for each reading or dead letter, in the blocks inserted."),
	}
}

func (m *metrics) stored(b *batch) {
	m.rows.Add(float64(b.counts.values - b.folds.values))
	m.folded.Add(float64(b.folds.readings))
	m.replaced.Add(float64(b.folds.replaced))
	m.dead.Add(float64(b.dead))
	m.emptyRecords.Add(float64(b.counts.emptyRecords))
	m.skippedValues.Add(float64(b.counts.skippedValues))
}

func (m *metrics) inserted(shard *cluster.Shard, rows int) {
	m.inserts.WithLabelValues(shard.Addr).Inc()
	m.shardRows.WithLabelValues(shard.Addr).Add(float64(rows))
}
