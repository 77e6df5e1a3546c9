package orchestration

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	metricPrefix = "berth_orchestration_"
	// queueName labels the workqueue_ metrics.
	queueName = "orchestration"
)

var (
	queueDepth = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: metricPrefix + "queue_depth", Help: "Commands that are running or delayed.",
	})
	initializedSeconds = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: metricPrefix + "replacement_initialized_seconds", Help: "Time from a command's start until a replacement is initialized.",
		Buckets: prometheus.ExponentialBuckets(1, 2, 12),
	})
	replacementFailures = newCounterVec("replacement_failures_total", "Replacements that never initialized in a failed command.", "method", "consolidation_type")
	retiredCandidates   = newCounterVec("candidates_retired_total", "Candidates that were retired.", "method")
	finishedCommands    = newCounterVec("commands_total", "Commands that succeeded or were rolled back.", "method", "result")

	registerMetrics = sync.OnceFunc(func() {
		for _, c := range []prometheus.Collector{queueDepth, initializedSeconds, replacementFailures, retiredCandidates, finishedCommands} {
			if err := metrics.Registry.Register(c); err != nil {
				klog.Background().Error(err, "An orchestration metric is not exported")
			}
		}
	})
)

func newCounterVec(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, labels)
}

// label replaces invalid UTF-8 in a caller's text, on which the Prometheus client would panic.
func label(text string) string { return strings.ToValidUTF8(text, "?") }

func countRetired(cmd *Command) { retiredCandidates.WithLabelValues(label(cmd.method)).Inc() }

func countSuccess(cmd *Command) {
	finishedCommands.WithLabelValues(label(cmd.method), "succeeded").Inc()
}

func countFailure(cmd *Command) {
	finishedCommands.WithLabelValues(label(cmd.method), "failed").Inc()
	for _, r := range cmd.Replacements {
		if !r.Initialized {
			replacementFailures.WithLabelValues(label(cmd.method), label(cmd.consolidationType)).Inc()
		}
	}
}
