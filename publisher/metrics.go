package publisher

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/internal/support/snapshot"
)

// metricDevices bounds the cardinality of the series by device.
const metricDevices = 20

// metrics is a collector that reads the balancer at each scrape, so that a
// device that has cooled simply has no series.
type metrics struct {
	publisher *Publisher
	readings  *prometheus.CounterVec

	acknowledged, unknown, unavailable, full, shed prometheus.Counter
}

func newMetrics(p *Publisher) *metrics {
	readings := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "saltline_publisher_readings_total",
		Help: "Readings offered to Kafka, by outcome: acknowledged, unknown, or refused as unavailable, overloaded or shed (their request carried one of the heaviest devices).",
	}, []string{"outcome"})
	return &metrics{
		publisher: p, readings: readings,
		acknowledged: readings.WithLabelValues("acknowledged"),
		unknown:      readings.WithLabelValues("unknown"),
		unavailable:  readings.WithLabelValues("unavailable"),
		full:         readings.WithLabelValues("overloaded"),
		shed:         readings.WithLabelValues("shed"),
	}
}

func (m *metrics) overloaded(heavy bool) prometheus.Counter {
	if heavy {
		return m.shed
	}
	return m.full
}

func (m *metrics) families() []snapshot.Family {
	p, status := m.publisher, m.publisher.balancer.snapshot()
	applied := status.plan.Applied(status.mode).Buckets()
	deviceRates, deviceBuckets := make(map[string]float64), make(map[string]float64)
	for _, device := range status.rates.Hottest(metricDevices) {
		deviceRates[device.ID], deviceBuckets[device.ID] = device.Rate, float64(max(1, applied[device.ID]))
	}
	partitionRates := make(map[string]float64)
	for partition, rate := range status.rates.Actual {
		partitionRates[strconv.Itoa(partition)] = rate
	}
	pinned := len(status.plan.Devices) - len(status.plan.Chosen().Devices)
	return []snapshot.Family{
		{Name: "publisher_up", Values: snapshot.One(flag(p.Ready() == nil)),
			Help: "1 if Kafka answered the last probe, and 0 while readings are refused."},
		{Name: "publisher_buffered_bytes", Values: snapshot.One(float64(p.buffer.used.Load())),
			Help: "Memory of the readings that wait for Kafka."},
		{Name: "publisher_buffer_limit_bytes", Values: snapshot.One(float64(p.buffer.limit)),
			Help: "Memory at which requests are refused. Those with the heaviest devices are refused at half of it."},
		{Name: "salting_device_rate", Label: "device", Values: deviceRates,
			Help: "Values a second of each of the 20 hottest devices, over all gateways."},
		{Name: "salting_device_buckets", Label: "device", Values: deviceBuckets,
			Help: "Partitions that each of the 20 hottest devices is spread over; 1 if it is not salted."},
		{Name: "salting_partition_rate", Label: "partition", Values: partitionRates,
			Help: "Values a second sent to each partition, over all gateways."},
		{Name: "salting_imbalance", Values: snapshot.One(hotdetect.Imbalance(status.rates.Actual)),
			Help: "The busiest partition's rate divided by the mean, over the last 3 seconds."},
		{Name: "salting_unsalted_imbalance", Values: snapshot.One(hotdetect.Imbalance(status.rates.Unsalted)),
			Help: "The busiest partition's rate divided by the mean, as it would be with no salting."},
		{Name: "salting_devices", Label: "state", Values: map[string]float64{
			"pinned": float64(pinned), "auto": float64(len(applied) - pinned), "recommended": float64(len(status.plan.Devices) - len(applied)),
		}, Help: "Devices in the plan, by state: pinned by a rule, salted by the planner (auto), or only recommended."},
		{Name: "salting_plan_changes_total", Counter: true, Values: snapshot.One(float64(status.planChanges)),
			Help: "Changes to this gateway's salting plan."},
		{Name: "salting_gateways", Values: snapshot.One(float64(status.gateways)),
			Help: "Gateways whose reports go into the plan, this one included."},
		{Name: "salting_control_up", Label: "topic", Values: map[string]float64{
			"rules": flag(p.balancer.peers.rulesUp.Load()), "reports": flag(p.balancer.peers.reportsUp.Load()),
		}, Help: "1 if this gateway follows a control topic, and 0 while it cannot and goes by its own view."},
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// Describe implements [prometheus.Collector].
func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	m.readings.Describe(descs)
	snapshot.Describe(descs, m.families())
}

// Collect implements [prometheus.Collector].
func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	m.readings.Collect(samples)
	snapshot.Collect(samples, m.families())
}
