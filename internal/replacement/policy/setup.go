package policy

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
)

// eventBatchDelay delays each pass so that a burst of events shares one. That
// bounds the rate of reads from the API server.
const eventBatchDelay = 200 * time.Millisecond

// SetupWithManager has the manager's leader run the controller. Both of Berth's CRDs must be installed.
func (c *Controller) SetupWithManager(m manager.Manager) error {
	return builder.ControllerManagedBy(m).Named("replacementpolicy").
		WithOptions(controller.Options{
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, 30*time.Second),
		}).
		Watches(&v1alpha1.ReplacementPolicy{}, onChange(policyChanged)).
		Watches(&v1alpha1.NodeReplacement{}, onChange(replacementChanged)).
		Watches(&corev1.Node{}, onChange(nodeChanged)).
		Complete(c)
}

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// onChange returns a handler that queues a pass when an object is created or
// deleted, or changes in a way that matters. All events map to the same empty
// request, since one pass handles every policy.
func onChange[T client.Object](matters func(before, after T) bool) handler.EventHandler {
	pass := func(q requestQueue) { q.AddAfter(reconcile.Request{}, eventBatchDelay) }
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q requestQueue) { pass(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q requestQueue) { pass(q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q requestQueue) {
			before, after := e.ObjectOld, e.ObjectNew
			if before.GetUID() != after.GetUID() || !before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) || matters(before.(T), after.(T)) {
				pass(q)
			}
		},
	}
}

func policyChanged(before, after *v1alpha1.ReplacementPolicy) bool {
	return before.Generation != after.Generation || !maps.Equal(before.Annotations, after.Annotations)
}

func replacementChanged(before, after *v1alpha1.NodeReplacement) bool {
	return before.Generation != after.Generation || before.Status.Phase != after.Status.Phase || passedPreflight(before) != passedPreflight(after) ||
		before.Annotations[v1alpha1.PausedAnnotation] != after.Annotations[v1alpha1.PausedAnnotation] ||
		!slices.EqualFunc(before.Status.Nodes, after.Status.Nodes, func(a, b v1alpha1.NodeProgress) bool {
			return a.Phase == b.Phase && a.NewNode == b.NewNode && a.NewProviderID == b.NewProviderID
		})
}

func nodeChanged(before, after *corev1.Node) bool {
	return nodes.Ready(before) != nodes.Ready(after) || hasDueTaint(before) != hasDueTaint(after) || before.Spec.ProviderID != after.Spec.ProviderID ||
		unavailable(before) != unavailable(after) || nodes.Disruptor(before) != nodes.Disruptor(after) ||
		!maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations)
}
