package queueinformer

import (
	"context"
	"fmt"

	"github.com/berth-k8s/berth/pkg/internal/panics"
	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
)

const maxAttempts = 9

// work is one worker. It returns when the queue has shut down and is empty.
func (o *operator) work(ctx context.Context, q *QueueInformer) {
	slot := q.locks.addWorker()
	for {
		item, shutdown := q.queue.Get()
		if shutdown {
			return
		}
		t := task{item: item}
		if key, ok := item.(updatedKey); ok && !q.customKeys {
			t.eventType, t.key, t.isKeyUpdate = kubestate.ResourceUpdated, string(key), key != emptySlot
		} else if !q.identify(&t) {
			q.log.Info("Dropped an item that has no key", "resourceType", fmt.Sprintf("%T", t.event().Resource()))
			q.queue.Forget(item)
			q.queue.Done(item)
			continue
		}
		for holdsKey := q.locks.acquire(slot, &t); holdsKey; {
			done := t.item
			if o.process(ctx, q, &t) {
				t.failures++
				q.queue.AddRateLimited(done)
			} else {
				t.failures = 0
				q.queue.Forget(done)
			}
			holdsKey = q.locks.nextOrRelease(slot, &t)
			q.queue.Done(done)
		}
	}
}

// identify fills in t's key and event type. It returns false if the item cannot be synced for lack of a key.
func (q *QueueInformer) identify(t *task) bool {
	event := t.event()
	var ok bool
	t.eventType = event.Type()
	t.key, ok = q.keyOf(event)
	// A delete needs no lookup, so those without a key are delivered too, one at a time.
	return ok || t.eventType == kubestate.ResourceDeleted
}

// process syncs t and reports whether to try it again.
func (o *operator) process(ctx context.Context, q *QueueInformer, t *task) bool {
	if ctx.Err() != nil {
		o.unsynced.Add(1)
		return false
	}
	event, ok := q.resolve(t)
	if !ok {
		return false
	}
	err := o.call(ctx, q, event)
	deleted := t.eventType == kubestate.ResourceDeleted
	if deleted {
		q.enqueueSuccessor(t.key, event.Resource())
	}
	if err != nil {
		attempts := t.failures + 1
		if ctx.Err() == nil && (q.unlimited || !deleted && attempts < maxAttempts) {
			o.log.Error(err, "Sync failed and will be retried", "key", t.key, "event", event.Type(), "attempts", attempts)
			return true
		}
		o.log.Error(err, "Gave up on a sync", "key", t.key, "event", event.Type(), "attempts", attempts)
		err = fmt.Errorf("sync %s of %q, attempt %d: %w", event.Type(), t.key, attempts, err)
	}
	select {
	case o.atLevel <- err:
	default:
	}
	return false
}

func (o *operator) call(ctx context.Context, q *QueueInformer, event kubestate.ResourceEvent) (err error) {
	defer panics.Recover(o.log, &err)
	return q.Sync(ctx, event)
}

// resolve returns the event that the syncer should see, or false if there is nothing to sync.
func (q *QueueInformer) resolve(t *task) (kubestate.ResourceEvent, bool) {
	if t.eventType == kubestate.ResourceDeleted {
		obj := unwrap(t.event().Resource())
		if obj == nil {
			q.log.Info("Dropped a delete that has no object", "key", t.key)
		}
		return kubestate.NewResourceEvent(kubestate.ResourceDeleted, obj), obj != nil
	}
	if q.indexer == nil {
		return t.event(), true
	}
	obj, exists, err := q.indexer.GetByKey(t.key)
	switch {
	case err != nil:
		q.log.Error(err, "Dropped a key that the cache failed to look up", "key", t.key)
		return nil, false
	case !exists:
		q.log.V(1).Info("Dropped a key that is not in the cache", "key", t.key)
		return nil, false
	}
	return kubestate.NewResourceEvent(t.eventType, obj), true
}

// enqueueSuccessor queues the object that has replaced a deleted one, if there is one. The new
// object may have been synced before the delete, and the delete may have undone that sync's work.
func (q *QueueInformer) enqueueSuccessor(key string, deleted any) {
	if q.indexer == nil {
		return
	}
	if current, exists, err := q.indexer.GetByKey(key); err == nil && exists && isSuccessor(deleted, current) {
		q.queue.Add(updatedKey(key))
	}
}
