package metered

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/worker"
)

// The sizes of pools.
const (
	// UrgentWorkers is for calls to EC2 that a pod or a new node waits for. It is large enough to use the whole burst
	// of EC2's rate limit at once.
	UrgentWorkers = 100
	// APIWorkers is for calls to the API server.
	APIWorkers = 16
	// BackgroundWorkers is small, so that an urgent call never finds many background calls ahead of it at the rate
	// limiter.
	BackgroundWorkers = 4
)

const (
	firstRetry = 100 * time.Millisecond
	maxRetry   = 30 * time.Second
)

// Group starts and stops pools together. Each kind of work has a pool of its own, so that work which waits for
// EC2's tokens never holds up work that does not. A job that fails is repeated until it succeeds or the context ends.
type Group struct {
	ctx    context.Context
	log    logr.Logger
	starts []func() error
	waits  []func()
}

// NewGroup returns a Group whose pools live until ctx ends.
func NewGroup(ctx context.Context, log logr.Logger) *Group { return &Group{ctx: ctx, log: log} }

// Add adds a pool to a group that has not started. Jobs may be submitted at once.
func Add[J comparable](g *Group, name string, workers int, handle func(context.Context, J) error) *worker.Pool[J] {
	return AddRequeuing(g, name, workers, func(ctx context.Context, job J) (time.Duration, error) { return 0, handle(ctx, job) })
}

// AddRequeuing is Add for a handler that can ask to be run again after a time.
func AddRequeuing[J comparable](g *Group, name string, workers int, handle func(context.Context, J) (time.Duration, error)) *worker.Pool[J] {
	pool := NewPool(g.ctx, worker.Options[J]{
		Name: name, Workers: workers, MaxRetries: worker.Unlimited,
		BaseDelay: firstRetry, MaxDelay: maxRetry, Logger: g.log.WithName(name),
		// A handler returns nil if a missing object means that its job is no longer needed.
		RetryNotFound: true,
	})
	g.waits = append(g.waits, pool.Wait)
	g.starts = append(g.starts, func() error {
		return pool.Start(func(ctx context.Context, job J) (reconcile.Result, error) {
			// Drop the job once the lease is lost. The next leader finds unfinished work by reading EC2 and the
			// cluster.
			if ctx.Err() != nil {
				return reconcile.Result{}, nil
			}
			after, err := handle(ctx, job)
			if ctx.Err() != nil {
				return reconcile.Result{}, nil
			}
			return reconcile.Result{RequeueAfter: after}, err
		})
	})
	return pool.Pool
}

// Start starts every pool.
func (g *Group) Start() (err error) {
	for _, start := range g.starts {
		err = errors.Join(err, start())
	}
	return err
}

// Wait returns once the context has ended and every job has returned.
func (g *Group) Wait() {
	for _, wait := range g.waits {
		wait()
	}
}
