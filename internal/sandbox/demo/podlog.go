package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-k8s/berth/internal/sandbox"
)

// record holds a pod's latest version, and the times at which the watch first
// showed it bound to a node and annotated by the controller.
type record struct {
	*corev1.Pod
	bound, annotated time.Time
}

func (r record) waited() string { return duration(r.annotated.Sub(r.bound)) }

// podLog times pods from a watch, since their own timestamps are whole seconds.
type podLog struct {
	watcher watch.Interface
	changed chan struct{}
	ended   chan struct{}

	mu      sync.Mutex
	records map[string]record
}

func watchPods(ctx context.Context, s *sandbox.Sandbox) (*podLog, error) {
	watcher, err := s.Clientset.CoreV1().Pods(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return nil, fmt.Errorf("watch pods: %w", err)
	}
	l := &podLog{watcher: watcher, changed: make(chan struct{}, 1), ended: make(chan struct{}), records: map[string]record{}}
	go func() {
		defer close(l.ended)
		for event := range watcher.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				l.note(pod, time.Now())
			}
		}
	}()
	return l, nil
}

func (l *podLog) stop() {
	l.watcher.Stop()
	<-l.ended
}

func (l *podLog) note(pod *corev1.Pod, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.records[pod.Name]
	r.Pod = pod
	if r.bound.IsZero() && pod.Spec.NodeName != "" {
		r.bound = now
	}
	if r.annotated.IsZero() && pod.Annotations[sandbox.PodENI]+pod.Annotations[sandbox.WindowsAddress] != "" {
		r.annotated = now
	}
	l.records[pod.Name] = r
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

// awaitRunning waits for so many running pods of an app, and returns them by node and name.
func (l *podLog) awaitRunning(ctx context.Context, app string, count int) ([]record, error) {
	for {
		running := l.running(app)
		if i := slices.IndexFunc(running, func(r record) bool { return r.annotated.IsZero() }); i >= 0 {
			return nil, fmt.Errorf("pod %s started with nothing from the controller", running[i].Name)
		}
		if len(running) >= count {
			return running, nil
		}
		select {
		case <-l.changed:
		case <-l.ended:
			return nil, errors.Join(errors.New("the pod watch ended"), ctx.Err())
		case <-ctx.Done():
			return nil, fmt.Errorf("only %d of %d pods are running: %w", len(running), count, ctx.Err())
		}
	}
}

func (l *podLog) running(app string) []record {
	l.mu.Lock()
	defer l.mu.Unlock()
	var running []record
	for _, r := range l.records {
		if r.Labels["app"] == app && r.Status.Phase == corev1.PodRunning {
			running = append(running, r)
		}
	}
	slices.SortFunc(running, func(a, b record) int { return strings.Compare(a.Spec.NodeName+"/"+a.Name, b.Spec.NodeName+"/"+b.Name) })
	return running
}
