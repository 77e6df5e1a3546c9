package state

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// idleTime is how long the watches keep running after the last Get. It is
	// longer than the gaps between the calls of a caller that is waiting.
	idleTime = 2 * time.Minute
	// syncTime is how long Get waits for the first lists before it returns an
	// error that says what is missing.
	syncTime = 20 * time.Second
	syncPoll = 5 * time.Millisecond
)

// Watcher keeps a State current while it is in use. A cluster's pods take far more memory than all
// else that Berth holds, so the watches start at the first Get, and stop two minutes after the last.
type Watcher struct {
	client   client.WithWatch
	handlers []func(Object)
	drains   bool
	wanted   chan struct{}
	lastUsed atomic.Int64
	running  atomic.Pointer[watches]
}

// watches holds one run of the informers, from a first Get until they are
// stopped for being idle.
type watches struct {
	state     *State
	informers map[string]cache.SharedIndexInformer
	lastError atomic.Pointer[error]
}

// NewWatcher returns a Watcher that waits for Start. The client's requests must have no time-out.
func NewWatcher(c client.WithWatch) *Watcher {
	return &Watcher{client: c, wanted: make(chan struct{}, 1)}
}

// OnChange registers a function to call with each object that is added, changed
// or deleted after the first lists. The State already shows the change by then.
// Call OnChange before Start. The function must not block, and is called from
// several goroutines.
func (w *Watcher) OnChange(handle func(Object)) { w.handlers = append(w.handlers, handle) }

// WatchForDrains adds the kinds that only a drain needs. Call it before Start.
func (w *Watcher) WatchForDrains() { w.drains = true }

// Get starts the watches if needed, and returns the State once they have
// synced. A caller that relies on OnChange must call Get at least once a
// minute, to keep the watches running.
func (w *Watcher) Get(ctx context.Context) (*State, error) {
	w.lastUsed.Store(time.Now().UnixNano())
	for deadline := time.Now().Add(syncTime); ; {
		err := errors.New("the watches on the cluster have not started")
		if running := w.running.Load(); running == nil {
			select {
			case w.wanted <- struct{}{}:
			default:
			}
		} else if err = running.incomplete(); err == nil {
			return running.state, nil
		}
		if time.Now().After(deadline) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(syncPoll):
		}
	}
}

// incomplete returns nil if every informer has synced, and otherwise an error
// that says why one has not.
func (ws *watches) incomplete() error {
	for name, informer := range ws.informers {
		if informer.HasSynced() {
			continue
		}
		if last := ws.lastError.Load(); last != nil {
			return fmt.Errorf("watching the cluster: %w", *last)
		}
		return fmt.Errorf("the API server has yet to list each %s", name)
	}
	return nil
}

// Start runs the watches whenever they are wanted, until ctx ends.
func (w *Watcher) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.wanted:
		}
		if w.timeLeft() <= 0 {
			continue // This request is stale: the previous run of the watches served it.
		}
		if err := w.watchUntilIdle(ctx); err != nil {
			return err
		}
	}
}

func (w *Watcher) watchUntilIdle(ctx context.Context) error {
	var informers sync.WaitGroup
	defer informers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ws := &watches{state: Of(), informers: map[string]cache.SharedIndexInformer{}}
	kinds := ws.state.surgeKinds()
	if w.drains {
		kinds = ws.state.kinds()
	}
	for _, k := range kinds {
		informer, err := w.newInformer(k, ws)
		if err != nil {
			return fmt.Errorf("watching each %s: %w", k.name(), err)
		}
		*k.indexer, ws.informers[k.name()] = informer.GetIndexer(), informer
		informers.Go(func() { informer.RunWithContext(ctx) })
	}
	defer w.running.Store(nil)
	for {
		w.running.Store(ws)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(w.timeLeft()):
		}
		// Withdraw the State before checking the idle time again, so that no Get
		// can return it just as its watches stop.
		w.running.Store(nil)
		if w.timeLeft() <= 0 {
			return nil
		}
	}
}

func (w *Watcher) timeLeft() time.Duration {
	return idleTime - time.Since(time.Unix(0, w.lastUsed.Load()))
}

func (w *Watcher) newInformer(k kind, ws *watches) (cache.SharedIndexInformer, error) {
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list := k.newList()
			// Ask for a consistent list, not one from the API server's cache, so that
			// a decision made right after it does not use stale data.
			options.ResourceVersion = ""
			return list, w.client.List(ctx, list, &client.ListOptions{Raw: &options, Limit: options.Limit, Continue: options.Continue})
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return w.client.Watch(ctx, k.newList(), &client.ListOptions{Raw: &options})
		},
	}, k.object, 0, indexers())
	changed := func(item any) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(Object); ok {
			for _, handle := range w.handlers {
				handle(object)
			}
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(item any, inFirstList bool) {
			if !inFirstList {
				changed(item)
			}
		},
		UpdateFunc: func(_, item any) { changed(item) },
		DeleteFunc: changed,
	})
	return informer, errors.Join(err,
		informer.SetTransform(func(item any) (any, error) { return slim(item.(Object)), nil }),
		informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
			ws.lastError.Store(&err)
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}))
}
