package queryapi

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	requests *prometheus.CounterVec
	seconds  prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	m := &metrics{
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "saltline_query_requests_total", Help: "Requests to the query API, by kind and HTTP status.",
		}, []string{"kind", "code"}),
		seconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "saltline_query_seconds", Help: "Time of each query that reached ClickHouse. Requests that shared an answer are not counted.",
		}),
	}
	for _, route := range routes() {
		m.requests.WithLabelValues(string(route.kind), "200")
	}
	return m
}
