package publisher

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/salting"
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

// family is a metric and its series at one moment.
type family struct {
	name, help string
	label      string             // empty if there is just one series
	values     map[string]float64 // by label
	counter    bool
}

func (f family) desc() *prometheus.Desc {
	if f.label == "" {
		return prometheus.NewDesc("saltline_"+f.name, f.help, nil, nil)
	}
	return prometheus.NewDesc("saltline_"+f.name, f.help, []string{f.label}, nil)
}

func (m *metrics) families() []family {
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
	pinned := len(status.plan.Applied(salting.ModeRecommend).Devices)
	return []family{
		{name: "publisher_up", values: one(flag(p.Ready() == nil)),
			help: "1 if Kafka answered the last probe, and 0 while readings are refused."},
		{name: "publisher_buffered_bytes", values: one(float64(p.buffer.used.Load())),
			help: "Memory of the readings that wait for Kafka."},
		{name: "publisher_buffer_limit_bytes", values: one(float64(p.buffer.limit)),
			help: "Memory at which requests are refused. Those with the heaviest devices are refused at half of it."},
		{name: "salting_device_rate", label: "device", values: deviceRates,
			help: "Values a second of each of the 20 hottest devices, over all gateways."},
		{name: "salting_device_buckets", label: "device", values: deviceBuckets,
			help: "Partitions that each of the 20 hottest devices is spread over; 1 if it is not salted."},
		{name: "salting_partition_rate", label: "partition", values: partitionRates,
			help: "Values a second sent to each partition, over all gateways."},
		{name: "salting_imbalance", values: one(hotdetect.Imbalance(status.rates.Actual)),
			help: "The busiest partition's rate divided by the mean, over the last 3 seconds."},
		{name: "salting_unsalted_imbalance", values: one(hotdetect.Imbalance(status.rates.Unsalted)),
			help: "The busiest partition's rate divided by the mean, as it would be with no salting."},
		{name: "salting_devices", label: "state", values: map[string]float64{
			"pinned": float64(pinned), "auto": float64(len(applied) - pinned), "recommended": float64(len(status.plan.Devices) - len(applied)),
		}, help: "Devices in the plan, by state: pinned by a rule, salted by the planner (auto), or only recommended."},
		{name: "salting_plan_changes_total", counter: true, values: one(float64(status.planChanges)),
			help: "Changes to this gateway's salting plan."},
		{name: "salting_gateways", values: one(float64(status.gateways)),
			help: "Gateways whose reports go into the plan, this one included."},
		{name: "salting_control_up", label: "topic", values: map[string]float64{
			"rules": flag(p.balancer.peers.hearsRules.Load()), "reports": flag(p.balancer.peers.hearsReports.Load()),
		}, help: "1 if this gateway follows a control topic, and 0 while it cannot and goes by its own view."},
	}
}

func one(value float64) map[string]float64 { return map[string]float64{"": value} }

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// Describe implements [prometheus.Collector].
func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	m.readings.Describe(descs)
	for _, f := range m.families() {
		descs <- f.desc()
	}
}

// Collect implements [prometheus.Collector].
func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	m.readings.Collect(samples)
	for _, f := range m.families() {
		desc, kind := f.desc(), prometheus.GaugeValue
		if f.counter {
			kind = prometheus.CounterValue
		}
		for label, value := range f.values {
			var labels []string
			if f.label != "" {
				labels = []string{label}
			}
			samples <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
		}
	}
}
