package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const standInFor = "berth.dev/stand-in-for"

// placement is a pod's time on its node, as the benchmark's own watch saw it.
type placement struct {
	node string
	// original is the pod that this one began as the stand-in for, if any.
	original           string
	first, bound, left time.Time
}

// placementLog records the placement of every pod, by name. Deployments use no
// name twice.
type placementLog struct {
	stop func()

	mu         sync.Mutex
	placements map[string]placement
}

func watchPlacements(ctx context.Context, c kubernetes.Interface) (*placementLog, error) {
	informer, l := coreinformers.NewPodInformer(c, namespace, 0, nil), &placementLog{placements: map[string]placement{}}
	observe := func(event any, deleted bool) {
		if tombstone, ok := event.(cache.DeletedFinalStateUnknown); ok {
			event = tombstone.Obj
		}
		l.observe(event.(*corev1.Pod), deleted, time.Now())
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) { observe(pod, false) }, UpdateFunc: func(_, pod any) { observe(pod, false) }, DeleteFunc: func(pod any) { observe(pod, true) },
	}); err != nil {
		return nil, fmt.Errorf("watch pods: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	l.stop = func() {
		cancel()
		running.Wait()
	}
	return l, nil
}

func (l *placementLog) observe(pod *corev1.Pod, deleted bool, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, known := l.placements[pod.Name]
	if !known {
		s = placement{first: now, original: pod.Annotations[standInFor]}
	}
	if s.node == "" && pod.Spec.NodeName != "" {
		s.node, s.bound = pod.Spec.NodeName, now
	}
	if s.left.IsZero() && (deleted || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed) {
		s.left = now
	}
	l.placements[pod.Name] = s
}

// runningAt counts the pods that were on a node at a time, and whose containers had not ended.
func (l *placementLog) runningAt(node string, at time.Time) (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.placements {
		if s.node == node && s.bound.Before(at) && (s.left.IsZero() || s.left.After(at)) {
			n++
		}
	}
	return n
}

// firstStandIns returns, for each node, the time from its warning until one of its pods had a stand-in.
func (l *placementLog) firstStandIns(warned map[string]time.Time) (waits []time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for node, at := range warned {
		var first time.Time
		for _, s := range l.placements {
			if l.placements[s.original].node == node && (first.IsZero() || s.first.Before(first)) {
				first = s.first
			}
		}
		if first.IsZero() {
			return nil, fmt.Errorf("no pod of node %s got a stand-in", node)
		}
		waits = append(waits, first.Sub(at))
	}
	return waits, nil
}
