package workloads

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
)

// Resource is where the API server keeps Workloads.
var Resource = v1alpha1.GroupVersion.WithResource("workloads")

const (
	// workloadIndex finds pods by their namespace and their Workload label.
	workloadIndex = "workload"
	// usageDelay gathers the changes of other pods on a Workload's nodes into one pass. They are frequent, and rarely matter.
	usageDelay = 500 * time.Millisecond
)

// scope holds the watches of one namespace, or of all.
type scope struct {
	// Workloads stay untyped, so that one which cannot be decoded does not stop the watch.
	workloads cache.SharedIndexInformer
	// These hold only objects with the Workload label. They start with the first Workload,
	// because even a list by label has the API server go through every pod.
	pods, deployments cache.SharedIndexInformer
	// start starts those two, the first time that it is called.
	start func()
}

func (c *Controller) scopeOf(namespace string) *scope {
	if s, listed := c.scopes[namespace]; listed {
		return s
	}
	return c.scopes[metav1.NamespaceAll]
}

// podsOf returns the cached pods that have a Workload's label, sorted by name.
func (s *scope) podsOf(w *v1alpha1.Workload) []*corev1.Pod {
	found, _ := s.pods.GetIndexer().ByIndex(workloadIndex, keyOf(w).String()) // It fails only for an index that does not exist.
	list := make([]*corev1.Pod, len(found))
	for i, object := range found {
		list[i] = object.(*corev1.Pod)
	}
	slices.SortFunc(list, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return list
}

func (c *Controller) wakeSoon(key types.NamespacedName) { c.queue.AddAfter(key, usageDelay) }

func (c *Controller) newScope(namespace string) (*scope, error) {
	labelled := func(options *metav1.ListOptions) { options.LabelSelector = v1alpha1.WorkloadLabel }
	byWorkload := cache.Indexers{workloadIndex: func(object any) ([]string, error) {
		pod := object.(*corev1.Pod)
		return []string{pod.Namespace + "/" + pod.Labels[v1alpha1.WorkloadLabel]}, nil
	}}
	s := &scope{
		workloads:   dynamicinformer.NewFilteredDynamicInformer(c.Dynamic, Resource, namespace, 0, nil, nil).Informer(),
		pods:        coreinformers.NewFilteredPodInformer(c.Kube, namespace, 0, byWorkload, labelled),
		deployments: metadatainformer.NewFilteredMetadataInformer(c.Metadata, appsv1.SchemeGroupVersion.WithResource("deployments"), namespace, 0, nil, labelled).Informer(),
	}
	slim := func(object any) (any, error) {
		switch o := object.(type) {
		case *corev1.Pod:
			return slimPod(o), nil
		case metav1.Object:
			o.SetManagedFields(nil)
			o.SetAnnotations(nil)
		}
		return object, nil
	}
	follow := func(informer cache.SharedIndexInformer, nameOf func(metav1.Object) string) error {
		wake := func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			if o, ok := object.(metav1.Object); ok {
				c.queue.Add(types.NamespacedName{Namespace: o.GetNamespace(), Name: nameOf(o)})
			}
		}
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: wake, UpdateFunc: func(_, object any) { wake(object) }, DeleteFunc: wake})
		return errors.Join(err, informer.SetTransform(slim))
	}
	return s, errors.Join(
		follow(s.workloads, metav1.Object.GetName),
		follow(s.deployments, metav1.Object.GetName),
		follow(s.pods, func(o metav1.Object) string { return o.GetLabels()[v1alpha1.WorkloadLabel] }))
}

// followNodes has every Workload synced when a node comes, goes, or changes in a way that bears on scheduling.
func (c *Controller) followNodes(ctx context.Context) (stop func(), err error) {
	informer, err := c.Cache.GetInformer(ctx, &corev1.Node{})
	if err != nil {
		return nil, fmt.Errorf("watch nodes: %w", err)
	}
	wake := func(any) {
		for _, s := range c.scopes {
			for _, object := range s.workloads.GetStore().List() {
				c.queue.Add(cache.MetaObjectToName(object.(metav1.Object)).AsNamespacedName())
			}
		}
	}
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: wake, DeleteFunc: wake,
		UpdateFunc: func(old, current any) {
			a, b := old.(*corev1.Node), current.(*corev1.Node)
			if !maps.Equal(a.Labels, b.Labels) || !equality.Semantic.DeepEqual(a.Spec, b.Spec) || !equality.Semantic.DeepEqual(a.Status.Allocatable, b.Status.Allocatable) ||
				nodes.Ready(a) != nodes.Ready(b) || unreachable(a) != unreachable(b) {
				wake(current)
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("watch nodes: %w", err)
	}
	return func() { _ = informer.RemoveEventHandler(registration) }, nil // It fails only for a foreign registration.
}
