package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/internal/logging"
)

// Unlimited is the [Options.MaxRetries] that retries a job until it succeeds or the pool stops.
const Unlimited = -1

const (
	defaultBaseDelay = 5 * time.Millisecond
	defaultMaxDelay  = 1000 * time.Second
)

// WorkersAlreadyStartedError is returned by every start of a pool after the first.
//
//nolint:revive,staticcheck // This is upstream's name.
var WorkersAlreadyStartedError = errors.New("failed to start the workers as they are already running")

// Handler does one job. Its context is the pool's.
type Handler[J any] func(ctx context.Context, job J) (reconcile.Result, error)

// Options configures a [Pool]. [Pool.Start] rejects invalid values.
type Options[J any] struct {
	// Name is the "resource" label of the pool's metrics and logs.
	Name string
	// Workers is how many jobs can run at once. It must be at least 1.
	Workers int
	// MaxRetries is how many times a failing job is tried again, or [Unlimited]. The default is 0.
	MaxRetries int
	// BaseDelay (default 5 ms) is the first back-off. It doubles up to MaxDelay (default 1000 s).
	BaseDelay, MaxDelay time.Duration
	// RetryNotFound retries a Kubernetes NotFound error like any other. By default the pool
	// gives up at once, because the error usually means that the job's object was deleted.
	RetryNotFound bool
	// Logger receives every failure. The default is the logger in the pool's context or, if
	// there is none, klog's, which writes to standard error.
	Logger logr.Logger
	// OnGiveUp, if set, is called with each accepted job that the pool drops. The error wraps
	// the job's last error and, at shutdown, the context's. It runs on the pool's own
	// goroutines, possibly several at once, and never inside Submit.
	OnGiveUp func(J, error)
}

func (o Options[J]) validate() error {
	switch {
	case o.Workers < 1:
		return fmt.Errorf("need at least one worker, got %d", o.Workers)
	case o.MaxRetries < Unlimited:
		return fmt.Errorf("MaxRetries must be Unlimited or at least 0, got %d", o.MaxRetries)
	case o.BaseDelay < 0 || o.MaxDelay < 0:
		return fmt.Errorf("delays must not be negative, got BaseDelay %v and MaxDelay %v", o.BaseDelay, o.MaxDelay)
	}
	return nil
}

// Pool runs jobs of type J under the contract in the package comment. For jobs that == cannot
// compare, such as slices, J is an interface or a pointer.
type Pool[J comparable] struct {
	ctx      context.Context
	opts     Options[J]
	log      logr.Logger
	counters counters
	workers  sync.WaitGroup
	stopDone chan struct{} // closed when stop has returned

	mu               sync.Mutex
	wakeWorker       sync.Cond // signalled when a job becomes runnable or the pool stops
	started, stopped bool
	// byJob and byWarmPoolKey hold the ready, running and delayed jobs that a new job can merge into.
	byJob         map[J]*entry[J]
	byWarmPoolKey map[warmPoolKey]*entry[J]
	delayed       map[*entry[J]]bool
	// runnable holds the ready jobs that wait for nothing but a free worker.
	runnable fifo[J]
	// byPod holds each pod's ready and running jobs in order. Only the first is runnable or running.
	byPod      map[string][]*entry[J]
	readyCount int
}

// NewPool returns a pool that lives until ctx ends. Jobs may be submitted at once, and
// wait for [Pool.Start].
func NewPool[J comparable](ctx context.Context, opts Options[J]) *Pool[J] {
	opts.Logger = logging.OrDefault(ctx, opts.Logger)
	return newPool(ctx, opts)
}

