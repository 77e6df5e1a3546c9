package podnetwork

import (
	"context"
	"iter"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// podQueue holds the latest version of each pod until its one reader takes it. It holds whole pods rather than names,
// because most of them are not in the pod store and could not be looked up.
type podQueue struct {
	signal chan struct{}

	mu   sync.Mutex
	pods map[types.UID]*corev1.Pod
}

func newPodQueue() *podQueue {
	return &podQueue{signal: make(chan struct{}, 1), pods: map[types.UID]*corev1.Pod{}}
}

func (q *podQueue) put(pod *corev1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pods[pod.UID] = pod
	select {
	case q.signal <- struct{}{}:
	default:
	}
}

// all yields the pods as they come, until ctx ends.
func (q *podQueue) all(ctx context.Context) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-q.signal:
			}
			q.mu.Lock()
			taken := q.pods
			q.pods = map[types.UID]*corev1.Pod{}
			q.mu.Unlock()
			for _, pod := range taken {
				if !yield(pod) {
					return
				}
			}
		}
	}
}
