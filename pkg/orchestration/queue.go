package orchestration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	defaultWait = time.Second
	baseBackOff = time.Second
	maxBackOff  = 10 * time.Second
)

// Queue holds commands and runs them. It is safe for concurrent use.
type Queue struct {
	// RateLimitingInterface holds the commands that await a pass. Its Len leaves out delayed ones.
	workqueue.RateLimitingInterface

	kube        client.Client
	recorder    Recorder
	cluster     Cluster
	clock       clock.Clock
	provisioner Provisioner

	backOff workqueue.TypedRateLimiter[any]
	noDelay atomic.Bool
	pushed  chan struct{}
	// taking is held from a call of Len until the Get that follows it, so that Get never blocks.
	taking sync.Mutex

	mu   sync.Mutex
	held map[string]*Command
}

// NewQueue makes a queue. The recorder may be nil, and so may the provisioner if no command has
// replacements. A nil clock is the real one; a clock without tickers is used for time-outs only, and delays then use the real one.
func NewQueue(kubeClient client.Client, recorder Recorder, cluster Cluster, clk clock.Clock, provisioner Provisioner) *Queue {
	if clk == nil {
		clk = clock.RealClock{}
	}
	q := &Queue{
		kube: kubeClient, recorder: recorder, cluster: cluster, clock: clk, provisioner: provisioner,
		backOff: workqueue.NewTypedItemExponentialFailureRateLimiter[any](baseBackOff, maxBackOff),
		pushed:  make(chan struct{}, 1),
		held:    map[string]*Command{},
	}
	ticking, _ := clk.(clock.WithTicker)
	ready := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[any]{
		Name:  queueName,
		Queue: signalling{Queue: workqueue.DefaultQueue[any](), pushed: q.pushed},
	})
	q.RateLimitingInterface = workqueue.NewTypedRateLimitingQueueWithConfig(q.backOff, workqueue.TypedRateLimitingQueueConfig[any]{
		DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[any]{Name: queueName, Clock: ticking, Queue: ready}),
	})
	registerMetrics()
	return q
}

// NewTestingQueue makes a queue without delays, to be driven by Reconcile. Under Start it would spin.
func NewTestingQueue(kubeClient client.Client, recorder Recorder, cluster Cluster, clk clock.Clock, provisioner Provisioner) *Queue {
	q := NewQueue(kubeClient, recorder, cluster, clk, provisioner)
	q.noDelay.Store(true)
	return q
}

// signalling wraps the work queue's storage, to wake Start whenever a command becomes ready.
type signalling struct {
	workqueue.Queue[any]
	pushed chan<- struct{}
}

func (s signalling) Push(item any) {
	s.Queue.Push(item)
	select {
	case s.pushed <- struct{}{}:
	default:
	}
}

// Add takes all of the command's candidates and starts its clock, or takes none and returns an error.
func (q *Queue) Add(cmd *Command) error {
	if err := cmd.validate(); err != nil {
		return err
	}
	if q.kube == nil || q.cluster == nil {
		return errors.New("the queue needs a client and a cluster")
	}
	if q.provisioner == nil && len(cmd.Replacements) > 0 {
		return fmt.Errorf("command %s has replacements, and the queue has no provisioner", cmd.id)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ShuttingDown() {
		return errors.New("the queue is shut down")
	}
	for i := range cmd.candidates {
		node := cmd.candidates[i].Candidate
		if holder := q.held[node.key()]; holder != nil {
			return fmt.Errorf("candidate %s is %w, %s", node.Name, ErrHeld, holder.id)
		}
	}
	if !cmd.begin(q.clock.Now()) {
		return fmt.Errorf("command %s was added before", cmd.id)
	}
	for i := range cmd.candidates {
		q.held[cmd.candidates[i].key()] = cmd
	}
	queueDepth.Inc()
	q.RateLimitingInterface.Add(cmd)
	return nil
}

// HasAny reports whether a command holds a candidate with any of these provider IDs.
func (q *Queue) HasAny(ids ...string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(ids, func(id string) bool { return q.held[id] != nil })
}

// IsEmpty reports whether the queue has no command, running or delayed.
func (q *Queue) IsEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.held) == 0
}

