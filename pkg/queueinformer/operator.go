package queueinformer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"
)

const (
	atLevelBuffer      = 25
	serverRetryDelay   = time.Minute
	cacheCheckInterval = 10 * time.Millisecond
)

// ExtensibleOperator accepts registrations until its informers start. Registering nil, or
// registering after that, is an error; registering something twice is harmless.
type ExtensibleOperator interface {
	// RegisterQueueInformer adds a queue informer, and its informer if it has one.
	RegisterQueueInformer(queueInformer *QueueInformer) error
	// RegisterInformer adds an informer to start and wait for.
	RegisterInformer(cache.SharedIndexInformer) error
}

// ObservableOperator reports how an operator is doing.
type ObservableOperator interface {
	// Ready closes when start-up ends, whether or not it succeeded.
	Ready() <-chan struct{}
	// Done closes after a failed start-up or cancellation, once no sync is running.
	Done() <-chan struct{}
	// AtLevel carries nil for each sync that succeeded and, for each that was given up on,
	// an error that wraps the cause. It holds 25 values and drops the rest, and closes just
	// before Done.
	AtLevel() <-chan error
	// Started reports whether the informers have been started.
	Started() bool
	// HasSynced reports whether every informer's cache has filled. With none, it is true.
	HasSynced() bool
}

// Operator runs informers and the workers of queue informers.
type Operator interface {
	ObservableOperator
	ExtensibleOperator

	// RunInformers starts the informers only, until ctx ends. Later calls do nothing.
	RunInformers(ctx context.Context)
	// Run starts the operator in the background, until ctx ends. It asks for the server's
	// version, with one retry a minute later, starts the informers, waits for their caches
	// and starts the workers. Later calls do nothing.
	Run(ctx context.Context)
}

type operator struct {
	server  discovery.ServerVersionInterface
	log     logr.Logger
	workers int

	runOnce     sync.Once
	ready, done chan struct{}
	atLevel     chan error
	unsynced    atomic.Int64 // ready items dropped at shutdown

	mu             sync.Mutex
	started        bool
	informers      []cache.SharedIndexInformer
	queueInformers []*QueueInformer
}

// NewOperator returns an operator that checks its connection through sv before it starts.
func NewOperator(sv discovery.ServerVersionInterface, options ...OperatorOption) (Operator, error) {
	c := operatorConfig{log: defaultLogger(), workers: defaultWorkers}
	for _, option := range options {
		option(&c)
	}
	const invalid = "invalid queue informer operator config: "
	switch {
	case sv == nil:
		return nil, errors.New(invalid + "discovery client nil")
	case c.workers < 1:
		return nil, errors.New(invalid + "must specify at least one worker per queue")
	case c.log == nil:
		return nil, errors.New(invalid + "nil logger")
	}
	o := &operator{
		server:  sv,
		log:     *c.log,
		workers: c.workers,
		ready:   make(chan struct{}),
		done:    make(chan struct{}),
		atLevel: make(chan error, atLevelBuffer),
	}
	for _, q := range c.queueInformers {
		if err := o.RegisterQueueInformer(q); err != nil {
			return nil, err
		}
	}
	for _, informer := range c.informers {
		if err := o.RegisterInformer(informer); err != nil {
			return nil, err
		}
	}
	return o, nil
}

func (o *operator) Ready() <-chan struct{} { return o.ready }

func (o *operator) Done() <-chan struct{} { return o.done }

func (o *operator) AtLevel() <-chan error { return o.atLevel }

func (o *operator) Started() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.started
}

func (o *operator) HasSynced() bool {
	o.mu.Lock()
	informers := o.informers
	o.mu.Unlock()
	return !slices.ContainsFunc(informers, func(i cache.SharedIndexInformer) bool { return !i.HasSynced() })
}

func (o *operator) RegisterQueueInformer(q *QueueInformer) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case q == nil:
		return errors.New("register queue informer: nil queue informer")
	case q.queue == nil:
		return errors.New("register queue informer: not made by NewQueueInformer or NewQueue")
	case o.started:
		return errors.New("register queue informer: operator already started")
	}
	o.queueInformers = appendNew(o.queueInformers, q)
	if q.informer != nil {
		o.informers = appendNew(o.informers, q.informer)
	}
	return nil
}

func (o *operator) RegisterInformer(informer cache.SharedIndexInformer) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case informer == nil:
		return errors.New("register informer: nil informer")
	case o.started:
		return errors.New("register informer: operator already started")
	}
	o.informers = appendNew(o.informers, informer)
	return nil
}

func appendNew[T comparable](list []T, v T) []T {
	if slices.Contains(list, v) {
		return list
	}
	return append(list, v)
}

func (o *operator) registered() []*QueueInformer {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.queueInformers
}

// RunInformers starts informers that Done does not wait for, because their context may outlive Run's.
func (o *operator) RunInformers(ctx context.Context) { o.startInformers(ctx, new(sync.WaitGroup)) }

func (o *operator) startInformers(ctx context.Context, running *sync.WaitGroup) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.started {
		return
	}
	o.started = true
	for _, informer := range o.informers {
		running.Go(func() { informer.Run(ctx.Done()) })
	}
}

func (o *operator) Run(ctx context.Context) {
	o.runOnce.Do(func() { go o.run(ctx) })
}

func (o *operator) run(ctx context.Context) {
	var running sync.WaitGroup
	err := o.start(ctx, &running)
	close(o.ready)
	if err == nil {
		<-ctx.Done()
	} else if ctx.Err() == nil {
		o.log.Error(err, "Operator failed to start")
	}
	for _, q := range o.registered() {
		q.queue.ShutDown()
	}
	running.Wait()
	retrying := 0
	for _, q := range o.registered() {
		retrying += q.locks.retrying()
	}
	if ready := o.unsynced.Load(); ready > 0 || retrying > 0 {
		o.log.Info("Operator stopped with items left unsynced", "ready", ready, "awaitingRetry", retrying)
	}
	close(o.atLevel)
	close(o.done)
}

func (o *operator) start(ctx context.Context, running *sync.WaitGroup) error {
	if err := o.reachServer(ctx); err != nil {
		return fmt.Errorf("get server version: %w", err)
	}
	o.startInformers(ctx, running)
	synced := func(context.Context) (bool, error) { return o.HasSynced(), nil }
	if err := wait.PollUntilContextCancel(ctx, cacheCheckInterval, true, synced); err != nil {
		return fmt.Errorf("wait for caches: %w", err)
	}
	for _, q := range o.registered() {
		loop := Loop[any]{Queue: q.queue, Workers: o.workers}
		running.Go(func() { loop.runWorkers(ctx, func() { o.work(ctx, q) }) })
	}
	o.log.V(1).Info("Operator started")
	return nil
}

func (o *operator) reachServer(ctx context.Context) error {
	err := o.askVersion(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	o.log.Error(err, "Failed to reach the server, and will try once more", "delay", serverRetryDelay)
	select {
	case <-time.After(serverRetryDelay):
		return o.askVersion(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// askVersion calls ServerVersion on another goroutine, because that method takes no context. If ctx
// ends first, the call is left to finish by itself.
func (o *operator) askVersion(ctx context.Context) error {
	answer := make(chan error, 1)
	go func() {
		_, err := o.server.ServerVersion()
		answer <- err
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
