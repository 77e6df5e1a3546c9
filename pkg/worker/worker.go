package worker

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Worker is the AWS VPC resource controller's interface to a pool of untyped jobs. New code should use [Pool].
type Worker interface {
	// StartWorkerPool is [Pool.Start] for a handler that takes no context.
	StartWorkerPool(func(any) (reconcile.Result, error)) error
	// SubmitJob is [Pool.Submit].
	SubmitJob(job any)
	// SubmitJobAfter is [Pool.SubmitAfter].
	SubmitJobAfter(job any, submitAfter time.Duration)
}

// Waiter is implemented by [Pool] and by the [Worker] from [NewDefaultWorkerPool].
type Waiter interface {
	// Wait is [Pool.Wait].
	Wait()
}

// NewDefaultWorkerPool returns a Pool[any] with the default back-off, which tries a job
// maxRequeue+1 times, or without limit if maxRequeue is negative. The result is also a [Waiter].
// Failures go to logger, so logr.Discard() silences them.
//
//nolint:revive // Upstream's signature has the context last.
func NewDefaultWorkerPool(resourceName string, workerCount int, maxRequeue int, logger logr.Logger, ctx context.Context) Worker {
	return untyped{newPool(ctx, Options[any]{
		Name:       resourceName,
		Workers:    workerCount,
		MaxRetries: max(maxRequeue, Unlimited),
		Logger:     logger,
	})}
}

type untyped struct{ *Pool[any] }

func (u untyped) StartWorkerPool(handle func(any) (reconcile.Result, error)) error {
	if handle == nil {
		return u.Start(nil)
	}
	return u.Start(func(_ context.Context, job any) (reconcile.Result, error) { return handle(job) })
}

func (u untyped) SubmitJob(job any) { u.Submit(job) }

func (u untyped) SubmitJobAfter(job any, delay time.Duration) { u.SubmitAfter(job, delay) }
