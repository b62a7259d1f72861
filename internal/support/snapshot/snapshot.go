// Package snapshot exports metrics that are read afresh at each scrape, so that
// a series which no longer applies is simply absent.
package snapshot

import "github.com/prometheus/client_golang/prometheus"

// Family is a metric and its series at one moment.
type Family struct {
	// Name lacks the prefix saltline_.
	Name, Help string
	// Label is empty if there is just one series. Values are by label.
	Label   string
	Values  map[string]float64
	Counter bool
}

// One returns the values of a family that has no label.
func One(value float64) map[string]float64 { return map[string]float64{"": value} }

func (f Family) desc() *prometheus.Desc {
	if f.Label == "" {
		return prometheus.NewDesc("saltline_"+f.Name, f.Help, nil, nil)
	}
	return prometheus.NewDesc("saltline_"+f.Name, f.Help, []string{f.Label}, nil)
}

// Describe does the work of a collector's Describe.
func Describe(descs chan<- *prometheus.Desc, families []Family) {
	for _, f := range families {
		descs <- f.desc()
	}
}

// Collect does the work of a collector's Collect.
func Collect(samples chan<- prometheus.Metric, families []Family) {
	for _, f := range families {
		desc, kind := f.desc(), prometheus.GaugeValue
		if f.Counter {
			kind = prometheus.CounterValue
		}
		for label, value := range f.Values {
			var labels []string
			if f.Label != "" {
				labels = []string{label}
			}
			samples <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
		}
	}
}
