package worker

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/internal/panics"
)

// history counts a job's earlier runs, which set the length of its next back-off.
type history struct {
	failures int // errors in a row
	requeues int // requeues without a delay in a row
	lastErr  error
}

// takeHistory must be called with Pool.mu held.
func (e *entry[J]) takeHistory() (past history) {
	if e.history != nil {
		past, e.history = *e.history, nil
	}
	return past
}

// next returns the job's new history and the delay before its next run. A zero delay means that it does not run again.
func (o *Options[J]) next(past history, result reconcile.Result, err error) (history, time.Duration) {
	switch {
	case err != nil:
		exhausted := o.MaxRetries != Unlimited && past.failures >= o.MaxRetries
		if exhausted || apierrors.IsNotFound(err) && !o.RetryNotFound || errors.Is(err, reconcile.TerminalError(nil)) {
			return history{}, 0
		}
		return history{failures: past.failures + 1, lastErr: err}, o.backoff(past.failures)
	case result.RequeueAfter > 0:
		return history{}, result.RequeueAfter
	case result.Requeue: //nolint:staticcheck // Handlers written for upstream still set it.
		return history{requeues: past.requeues + 1}, o.backoff(past.requeues)
	}
	return history{}, 0
}

func (o *Options[J]) backoff(doublings int) time.Duration {
	if o.BaseDelay > o.MaxDelay>>doublings {
		return o.MaxDelay
	}
	return o.BaseDelay << doublings
}

// run calls the handler once, and then schedules the next run or reports the outcome.
func (p *Pool[J]) run(handle Handler[J], e *entry[J], job J, past history) {
	result, err := p.call(handle, job)
	now, delay := p.opts.next(past, result, err)
	switch {
	case delay == 0 && err == nil:
		p.counters.completed.Inc()
	case delay == 0:
		p.giveUp(job, past.failures+1, err)
	case !p.runAgain(e, now, delay):
		// A handler that only reports the cancellation has not failed.
		if err != nil && !errors.Is(err, p.ctx.Err()) {
			p.log.Error(err, "Job failed during shutdown", "job", job)
		}
		p.dropAtShutdown(job, err)
	case err != nil:
		p.log.Error(err, "Job failed and will be retried", "job", job, "failures", now.failures, "delay", delay)
	}
}

func (p *Pool[J]) call(handle Handler[J], job J) (result reconcile.Result, err error) {
	defer panics.Recover(p.log, &err)
	return handle(p.ctx, job)
}

// runAgain schedules a retry or a requeue. It returns false if the pool has stopped.
func (p *Pool[J]) runAgain(e *entry[J], h history, delay time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	e.history = &h
	p.makeReadyAfter(e, delay, false)
	return true
}

func (p *Pool[J]) giveUp(job J, attempts int, err error) {
	if apierrors.IsNotFound(err) {
		p.counters.notFound.Inc()
	} else {
		p.counters.failed.Inc()
	}
	p.log.Error(err, "Gave up on a job", "job", job, "attempts", attempts)
	if p.opts.OnGiveUp != nil {
		p.opts.OnGiveUp(job, fmt.Errorf("gave up after attempt %d: %w", attempts, err))
	}
}

// dropAtShutdown reports a job that would have run again if the pool had not stopped. lastErr may be nil.
func (p *Pool[J]) dropAtShutdown(job J, lastErr error) {
	err := fmt.Errorf("pool stopped: %w", p.ctx.Err())
	if lastErr != nil {
		err = fmt.Errorf("%w; last error: %w", err, lastErr)
	}
	p.log.V(1).Info("Dropped a job because the pool has stopped", "job", job, "reason", err.Error())
	if p.opts.OnGiveUp != nil {
		p.opts.OnGiveUp(job, err)
	}
}
