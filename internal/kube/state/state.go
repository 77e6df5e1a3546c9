// Package state holds the objects that decide where a pod may go and whether it
// may be evicted.
//
// A controller gets a State from a [Watcher], which runs its watches only while
// they are in use. A command that runs once gets one from [List]. In both cases
// the objects are shared and have had bulky fields removed: never modify one,
// and never send one back to the API server.
package state

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
)

// State is a view of the cluster. A State from a Watcher is not a snapshot: it
// can change between two reads, and can lag behind the API server.
type State struct {
	Nodes             Store[*corev1.Node]
	Namespaces        Store[*corev1.Namespace]
	Pods              Store[*corev1.Pod]
	ReplicaSets       Store[*appsv1.ReplicaSet]
	Deployments       Store[*appsv1.Deployment]
	Budgets           Store[*policyv1.PodDisruptionBudget]
	Quotas            Store[*corev1.ResourceQuota]
	Claims            Store[*corev1.PersistentVolumeClaim]
	Volumes           Store[*corev1.PersistentVolume]
	StorageClasses    Store[*storagev1.StorageClass]
	CSINodes          Store[*storagev1.CSINode]
	VolumeAttachments Store[*storagev1.VolumeAttachment]
	Surges            Store[*v1alpha1.Surge]

	// A Watcher leaves these empty until WatchForDrains has been called.
	StatefulSets Store[*appsv1.StatefulSet]
	DaemonSets   Store[*appsv1.DaemonSet]
	Jobs         Store[*batchv1.Job]
	Services     Store[*corev1.Service]
}

// Object is a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Store holds the objects of one kind.
type Store[T Object] struct{ indexer cache.Indexer }

const (
	byNode       = "node"
	byController = "controller"
	byInstance   = "instance"
	byPod        = "pod"
)

// Get returns nil if there is no such object. The namespace is "" for a kind that has none.
func (s Store[T]) Get(namespace, name string) T {
	found, _, _ := s.indexer.GetByKey(cache.NewObjectName(namespace, name).String()) // A store in memory never fails.
	object, _ := found.(T)
	return object
}

// All returns every object, in no order.
func (s Store[T]) All() []T { return typed[T](s.indexer.List()) }

// In returns the objects of a namespace, by name.
func (s Store[T]) In(namespace string) []T { return s.by(cache.NamespaceIndex, namespace) }

// ControlledBy returns the objects whose controller has this UID, by name.
func (s Store[T]) ControlledBy(owner types.UID) []T { return s.by(byController, string(owner)) }

func (s Store[T]) by(index, key string) []T {
	found, _ := s.indexer.ByIndex(index, key) // It fails only for an index that does not exist.
	objects := typed[T](found)
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}

func typed[T Object](found []any) []T {
	objects := make([]T, len(found))
	for i, object := range found {
		objects[i] = object.(T)
	}
	return objects
}

// PodsOn returns the pods bound to a node, or with "" those bound to none.
func (s *State) PodsOn(node string) []*corev1.Pod { return s.Pods.by(byNode, node) }

// AttachmentsOn returns a node's VolumeAttachments.
func (s *State) AttachmentsOn(node string) []*storagev1.VolumeAttachment {
	return s.VolumeAttachments.by(byNode, node)
}

// NodeOf returns the Node of an EC2 instance, or nil.
func (s *State) NodeOf(instanceID string) *corev1.Node {
	if found := s.Nodes.by(byInstance, instanceID); len(found) > 0 {
		return found[0]
	}
	return nil
}

// SurgesOf returns the Surges that name the pod with this UID.
func (s *State) SurgesOf(pod types.UID) []*v1alpha1.Surge { return s.Surges.by(byPod, string(pod)) }

func indexers() cache.Indexers {
	index := func(keys func(Object) []string) cache.IndexFunc {
		return func(object any) ([]string, error) { return keys(object.(Object)), nil }
	}
	return cache.Indexers{
		cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
		byController: index(func(object Object) []string {
			if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
				return []string{string(owner.UID)}
			}
			return nil
		}),
		byNode: index(func(object Object) []string {
			switch object := object.(type) {
			case *corev1.Pod:
				return []string{object.Spec.NodeName}
			case *storagev1.VolumeAttachment:
				return []string{object.Spec.NodeName}
			}
			return nil
		}),
		byInstance: index(func(object Object) []string {
			if node, ok := object.(*corev1.Node); ok && nodes.InstanceID(node) != "" {
				return []string{nodes.InstanceID(node)}
			}
			return nil
		}),
		byPod: index(func(object Object) []string {
			if surge, ok := object.(*v1alpha1.Surge); ok {
				return []string{string(surge.Spec.Pod.UID)}
			}
			return nil
		}),
	}
}
