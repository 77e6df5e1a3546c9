package queueinformer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-k8s/berth/pkg/internal/logging"
	"github.com/berth-k8s/berth/pkg/internal/panics"
)

const defaultWorkers = 2

// Loop syncs the keys in a client-go queue. The caller fills the queue, usually from an informer's
// event handler, and Sync reads the current state of the object that a key names.
type Loop[K comparable] struct {
	// Queue holds the keys. Its rate limiter sets the pace of retries.
	Queue workqueue.TypedRateLimitingInterface[K]
	// Sync is never called twice at once for one key. If it returns an error or panics, that is
	// logged and the key is retried, without limit.
	Sync func(ctx context.Context, key K) error
	// Workers is how many keys can be synced at once. The default is 2.
	Workers int
	// Log receives every failure. The default is the logger in Run's context or, if there is
	// none, klog's, which writes to standard error.
	Log logr.Logger
}

// Run syncs keys until ctx ends. It then shuts the queue down, starts no further sync, and
// returns nil once the running syncs have returned. It fails only if a field is invalid.
func (l Loop[K]) Run(ctx context.Context) error {
	switch {
	case l.Queue == nil || l.Sync == nil:
		return errors.New("run loop: Queue and Sync are required")
	case l.Workers < 0:
		return fmt.Errorf("run loop: Workers must not be negative, got %d", l.Workers)
	}
	l.Log = logging.OrDefault(ctx, l.Log)
	l.runWorkers(ctx, func() {
		for key, shutdown := l.Queue.Get(); !shutdown; key, shutdown = l.Queue.Get() {
			l.process(ctx, key)
		}
	})
	return nil
}

// runWorkers runs copies of work, which must return once the queue has shut down and is empty.
func (l Loop[K]) runWorkers(ctx context.Context, work func()) {
	defer context.AfterFunc(ctx, l.Queue.ShutDown)()
	var workers sync.WaitGroup
	for range cmp.Or(l.Workers, defaultWorkers) {
		workers.Go(work)
	}
	workers.Wait()
}

func (l Loop[K]) process(ctx context.Context, key K) {
	defer l.Queue.Done(key)
	if ctx.Err() != nil {
		return
	}
	switch err := l.call(ctx, key); {
	case err == nil:
		l.Queue.Forget(key)
	case ctx.Err() == nil:
		l.Log.Error(err, "Sync failed and will be retried", "key", key)
		l.Queue.AddRateLimited(key)
	case !errors.Is(err, ctx.Err()):
		l.Log.Error(err, "Sync failed during shutdown", "key", key)
	}
}

func (l Loop[K]) call(ctx context.Context, key K) (err error) {
	defer panics.Recover(l.Log, &err)
	return l.Sync(ctx, key)
}
