package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-k8s/berth/internal/sandbox"
)

// timing holds when the benchmark's own watch first saw a pod bound to a node,
// served, and running. A pod is served once it has the annotation for its ENI
// or Windows address.
type timing struct{ bound, served, running time.Time }

func (t timing) wait() time.Duration { return t.served.Sub(t.bound) }

// podLog follows the pods that have timedLabel, by name. No case uses a name twice.
type podLog struct {
	stop func()

	mu      sync.Mutex
	timings map[string]timing
}

func watchPods(ctx context.Context, c kubernetes.Interface) (*podLog, error) {
	informer := coreinformers.NewFilteredPodInformer(c, namespace, 0, nil, func(o *metav1.ListOptions) { o.LabelSelector = timedLabel })
	p := &podLog{timings: map[string]timing{}}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { p.observe(pod.(*corev1.Pod), time.Now()) },
		UpdateFunc: func(_, pod any) { p.observe(pod.(*corev1.Pod), time.Now()) },
	})
	if err != nil {
		return nil, fmt.Errorf("watch pods: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	p.stop = func() {
		cancel()
		running.Wait()
	}
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		p.stop()
		return nil, fmt.Errorf("watch pods: %w", context.Cause(ctx))
	}
	return p, nil
}

func (p *podLog) observe(pod *corev1.Pod, now time.Time) {
	mark := func(at *time.Time, reached bool) {
		if reached && at.IsZero() {
			*at = now
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.timings[pod.Name]
	mark(&t.bound, pod.Spec.NodeName != "")
	mark(&t.served, pod.Annotations[sandbox.PodENI] != "" || pod.Annotations[sandbox.WindowsAddress] != "")
	mark(&t.running, pod.Status.Phase == corev1.PodRunning)
	p.timings[pod.Name] = t
}

func (p *podLog) timing(name string) timing {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.timings[name]
}

// timings are those of a set of pods, which is never empty.
type timings []timing

// percentile returns a percentile of the pods' waits, in seconds. It uses the
// nearest rank, so the result is a wait that some pod really had.
func (ts timings) percentile(p float64) float64 {
	waits := make([]time.Duration, len(ts))
	for i, t := range ts {
		waits[i] = t.wait()
	}
	return percentile(waits, p)
}

func percentile(values []time.Duration, p float64) float64 {
	rank := int(math.Ceil(p * float64(len(values)) / 100))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1].Seconds()
}

func (ts timings) firstBound() time.Time {
	return slices.MinFunc(ts, func(a, b timing) int { return a.bound.Compare(b.bound) }).bound
}

func (ts timings) lastServed() time.Time {
	return slices.MaxFunc(ts, func(a, b timing) int { return a.served.Compare(b.served) }).served
}
