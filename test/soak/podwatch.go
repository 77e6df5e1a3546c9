package main

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	berth "github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// podWatch follows the pods of the load.
type podWatch struct{ informer cache.SharedIndexInformer }

func newPodWatch(c kubernetes.Interface) *podWatch {
	return &podWatch{coreinformers.NewPodInformer(c, namespace, 0, nil)}
}

// run watches pods until ctx ends. It fails if the steady app drops below its
// replicas, unless the pod that it lost was on an excused node.
func (w *podWatch) run(ctx context.Context, excused func(node string) bool) error {
	watching, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	steady := floor{app: steadyApp, least: steadyReplicas}
	observe := func(event any, deleted bool) {
		if tombstone, ok := event.(cache.DeletedFinalStateUnknown); ok {
			event = tombstone.Obj
		}
		pod := event.(*corev1.Pod)
		if err := steady.observe(pod, deleted); err != nil && excused(pod.Spec.NodeName) {
			steady.reached = false
		} else if err != nil {
			fail(err)
		}
	}
	_, err := w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { observe(pod, false) },
		UpdateFunc: func(_, pod any) { observe(pod, false) },
		DeleteFunc: func(pod any) { observe(pod, true) },
	})
	if err != nil {
		return fmt.Errorf("watch pods: %w", err)
	}
	w.informer.RunWithContext(watching)
	return context.Cause(watching)
}

// get returns nil for a pod that has gone, or has yet to be seen.
func (w *podWatch) get(name string) *corev1.Pod {
	object, _, _ := w.informer.GetStore().GetByKey(namespace + "/" + name) // An in-memory store cannot fail.
	pod, _ := object.(*corev1.Pod)
	return pod
}

// isEmpty reports whether a node has no pod left but the Workload's.
func (w *podWatch) isEmpty(node string) bool {
	return !slices.ContainsFunc(w.informer.GetStore().List(), func(object any) bool {
		pod := object.(*corev1.Pod)
		return pod.Spec.NodeName == node && pod.Labels[berth.WorkloadLabel] == ""
	})
}

// floor checks that an app never has fewer than least Ready pods, once it has
// reached that number.
type floor struct {
	app   string
	least int

	ready   []types.UID
	reached bool
}

func (f *floor) observe(pod *corev1.Pod, deleted bool) error {
	if pod.Labels[harness.AppLabel] != f.app {
		return nil
	}
	f.ready = slices.DeleteFunc(f.ready, func(uid types.UID) bool { return uid == pod.UID })
	if !deleted && serving(pod) {
		f.ready = append(f.ready, pod.UID)
	}
	enough := len(f.ready) >= f.least
	f.reached = f.reached || enough
	return harness.That(enough || !f.reached, "app %s fell to %d Ready pods of %d when it lost %s on node %s", f.app, len(f.ready), f.least, pod.Name, pod.Spec.NodeName)
}

func serving(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
