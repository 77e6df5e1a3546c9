package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
)

// Request names a pod to reconcile. One of its fields is set.
type Request struct {
	// NamespacedName is a pod to look up in the store.
	NamespacedName types.NamespacedName
	// DeletedObject is the last state of a deleted pod: a *corev1.Pod, or a tombstone of one.
	DeletedObject any
}

// Node is what a [NodeManager] knows of a node.
type Node interface {
	// IsManaged reports whether the node's pods are to be given resources.
	IsManaged() bool
	// IsReady reports whether a managed node's set-up has finished.
	IsReady() bool
}

// NodeManager keeps the state of nodes, by name. It is called from several goroutines.
type NodeManager interface {
	GetNode(nodeName string) (Node, bool)
	AddNode(nodeName string) error
	UpdateNode(nodeName string) error
	DeleteNode(nodeName string) error
}

// NodeLister lists the cluster's nodes.
type NodeLister interface {
	ListNodes() (*corev1.NodeList, error)
}

// Conditions tells the node and ConfigMap reconcilers about state that they do not own.
type Conditions interface {
	// WaitTillPodDataStoreSynced blocks until [PodReconciler.Synced] closes. It cannot be
	// cancelled, so it is called once, on a goroutine that shutdown does not wait for.
	// Implement [PodDataStoreWaiter] as well to avoid that goroutine.
	WaitTillPodDataStoreSynced()
	// IsWindowsIPAMEnabled reports whether Windows nodes are to be managed.
	IsWindowsIPAMEnabled() bool
}

// PodDataStoreWaiter is an optional part of [Conditions], used in place of
// WaitTillPodDataStoreSynced.
type PodDataStoreWaiter interface {
	// WaitForPodDataStore returns nil once the pod store has filled, or an error if ctx ends first.
	WaitForPodDataStore(ctx context.Context) error
}

// ResourceManager finds the handler of an extended resource, such as "vpc.amazonaws.com/pod-eni".
type ResourceManager interface {
	GetResourceHandler(resourceName string) (Handler, bool)
}

// Handler gives pods one kind of resource and takes it back. It must not change the pod,
// which belongs to the store.
type Handler interface {
	// HandleCreate is called for a scheduled pod that has not finished, even one that is
	// terminating, with the sum of its containers' requests.
	HandleCreate(requestCount int, pod *corev1.Pod) (ctrl.Result, error)
	// HandleDelete is called for a pod that has finished or been deleted. The [NodeManager] may not
	// know its node; an error is then still retried, but a request to requeue is ignored.
	HandleDelete(pod *corev1.Pod) (ctrl.Result, error)
}
