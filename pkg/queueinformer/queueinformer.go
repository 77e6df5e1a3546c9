package queueinformer

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
	"github.com/berth-k8s/berth/pkg/queueinformer/metrics"
)

// QueueInformer is a work queue with the cache that its keys refer to and the syncer that
// handles them. Nothing is synced until an [Operator] runs it.
type QueueInformer struct {
	metrics.MetricsProvider

	log        logr.Logger
	queue      rateLimitingQueue
	informer   cache.SharedIndexInformer
	indexer    cache.Indexer
	keyFunc    KeyFunc
	customKeys bool
	syncer     kubestate.Syncer
	unlimited  bool
	locks      *keyLocks
}

// NewQueueInformer returns a QueueInformer. It needs a syncer, and an informer or an
// indexer. Its lifetime is set by the operator's context, not by ctx.
func NewQueueInformer(ctx context.Context, options ...Option) (*QueueInformer, error) { //nolint:revive // ctx is named for the documentation.
	return newQueueInformer(options, true)
}

// NewQueue is [NewQueueInformer] without the need for a cache. Without one, the syncer
// receives whatever was queued, which for adds and updates given to Enqueue is the key.
func NewQueue(ctx context.Context, options ...Option) (*QueueInformer, error) { //nolint:revive // ctx is named for the documentation.
	return newQueueInformer(options, false)
}

func newQueueInformer(options []Option, needCache bool) (*QueueInformer, error) {
	c := queueInformerConfig{provider: metrics.NewMetricsNil(), log: defaultLogger(), keyFunc: defaultKeyFunc}
	for _, option := range options {
		option(&c)
	}
	if err := c.validate(needCache); err != nil {
		return nil, fmt.Errorf("invalid queue informer config: %w", err)
	}
	if c.indexer == nil && c.informer != nil {
		c.indexer = c.informer.GetIndexer()
	}
	if !c.queueSet {
		c.queue = workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.DefaultTypedControllerRateLimiter[any](),
			workqueue.TypedRateLimitingQueueConfig[any]{Name: "default"})
	}
	q := &QueueInformer{
		MetricsProvider: c.provider,
		log:             *c.log,
		queue:           c.queue,
		informer:        c.informer,
		indexer:         c.indexer,
		keyFunc:         c.keyFunc,
		customKeys:      c.customKeys,
		syncer:          c.syncer,
		unlimited:       c.unlimited,
		locks:           newKeyLocks(),
	}
	if err := q.subscribe(); err != nil {
		if !c.queueSet {
			c.queue.ShutDown()
		}
		return nil, fmt.Errorf("subscribe to informer: %w", err)
	}
	return q, nil
}

// subscribe adds the informer's event handlers. Metrics get a handler of their own, so that a slow
// provider does not delay the queue.
func (q *QueueInformer) subscribe() error {
	if q.informer == nil {
		return nil
	}
	deleted := func(obj any) { q.Enqueue(kubestate.NewResourceEvent(kubestate.ResourceDeleted, obj)) }
	if _, err := q.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: q.enqueueUpdate,
		UpdateFunc: func(old, current any) {
			// After a gap in the watch, a delete and a create of one name arrive as an update.
			if isSuccessor(old, current) {
				deleted(old)
			}
			q.enqueueUpdate(current)
		},
		DeleteFunc: deleted,
	}); err != nil {
		return err
	}
	measure := func(any) {
		if err := q.HandleMetrics(); err != nil {
			q.log.Error(err, "Failed to update metrics")
		}
	}
	_, err := q.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    measure,
		UpdateFunc: func(_, obj any) { measure(obj) },
		DeleteFunc: measure,
	})
	return err
}

// enqueueUpdate queues an update of obj. It allocates an event only if the key function needs one.
func (q *QueueInformer) enqueueUpdate(obj any) {
	if key, ok := q.keyFunc.try(obj); ok {
		q.queue.Add(updatedKey(key))
		return
	}
	q.Enqueue(kubestate.NewResourceEvent(kubestate.ResourceUpdated, obj))
}

// Enqueue queues an event. A delete keeps its object; any other event is reduced to its
// key, so that repeats merge, and is dropped if it has none. A nil event is ignored.
func (q *QueueInformer) Enqueue(event kubestate.ResourceEvent) {
	if event == nil {
		return
	}
	// Most events are updates of a Kubernetes object, whose key needs none of keyOf's unwrapping.
	if e, ok := event.(updatedObject); ok && !q.customKeys {
		if key, ok := objectKey(e.Value); ok {
			q.queue.Add(updatedKey(key))
			return
		}
	}
	eventType := event.Type()
	if eventType == kubestate.ResourceDeleted {
		q.queue.Add(hashable(kubestate.NewResourceEvent(kubestate.ResourceDeleted, unwrap(event.Resource()))))
		return
	}
	key, ok := q.keyOf(event)
	switch {
	case !ok:
		q.log.Info("Dropped an event that has no key", "resourceType", fmt.Sprintf("%T", event.Resource()))
	case eventType == kubestate.ResourceUpdated:
		q.queue.Add(updatedKey(key))
	default:
		q.queue.Add(kubestate.NewResourceEvent(eventType, key))
	}
}

// Sync calls the syncer directly, outside the queue and its guarantees.
func (q *QueueInformer) Sync(ctx context.Context, event kubestate.ResourceEvent) error {
	return q.syncer.Sync(ctx, event)
}

// LegacySyncHandler syncs an object without knowing the event or the context.
type LegacySyncHandler func(obj any) error

// ToSyncer returns a syncer that gives l adds and updates, and ignores deletes.
func (l LegacySyncHandler) ToSyncer() kubestate.Syncer { return l.ToSyncerWithDelete(nil) }

// ToSyncerWithDelete is like ToSyncer, but gives deleted objects to onDelete unless it is nil.
func (l LegacySyncHandler) ToSyncerWithDelete(onDelete func(obj any)) kubestate.Syncer {
	return kubestate.SyncFunc(func(_ context.Context, event kubestate.ResourceEvent) error {
		switch event.Type() {
		case kubestate.ResourceAdded, kubestate.ResourceUpdated:
			return l(event.Resource())
		case kubestate.ResourceDeleted:
			if onDelete != nil {
				onDelete(unwrap(event.Resource()))
			}
			return nil
		}
		return fmt.Errorf("unexpected resource event type: %s", event.Type())
	})
}
