package controllers

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// WatchNodes has mgr call changed, for one node at a time, whenever a node is added, updated or
// deleted, and for each request from the optional sources. Errors go to mgr's logger and are retried.
func WatchNodes(mgr ctrl.Manager, changed func(ctx context.Context, nodeName string) error, sources ...source.Source) error {
	err := newController(mgr, sources).
		For(&corev1.Node{}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{}, changed(ctx, req.Name)
		}))
	if err != nil {
		return fmt.Errorf("watch nodes: %w", err)
	}
	return nil
}

// WatchConfigMap has mgr call changed once at the start, even if the ConfigMap does not exist,
// and then whenever it changes or one of the optional sources makes any request. Errors go to mgr's
// logger and are retried. Limit mgr's cache to this ConfigMap, or it will hold them all.
func WatchConfigMap(mgr ctrl.Manager, name types.NamespacedName, changed func(ctx context.Context) error, sources ...source.Source) error {
	hasName := predicate.NewPredicateFuncs(func(o client.Object) bool { return client.ObjectKeyFromObject(o) == name })
	atStart := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		queue.Add(ctrl.Request{NamespacedName: name})
		return nil
	})
	err := newController(mgr, sources).
		For(&corev1.ConfigMap{}, builder.WithPredicates(hasName)).
		WatchesRawSource(atStart).
		Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{}, changed(ctx)
		}))
	if err != nil {
		return fmt.Errorf("watch ConfigMap %s: %w", name, err)
	}
	return nil
}

func newController(mgr ctrl.Manager, sources []source.Source) *builder.Builder {
	b := ctrl.NewControllerManagedBy(mgr).WithOptions(controller.Options{
		MaxConcurrentReconciles: MaxConcurrentReconciles,
		// controller-runtime wants names to be unique in the process, which may hold several managers.
		SkipNameValidation: new(true),
	})
	for _, s := range sources {
		b = b.WatchesRawSource(s)
	}
	return b
}