// newPool uses opts.Logger as it is, so a zero logger discards.
func newPool[J comparable](ctx context.Context, opts Options[J]) *Pool[J] {
	opts.BaseDelay = cmp.Or(opts.BaseDelay, defaultBaseDelay)
	opts.MaxDelay = cmp.Or(opts.MaxDelay, defaultMaxDelay)
	log := opts.Logger.WithValues("resource", opts.Name)
	p := &Pool[J]{
		ctx:           ctx,
		opts:          opts,
		log:           log,
		counters:      newCounters(opts.Name, log),
		stopDone:      make(chan struct{}),
		byJob:         map[J]*entry[J]{},
		byWarmPoolKey: map[warmPoolKey]*entry[J]{},
		delayed:       map[*entry[J]]bool{},
		byPod:         map[string][]*entry[J]{},
	}
	p.wakeWorker.L = &p.mu
	context.AfterFunc(ctx, p.stop)
	return p
}

// Start launches the workers and returns.
func (p *Pool[J]) Start(handle Handler[J]) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.started {
		return WorkersAlreadyStartedError
	}
	if handle == nil {
		return fmt.Errorf("start pool %q: nil handler", p.opts.Name)
	}
	if err := p.opts.validate(); err != nil {
		return fmt.Errorf("start pool %q: %w", p.opts.Name, err)
	}
	p.started = true
	for range p.opts.Workers {
		p.workers.Go(func() { p.work(handle) })
	}
	return nil
}

// Submit makes a job ready now, even if it is delayed. This run replaces a pending retry or
// requeue, but a run that [Pool.SubmitAfter] asked for still follows, unless a retry or requeue
// comes sooner and takes its place. A nil interface value is ignored.
func (p *Pool[J]) Submit(job J) { p.SubmitAfter(job, 0) }

// SubmitAfter makes a job ready after a delay. If the job is already delayed, only the delay
// that ends first is kept.
func (p *Pool[J]) SubmitAfter(job J, delay time.Duration) {
	if any(job) == nil {
		return
	}
	if p.ctx.Err() != nil || !p.accept(job, delay) {
		p.log.Info("Refused a job because the pool has stopped", "job", job)
		return
	}
	p.counters.submitted.Inc()
}

// accept queues a job. It returns false if the pool has stopped.
func (p *Pool[J]) accept(job J, delay time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.stopped:
		return false
	case delay <= 0:
		p.makeReady(p.entryFor(job))
	default:
		p.makeReadyAfter(p.entryFor(job), delay, true)
	}
	return true
}

// Len returns how many jobs are due to run and have not started. Delayed jobs do not count.
func (p *Pool[J]) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.readyCount
}

// Wait blocks until the pool's context has ended and every handler and OnGiveUp call has
// returned. Calling it from a handler or from OnGiveUp would deadlock.
func (p *Pool[J]) Wait() {
	<-p.stopDone
	p.mu.Lock()
	started := p.started
	p.mu.Unlock()
	if started {
		p.workers.Wait()
	}
}

// work is one worker. It holds the lock except while it runs a job or waits for one.
func (p *Pool[J]) work(handle Handler[J]) {
	p.mu.Lock()
	for e := p.startNext(); e != nil; e = p.startNext() {
		job, past := e.job, e.takeHistory()
		p.mu.Unlock()
		p.run(handle, e, job, past)
		p.mu.Lock()
		p.finish(e)
	}
	p.mu.Unlock()
}

// stop runs when the context ends. It lets the workers exit once the ready jobs are done, and
// reports the delayed jobs as dropped.
func (p *Pool[J]) stop() {
	defer close(p.stopDone)
	type droppedJob struct {
		job     J
		lastErr error
	}
	var dropped []droppedJob
	p.mu.Lock()
	p.stopped = true
	p.wakeWorker.Broadcast()
	for e := range p.delayed {
		replaced := e.ready && !e.delay.submitted
		p.cancelDelay(e)
		if replaced {
			continue // The job still runs, and that run takes the place of its retry or requeue.
		}
		d := droppedJob{job: e.job}
		if e.history != nil {
			d.lastErr = e.history.lastErr
		}
		dropped = append(dropped, d)
	}
	p.mu.Unlock()
	for _, d := range dropped {
		p.dropAtShutdown(d.job, d.lastErr)
	}
}
