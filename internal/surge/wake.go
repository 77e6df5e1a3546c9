package surge

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// dependency is an object, or a set of objects, whose changes can matter to a
// Surge.
type dependency struct{ kind, key string }

func objectWithUID(uid types.UID) dependency { return dependency{"object", string(uid)} }
func podsOf(controller types.UID) dependency { return dependency{"pods", string(controller)} }
func budgetsIn(namespace string) dependency  { return dependency{"budgets", namespace} }
func quotasIn(namespace string) dependency   { return dependency{"quotas", namespace} }

var leavingNodes = dependency{kind: "leaving nodes"}

// waker queues a Surge when something that its last pass depended on changes, and at no other change in the cluster.
type waker struct {
	mu sync.Mutex
	// queue is nil until the controller starts.
	queue     workqueue.TypedInterface[reconcile.Request]
	followers map[dependency]sets.Set[types.NamespacedName]
	followed  map[types.NamespacedName]sets.Set[dependency]
}

func (w *waker) start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = queue
	w.followers, w.followed = map[dependency]sets.Set[types.NamespacedName]{}, map[types.NamespacedName]sets.Set[dependency]{}
	return nil
}

// follow replaces the set of things that wake a Surge. A new dependency may
// have changed since the pass read it, so adding one queues another pass.
func (w *waker) follow(surge types.NamespacedName, dependencies []dependency) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, after := w.followed[surge], sets.New(dependencies...)
	for s := range before.Difference(after) {
		if w.followers[s].Delete(surge).Len() == 0 {
			delete(w.followers, s)
		}
	}
	for s := range after.Difference(before) {
		if w.followers[s] == nil {
			w.followers[s] = sets.New[types.NamespacedName]()
		}
		w.followers[s].Insert(surge)
		w.queue.Add(reconcile.Request{NamespacedName: surge})
	}
	if w.followed[surge] = after; after.Len() == 0 {
		delete(w.followed, surge)
	}
}

// changed queues the Surges that depend on an object which has just changed.
func (w *waker) changed(object state.Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queue == nil {
		return
	}
	wake := func(s dependency) {
		for surge := range w.followers[s] {
			w.queue.Add(reconcile.Request{NamespacedName: surge})
		}
	}
	wake(objectWithUID(object.GetUID()))
	switch object := object.(type) {
	case *v1alpha1.Surge:
		w.queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
	case *corev1.Pod:
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			wake(podsOf(owner.UID))
		}
	case *corev1.Node:
		if isLeaving(object) {
			wake(leavingNodes)
		}
	case *policyv1.PodDisruptionBudget:
		wake(budgetsIn(object.Namespace))
	case *corev1.ResourceQuota:
		wake(quotasIn(object.Namespace))
	}
}
