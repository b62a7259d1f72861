package relay

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	records, readings, deadLetters, skipped, aborted prometheus.Counter
	delay                                            prometheus.Gauge
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		records:     counter("saltline_relay_records_total", "Source records that were relayed in a committed transaction."),
		readings:    counter("saltline_relay_readings_total", "Readings that were made of source records and committed."),
		deadLetters: counter("saltline_relay_dead_letters_total", "Source records that could not be read, wholly or in part, and were committed as dead letters."),
		skipped:     counter("saltline_relay_skipped_records_total", "Source records with nothing to store: empty, ignored by a mapping, or only of failed sensors."),
		aborted:     counter("saltline_relay_aborted_transactions_total", "Transactions that were not seen to commit, after a rebalance or a fault. Their records are read again unless they did."),
		delay: factory.NewGauge(prometheus.GaugeOpts{
			Name: "saltline_relay_delay_seconds",
			Help: "Age of the first source record of the last transaction when it committed, or 0 when there is nothing to read.",
		}),
	}
}

func (m *metrics) commit(counts tally, delay time.Duration) {
	m.records.Add(float64(counts.records))
	m.readings.Add(float64(counts.readings))
	m.deadLetters.Add(float64(counts.deadLetters))
	m.skipped.Add(float64(counts.skipped))
	m.delay.Set(max(0, delay.Seconds()))
}
