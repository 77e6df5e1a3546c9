package drain

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// evictionLog records which of the node's pods have been evicted since the
// drain was created, to tell the drain's own evictions from those of others.
type evictionLog struct {
	since time.Time
	mu    sync.Mutex
	// seen holds the name of each pod that was evicted, and own the pods that the drain may have evicted.
	seen map[types.UID]string
	own  map[types.UID]bool
}

func (l *evictionLog) claim(uids ...types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, uid := range uids {
		l.own[uid] = true
	}
}

// Observe must be called for each change to a pod on the drain's node, and
// notes whether the pod was evicted. Step cannot do that, because a pod can be
// evicted and gone between two steps.
func (d *Drain) Observe(pod *corev1.Pod) {
	l := &d.evictions
	if pod.DeletionTimestamp == nil || pods.BelongsToNode(pod) || state.SurgeOfStandIn(pod) != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == "EvictionByEvictionAPI" && !c.LastTransitionTime.Time.Before(l.since)
	}) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen[pod.UID] = pods.Name(pod)
}

// EvictedByOthers returns the pods that Observe has seen evicted, and not by this drain.
func (d *Drain) EvictedByOthers() (names []string) {
	l := &d.evictions
	l.mu.Lock()
	defer l.mu.Unlock()
	for uid, name := range l.seen {
		if !l.own[uid] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
