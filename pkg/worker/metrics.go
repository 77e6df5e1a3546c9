package worker

import (
	"errors"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	submittedJobs = newCounterVec("jobs_submitted_count", "Jobs that a pool accepted, counted before merging.")
	completedJobs = newCounterVec("jobs_completed_count", "Jobs that succeeded.")
	failedJobs    = newCounterVec("jobs_failed_count", "Jobs given up on after an error.")
	notFoundJobs  = newCounterVec("jobs_resource_not_found_count", "Jobs given up on because their object was not found.")

	register = sync.OnceValue(func() error {
		return errors.Join(
			metrics.Registry.Register(submittedJobs),
			metrics.Registry.Register(completedJobs),
			metrics.Registry.Register(failedJobs),
			metrics.Registry.Register(notFoundJobs),
		)
	})
)

func newCounterVec(name, help string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"resource"})
}

type counters struct{ submitted, completed, failed, notFound prometheus.Counter }

func newCounters(name string, log logr.Logger) counters {
	// Registration fails if the program also links upstream's package, which uses the same names. The pool still works.
	if err := register(); err != nil {
		log.Error(err, "Job metrics are not exported")
	}
	name = strings.ToValidUTF8(name, "?")
	return counters{
		submitted: submittedJobs.WithLabelValues(name),
		completed: completedJobs.WithLabelValues(name),
		failed:    failedJobs.WithLabelValues(name),
		notFound:  notFoundJobs.WithLabelValues(name),
	}
}