// Wake runs the command now, or straight after the pass that is running.
func (q *Queue) Wake(cmd *Command) {
	if q.holds(cmd) {
		q.RateLimitingInterface.Add(cmd)
	}
}

// Abort rolls the command back, unless it is committed by the time that the running step returns.
// If it is called twice, the first cause is kept. A command that is aborted before Add is never observed or retired.
func (q *Queue) Abort(cmd *Command, cause error) {
	if cause == nil {
		cause = ErrAborted
	}
	cmd.mu.Lock()
	first := cmd.aborted == nil
	if first {
		cmd.aborted = cause
	}
	cmd.mu.Unlock()
	if first {
		q.Wake(cmd)
	}
}

// Remove drops the command, with [ErrRemoved]. Nothing is rolled back, and the taints stay.
// It does not wait for a step that is running.
func (q *Queue) Remove(cmd *Command) { q.finish(cmd, ErrRemoved) }

// Reset is for tests. It removes every command, and leaves the queue as [NewTestingQueue] makes it.
func (q *Queue) Reset() {
	q.noDelay.Store(true)
	for cmd := q.take(); cmd != nil; cmd = q.take() {
		q.Done(cmd)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, cmd := range q.held {
		q.finishLocked(cmd, ErrRemoved)
	}
}

// Reconcile runs one pass of one command, for callers that drive the queue themselves.
// It ignores the request, never fails, and asks to be called again: in a second if it was idle.
func (q *Queue) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	cmd := q.take()
	if cmd == nil {
		return reconcile.Result{RequeueAfter: defaultWait}, nil
	}
	q.run(ctx, cmd)
	return reconcile.Result{RequeueAfter: time.Nanosecond}, nil
}

// Start runs commands, each on its own goroutine, until ctx ends. It then waits for the
// running passes, and shuts the queue down.
func (q *Queue) Start(ctx context.Context) error {
	if q.ShuttingDown() {
		return errors.New("the queue is shut down")
	}
	var passes sync.WaitGroup
	for ctx.Err() == nil {
		if cmd := q.take(); cmd != nil {
			passes.Go(func() { q.run(ctx, cmd) })
			continue
		}
		select {
		case <-q.pushed:
		case <-ctx.Done():
		}
	}
	q.ShutDown()
	passes.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, cmd := range q.held {
		q.releaseLocked(cmd)
	}
	return nil
}

// Register has the manager call Start once it leads.
func (q *Queue) Register(_ context.Context, m manager.Manager) error {
	// A manager runs a RunnableFunc on the leader only.
	return m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return q.Start(log.IntoContext(ctx, m.GetLogger().WithName("disruption.queue")))
	}))
}

// take returns the next command that is due a pass, or nil. The caller must call q.Done with it.
func (q *Queue) take() *Command {
	q.taking.Lock()
	defer q.taking.Unlock()
	for q.Len() > 0 {
		item, _ := q.Get()
		if cmd, ok := item.(*Command); ok && q.holds(cmd) {
			return cmd
		}
		q.Forget(item)
		q.Done(item)
	}
	return nil
}

func (q *Queue) holds(cmd *Command) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.holdsLocked(cmd)
}

func (q *Queue) holdsLocked(cmd *Command) bool {
	if cmd == nil || len(cmd.candidates) == 0 || cmd.candidates[0].Candidate == nil {
		return false
	}
	return q.held[cmd.candidates[0].key()] == cmd
}

func (q *Queue) finish(cmd *Command, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.holdsLocked(cmd) {
		q.finishLocked(cmd, err)
	}
}

func (q *Queue) finishLocked(cmd *Command, err error) {
	q.releaseLocked(cmd)
	cmd.mu.Lock()
	defer cmd.mu.Unlock()
	cmd.err = err
	close(cmd.done)
}

func (q *Queue) releaseLocked(cmd *Command) {
	for i := range cmd.candidates {
		delete(q.held, cmd.candidates[i].key())
	}
	q.Forget(cmd)
	queueDepth.Dec()
}
