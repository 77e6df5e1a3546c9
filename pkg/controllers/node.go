package controllers

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-k8s/berth/pkg/internal/logging"
)

// MaxConcurrentReconciles is how many nodes a [NodeReconciler] works on at once.
const MaxConcurrentReconciles = 1

// NodeReconciler keeps a [NodeManager] in step with the cluster's nodes.
type NodeReconciler struct {
	client.Client
	Log        logr.Logger
	Scheme     *runtime.Scheme
	Manager    NodeManager
	Conditions Conditions
	// Sources optionally trigger further reconciles. Each of their requests names a node.
	Sources []source.Source

	waitOnce   sync.Once
	podsSynced chan struct{}
}

// Reconcile waits for the pod store, then adds, updates or deletes the node in the manager.
func (r *NodeReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if err := r.waitForPods(ctx); err != nil {
		return ctrl.Result{}, fmt.Errorf("wait for the pod store: %w", err)
	}
	err := r.Get(ctx, req.NamespacedName, &corev1.Node{})
	gone := apierrors.IsNotFound(err)
	if err != nil && !gone {
		return ctrl.Result{}, fmt.Errorf("get node %s: %w", req.Name, err)
	}
	switch _, known := r.Manager.GetNode(req.Name); {
	case gone && known:
		if err := r.Manager.DeleteNode(req.Name); err != nil {
			logging.OrDefault(ctx, r.Log).Error(err, "Failed to delete a node from the manager", "node", req.Name)
		}
	case known:
		if err := r.Manager.UpdateNode(req.Name); err != nil {
			return ctrl.Result{}, fmt.Errorf("update node %s: %w", req.Name, err)
		}
	case !gone:
		if err := r.Manager.AddNode(req.Name); err != nil {
			return ctrl.Result{}, fmt.Errorf("add node %s: %w", req.Name, err)
		}
	}
	return ctrl.Result{}, nil
}

func (r *NodeReconciler) waitForPods(ctx context.Context) error {
	if waiter, ok := r.Conditions.(PodDataStoreWaiter); ok {
		return waiter.WaitForPodDataStore(ctx)
	}
	r.waitOnce.Do(func() {
		r.podsSynced = make(chan struct{})
		go func() {
			r.Conditions.WaitTillPodDataStoreSynced()
			close(r.podsSynced)
		}()
	})
	select {
	case <-r.podsSynced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// SetupWithManager has mgr watch nodes and Sources.
func (r *NodeReconciler) SetupWithManager(mgr ctrl.Manager) error {
	if r.Client == nil || r.Manager == nil || r.Conditions == nil {
		return errors.New("set up node reconciler: Client, Manager and Conditions are required")
	}
	return WatchNodes(mgr, func(ctx context.Context, name string) error {
		_, err := r.Reconcile(ctx, ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
		return err
	}, r.Sources...)
}
