// Package metrics defines the hook through which a queue informer refreshes its owner's metrics.
package metrics

// MetricsProvider is called once for each informer event. Its error is logged.
//
//nolint:revive // This is upstream's name.
type MetricsProvider interface {
	HandleMetrics() error
}

// NewMetricsNil returns a provider that does nothing.
func NewMetricsNil() MetricsProvider { return none{} }

type none struct{}

func (none) HandleMetrics() error { return nil }
