package controllers

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

var cniConfigMap = types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "amazon-vpc-cni"}

// ConfigMapReconciler follows kube-system/amazon-vpc-cni, and updates the nodes whenever
// Windows IPAM is turned on or off.
type ConfigMapReconciler struct {
	client.Client
	Log         logr.Logger
	Scheme      *runtime.Scheme
	NodeManager NodeManager
	K8sAPI      NodeLister
	Condition   Conditions
	// Sources optionally trigger further reconciles. Any request from them reconciles the ConfigMap.
	Sources []source.Source
	// OnChange, if set, is called on each reconcile of the ConfigMap, present or not, before
	// Condition is asked about Windows IPAM. An error is retried, and does not stop that check.
	OnChange func(ctx context.Context) error

	mu            sync.Mutex
	enabled       bool // the setting last seen
	updatePending bool // true from a change of the setting until every node has been updated
}

// Reconcile ignores every ConfigMap but the CNI's.
func (r *ConfigMapReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if req.NamespacedName != cniConfigMap {
		return ctrl.Result{}, nil
	}
	// Condition cannot return an error, and would report an unreadable ConfigMap as "off". So check first that it can be read.
	if err := r.Get(ctx, cniConfigMap, &corev1.ConfigMap{}); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, fmt.Errorf("get ConfigMap %s: %w", cniConfigMap, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var hookErr error
	if r.OnChange != nil {
		if err := r.OnChange(ctx); err != nil {
			hookErr = fmt.Errorf("apply ConfigMap %s: %w", cniConfigMap, err)
		}
	}
	if enabled := r.Condition.IsWindowsIPAMEnabled(); enabled != r.enabled {
		r.Log.Info("Windows IPAM changed", "enabled", enabled)
		r.enabled, r.updatePending = enabled, true
	}
	var updateErr error
	if r.updatePending {
		updateErr = UpdateNodesOnConfigMapChanges(r.K8sAPI, r.NodeManager)
		r.updatePending = updateErr != nil
	}
	return ctrl.Result{}, errors.Join(hookErr, updateErr)
}

// SetupWithManager has mgr watch ConfigMaps and Sources, and reconcile once at start even if
// the ConfigMap does not exist. Limit mgr's cache to that ConfigMap, or it will hold them all.
func (r *ConfigMapReconciler) SetupWithManager(mgr ctrl.Manager) error {
	if r.Client == nil || r.NodeManager == nil || r.K8sAPI == nil || r.Condition == nil {
		return errors.New("set up ConfigMap reconciler: Client, NodeManager, K8sAPI and Condition are required")
	}
	return WatchConfigMap(mgr, cniConfigMap, func(ctx context.Context) error {
		_, err := r.Reconcile(ctx, ctrl.Request{NamespacedName: cniConfigMap})
		return err
	}, r.Sources...)
}

// UpdateNodesOnConfigMapChanges updates every listed node that the manager knows. It carries
// on past failures, and its error wraps them all.
func UpdateNodesOnConfigMapChanges(k8sAPI NodeLister, nodeManager NodeManager) error {
	nodes, err := k8sAPI.ListNodes()
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	var errs []error
	for i := range nodes.Items {
		name := nodes.Items[i].Name
		if _, known := nodeManager.GetNode(name); !known {
			continue
		}
		if err := nodeManager.UpdateNode(name); err != nil {
			errs = append(errs, fmt.Errorf("update node %s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}
