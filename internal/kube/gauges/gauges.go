// Package gauges exports Prometheus gauges whose values are read at each
// scrape, and only while the code that owns them is running. A standby replica
// then exports no value for what it does not know, instead of a misleading
// zero.
package gauges

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Report is called with the current value of one series.
type Report func(gauge *prometheus.Desc, value float64, labels ...string)

// Set is a prometheus.Collector of gauges that are read together.
type Set struct {
	Gauges []*prometheus.Desc
	// Read may be called by several scrapes at once.
	Read func(Report)
}

// Describe implements prometheus.Collector.
func (s Set) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range s.Gauges {
		out <- gauge
	}
}

// Collect implements prometheus.Collector.
func (s Set) Collect(out chan<- prometheus.Metric) {
	s.Read(func(gauge *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, labels...)
	})
}

// Export serves the gauges on /metrics until stop is called. If their names are
// already registered, it logs the error and exports nothing.
func (s Set) Export(ctx context.Context) (stop func()) {
	if err := metrics.Registry.Register(s); err != nil {
		log.FromContext(ctx).Error(err, "Some gauges are not exported")
		return func() {}
	}
	return func() { metrics.Registry.Unregister(s) }
}

// Flag converts a boolean to a gauge value of 1 or 0.
func Flag(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
