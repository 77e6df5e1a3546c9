package queueinformer

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-k8s/berth/pkg/queueinformer/internal/update"
	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
)

// updatedKey is the type of the event that kubestate.NewResourceEvent returns for an update of a string.
type updatedKey = update.Key[kubestate.ResourceEventType]

// updatedObject is the type of the event that it returns for an update of anything else.
type updatedObject = update.Object[kubestate.ResourceEventType]

// KeyFunc returns the cache key of obj, or false if it has none. It is called with the object
// or string first and then, if it returns false, with the event that carried it. If it returns
// false both times for a string, the string itself is used as the key.
type KeyFunc func(obj any) (string, bool)

func defaultKeyFunc(obj any) (string, bool) {
	switch v := obj.(type) {
	case string:
		return v, true
	case metav1.Object:
		return cache.MetaObjectToName(v).String(), true
	}
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj)
	return key, err == nil
}

// objectKey returns the default key of a Kubernetes object. It returns false for anything else,
// including a nil pointer, whose methods panic.
func objectKey(obj any) (key string, ok bool) {
	object, isObject := obj.(metav1.Object)
	if !isObject {
		return "", false
	}
	defer func() { _ = recover() }()
	return cache.MetaObjectToName(object).String(), true
}

// try calls f, and returns false if f panics, typically on a failed type assertion.
func (f KeyFunc) try(obj any) (key string, ok bool) {
	defer func() { _ = recover() }()
	return f(obj)
}

func (q *QueueInformer) keyOf(event kubestate.ResourceEvent) (string, bool) {
	if key, ok := event.(updatedKey); ok && !q.customKeys {
		return string(key), true
	}
	resource := unwrap(event.Resource())
	if key, ok := q.keyFunc.try(resource); ok {
		return key, true
	}
	if key, ok := q.keyFunc.try(event); ok {
		return key, true
	}
	if tombstone, ok := event.Resource().(cache.DeletedFinalStateUnknown); ok {
		return tombstone.Key, true
	}
	key, ok := resource.(string)
	return key, ok
}

// unwrap returns the object inside any tombstones and nested events.
func unwrap(obj any) any {
	for {
		switch v := obj.(type) {
		case cache.DeletedFinalStateUnknown:
			obj = v.Obj
		case kubestate.ResourceEvent:
			obj = v.Resource()
		default:
			return obj
		}
	}
}

// hashable returns an event that a work queue can hold: the event itself if possible, else
// a pointer to it.
func hashable(event kubestate.ResourceEvent) kubestate.ResourceEvent {
	if same := event; equal(event, same) {
		return event
	}
	return &struct{ kubestate.ResourceEvent }{event}
}

// equal is ==, except that it returns false where == would panic.
func equal(a, b any) bool {
	defer func() { _ = recover() }()
	return a == b
}

// isSuccessor reports whether current has replaced old: they share a name, but their UIDs differ.
func isSuccessor(old, current any) bool {
	a, errOld := meta.Accessor(old)
	b, errCurrent := meta.Accessor(current)
	return errOld == nil && errCurrent == nil && a.GetUID() != "" && b.GetUID() != "" && a.GetUID() != b.GetUID()
}
