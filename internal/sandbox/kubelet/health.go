package kubelet

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Ailment is a simulated fault in a container. A container has it if its image
// name contains the ailment's text, or if Afflict matches its pod.
type Ailment string

// The ailments.
const (
	// NeverReady is a container that runs and fails its readiness probe.
	NeverReady Ailment = "never-ready"
	// CrashLoop is a container that exits with status 1 whenever it starts.
	CrashLoop Ailment = "crash-loop"
)

// ailmentRule gives an ailment to every pod that it matches.
type ailmentRule struct {
	ailment Ailment
	match   func(*corev1.Pod) bool
}

// podHealth holds what decides when pods become Ready or fail. Fleet.mu guards
// it.
type podHealth struct {
	startTime time.Duration
	// Only the worker that holds a pod's task uses its podTimes.
	times        map[types.UID]*podTimes
	ailmentRules []*ailmentRule
}

// SetPodStartTime sets how long pods that start from now on run before they are Ready.
func (f *Fleet) SetPodStartTime(d time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.health.startTime = d
}

// Afflict gives an ailment to the containers of every matching pod, present or future, until cure is
// called. match must not change the pod.
func (f *Fleet) Afflict(ailment Ailment, match func(*corev1.Pod) bool) (cure func()) {
	a := &ailmentRule{ailment, match}
	edit := func(change func([]*ailmentRule) []*ailmentRule) {
		f.mu.Lock()
		f.health.ailmentRules = change(slices.Clone(f.health.ailmentRules))
		f.mu.Unlock()
		for _, key := range f.options.Pods.GetStore().ListKeys() {
			f.queue.Add(task{podTask, key})
		}
	}
	edit(func(all []*ailmentRule) []*ailmentRule { return append(all, a) })
	return sync.OnceFunc(func() {
		edit(func(all []*ailmentRule) []*ailmentRule {
			return slices.DeleteFunc(all, func(other *ailmentRule) bool { return other == a })
		})
	})
}

func (f *Fleet) forgetTimes(uid types.UID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.health.times, uid)
}

// runContainers writes the current status of a pod's containers, and queues the
// pod again for the time of the next change.
func (f *Fleet) runContainers(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	now := time.Now()
	f.mu.Lock()
	times, ailmentRules := f.health.times[pod.UID], f.health.ailmentRules
	if times == nil {
		times = &podTimes{readyAt: now.Add(f.health.startTime), starts: map[containerRun]time.Time{}}
		f.health.times[pod.UID] = times
	}
	f.mu.Unlock()

	s := podSync{pod: pod, times: times, now: now, has: func(c corev1.Container, ailment Ailment) bool {
		// Init containers are spared, so that an afflicted pod gets as far as running.
		main := slices.ContainsFunc(pod.Spec.Containers, func(other corev1.Container) bool { return other.Name == c.Name })
		return strings.Contains(c.Image, string(ailment)) ||
			main && slices.ContainsFunc(ailmentRules, func(a *ailmentRule) bool { return a.ailment == ailment && a.match(pod) })
	}}
	status = s.advance(status)
	if !s.next.IsZero() {
		f.queue.AddAfter(task{podTask, cache.MetaObjectToName(pod).String()}, time.Until(s.next))
	}
	return f.report(ctx, pod, status)
}

// unreachableStatus returns the status that the node lifecycle controller gives
// a pod whose node is not Ready.
func unreachableStatus(pod *corev1.Pod) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	for i, c := range status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			status.Conditions[i].Status, status.Conditions[i].LastTransitionTime = corev1.ConditionFalse, metav1.Now()
		}
	}
	return status
}
