// Package worker runs jobs on a fixed number of goroutines and retries the ones that fail.
//
// [Pool] is the typed pool. [NewDefaultWorkerPool] returns the same pool behind the
// interface of the AWS VPC resource controller's package of this name.
//
// # Ordering
//
// Ready jobs start in the order they were submitted. Jobs that are equal under == merge
// while they wait and never run at the same time; one that is submitted while it runs
// runs once more. A job that == cannot compare, such as a slice, never merges. Pointers
// are compared by address, so two pointers to equal create jobs both run.
//
// The job types of this package have two more rules. [OnDemandJob] values with the same
// non-empty UID run one at a time, in the order they became ready. A node's re-sync
// [WarmPoolJob] pointers count as one job, and so do its delete-queue ones.
//
// # Retries
//
// What the handler returns decides what happens next:
//
//   - An error, or a panic: the job runs again after its own back-off, which delays no
//     other job. The pool gives up after [Options.MaxRetries] retries, or at once if the
//     error is a [reconcile.TerminalError] or a Kubernetes NotFound (see [Options.RetryNotFound]).
//   - RequeueAfter: the job runs again after that long.
//   - Requeue alone: the job runs again after a back-off.
//   - Neither: the job is done.
//
// Requeues have no limit, and clear the count of failures. Every failure is logged, to
// standard error unless the options or the context hold a logger.
//
// # Blocking
//
// Only [Pool.Wait] blocks. The queue has no bound, and every method may be called from
// any goroutine. A handler may submit jobs.
//
// # Shutdown
//
// Once the pool's context ends, new jobs are refused and logged. Jobs that were ready
// still run, once, with the ended context. Jobs that were delayed, or that ask to run
// again, go to [Options.OnGiveUp] and are logged only at V(1). So every job that a started
// pool accepted either succeeds or is reported.
package worker
