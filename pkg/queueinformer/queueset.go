package queueinformer

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
)

// ResourceQueueSet routes objects to a queue by namespace. A queue under "" takes every
// namespace if it is the only one; otherwise a namespace without its own queue is an error.
// The zero value is an empty set, and all methods are safe for concurrent use.
type ResourceQueueSet struct {
	mu     sync.RWMutex
	queues map[string]rateLimitingQueue
}

// NewResourceQueueSet returns a set that uses queueSet, which may be nil, as its map.
func NewResourceQueueSet(queueSet map[string]workqueue.RateLimitingInterface) *ResourceQueueSet { //nolint:staticcheck // Upstream's signatures use this type.
	return &ResourceQueueSet{queues: queueSet}
}

// NewEmptyResourceQueueSet returns a set with no queues.
func NewEmptyResourceQueueSet() *ResourceQueueSet { return &ResourceQueueSet{} }

// Set makes queue the one for the namespace key.
func (r *ResourceQueueSet) Set(key string, queue workqueue.RateLimitingInterface) { //nolint:staticcheck // Upstream's signatures use this type.
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queues == nil {
		r.queues = map[string]rateLimitingQueue{}
	}
	r.queues[key] = queue
}

// Requeue queues an update for an object. The namespace of a cluster-scoped one is "".
func (r *ResourceQueueSet) Requeue(namespace, name string) error {
	queue, err := r.queueFor(namespace)
	if err != nil {
		return err
	}
	queue.Add(updatedKey(cache.NewObjectName(namespace, name).String()))
	return nil
}

// RequeueAfter is Requeue after a delay.
func (r *ResourceQueueSet) RequeueAfter(namespace, name string, duration time.Duration) error {
	queue, err := r.queueFor(namespace)
	if err != nil {
		return err
	}
	queue.AddAfter(updatedKey(cache.NewObjectName(namespace, name).String()), duration)
	return nil
}

// RequeueByKey queues an update for key, which must be "namespace/name" unless one queue
// takes every namespace.
func (r *ResourceQueueSet) RequeueByKey(key string) error {
	queue := r.catchAll()
	if queue == nil {
		namespace, name, found := strings.Cut(key, "/")
		if !found || strings.Contains(name, "/") {
			return fmt.Errorf("key %q is not namespace/name, which queues by namespace need", key)
		}
		var err error
		if queue, err = r.queueFor(namespace); err != nil {
			return err
		}
	}
	queue.Add(updatedKey(key))
	return nil
}

// RequeueEvent queues the event as it is, through the queue's rate limiter. That does not
// count as a failed attempt.
func (r *ResourceQueueSet) RequeueEvent(namespace string, resourceEvent kubestate.ResourceEvent) error {
	if resourceEvent == nil {
		return errors.New("requeue event: nil event")
	}
	queue, err := r.queueFor(namespace)
	if err != nil {
		return err
	}
	queue.AddRateLimited(hashable(resourceEvent))
	return nil
}

func (r *ResourceQueueSet) catchAll() rateLimitingQueue {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if len(r.queues) != 1 {
		return nil
	}
	return r.queues[metav1.NamespaceAll]
}

func (r *ResourceQueueSet) queueFor(namespace string) (rateLimitingQueue, error) {
	if queue := r.catchAll(); queue != nil {
		return queue, nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if queue := r.queues[namespace]; queue != nil {
		return queue, nil
	}
	return nil, fmt.Errorf("no queue for namespace %q", namespace)
}
