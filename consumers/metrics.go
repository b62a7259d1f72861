package consumers

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	records, batches, recoveries, retries, expired prometheus.Counter

	batchSeconds prometheus.Histogram
	lagRecords   *prometheus.GaugeVec
	// oldestWaiting is the Kafka timestamp, in Unix milliseconds, of the oldest record being stored, or 0.
	oldestWaiting atomic.Int64
}

func newMetrics(registerer prometheus.Registerer, ready func() error) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &metrics{
		records:    counter("saltline_ingest_records_total", "Kafka records in the batches that this member stored at the first try."),
		batches:    counter("saltline_ingest_batches_total", "Batches that this member stored at the first try."),
		recoveries: counter("saltline_ingest_recoveries_total", "Batches that this member rebuilt and completed, as they were pending or owed to a shard."),
		retries:    counter("saltline_ingest_retries_total", "Failures of Kafka or ClickHouse after which the member paused and recovered."),
		expired:    counter("saltline_ingest_expired_offsets_total", "Offsets that Kafka's retention removed before they were known to be stored."),
		batchSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "saltline_ingest_batch_seconds", Help: "Time from committing a batch's intent until it is stored.",
		}),
		lagRecords: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "saltline_ingest_lag_records", Help: "Records still to fetch in a partition of this member, as of its last fetch.",
		}, []string{"partition"}),
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "saltline_ingest_lag_seconds", Help: "Age of the oldest record in the member's latest batch. It is 0 when the member is idle, and grows during an outage.",
	}, func() float64 {
		if oldest := m.oldestWaiting.Load(); oldest != 0 {
			return max(time.Since(time.UnixMilli(oldest)).Seconds(), 0)
		}
		return 0
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "saltline_ingest_ready", Help: "1 while the member is in the group and able to store, else 0.",
	}, func() float64 {
		if ready() != nil {
			return 0
		}
		return 1
	})
	return m
}

// waitingSince sets the age of the lag. The zero time means that there is none.
func (m *metrics) waitingSince(oldest time.Time) { m.oldestWaiting.Store(max(oldest.UnixMilli(), 0)) }

func (m *metrics) stored(done step, took time.Duration) {
	m.records.Add(float64(done.records))
	m.batches.Inc()
	m.batchSeconds.Observe(took.Seconds())
}
