// Package metered adds metrics to pod network's worker pools. They are not in package worker, because timing each job
// would slow down its other users.
package metered

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/internal/kube/gauges"
	"github.com/berth-k8s/berth/pkg/worker"
)

var (
	jobSeconds = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "berth_worker_pool_job_duration_seconds",
		Help:    "Time that one run of a job took.",
		Buckets: []float64{.001, .01, .1, .25, .5, 1, 2.5, 5, 15, 60},
	}, []string{"pool"})
	jobErrors = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "berth_worker_pool_job_errors_total",
		Help: "Runs of a job that returned an error.",
	}, []string{"pool"})
)

// Pool is a worker pool whose gauges are exported from NewPool until Wait, which must be called once.
type Pool[J comparable] struct {
	*worker.Pool[J]
	name     string
	busy     atomic.Int64
	unexport func()
}

// NewPool calls worker.NewPool, and starts exporting the pool's gauges.
func NewPool[J comparable](ctx context.Context, opts worker.Options[J]) *Pool[J] {
	p := &Pool[J]{Pool: worker.NewPool(ctx, opts), name: opts.Name}
	pool := prometheus.Labels{"pool": opts.Name}
	queued := prometheus.NewDesc("berth_worker_pool_queued_jobs", "Jobs that are ready and wait for a worker.", nil, pool)
	busy := prometheus.NewDesc("berth_worker_pool_busy_workers", "Workers that are running a job.", nil, pool)
	workers := prometheus.NewDesc("berth_worker_pool_workers", "How many jobs the pool can run at once.", nil, pool)
	p.unexport = gauges.Set{Gauges: []*prometheus.Desc{queued, busy, workers}, Read: func(report gauges.Report) {
		report(queued, float64(p.Len()))
		report(busy, float64(p.busy.Load()))
		report(workers, float64(opts.Workers))
	}}.Export(ctx)
	return p
}

// Start calls worker.Pool.Start with a handler that also records each job's duration and errors.
func (p *Pool[J]) Start(handle worker.Handler[J]) error {
	seconds, failures := jobSeconds.WithLabelValues(p.name), jobErrors.WithLabelValues(p.name)
	return p.Pool.Start(func(ctx context.Context, job J) (reconcile.Result, error) {
		p.busy.Add(1)
		defer p.busy.Add(-1)
		start := time.Now()
		result, err := handle(ctx, job)
		seconds.Observe(time.Since(start).Seconds())
		if err != nil {
			failures.Inc()
		}
		return result, err
	})
}

// Wait calls worker.Pool.Wait, and then stops exporting the gauges.
func (p *Pool[J]) Wait() {
	p.Pool.Wait()
	p.unexport()
}
