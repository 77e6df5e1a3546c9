package workloads

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/kube/pods"
)

// rescheduleWait is how long the scheduler gets to place a Pending pod on a node that another pod has just left.
const rescheduleWait = 5 * time.Second

// freedNodes finds the Pending pods that the scheduler has overlooked.
//
// In a rollout without surge, anti-affinity keeps a new pod off a node until the old one has gone. The scheduler does not
// always try the pod again then, and after a revert it seldom does. Its next try is minutes later, and by then Berth would
// have taken the node to be unschedulable. So a pod that has stayed Pending since before the node was free is created anew, once.
type freedNodes struct {
	occupied sets.Set[string]
	// since holds when each node lost its last pod of the Workload, until it has another.
	since map[string]time.Time
}

func occupiedNodes(all []*corev1.Pod) sets.Set[string] {
	occupied := sets.New[string]()
	for _, pod := range all {
		if pod.Spec.NodeName != "" && !pods.Finished(pod) {
			occupied.Insert(pod.Spec.NodeName)
		}
	}
	return occupied
}

// addTo adds the overlooked pods to a plan.
func (f *freedNodes) addTo(p *plan) {
	s := p.survey
	if s == nil {
		return
	}
	o, since := s.o, map[string]time.Time{}
	var latest time.Time
	for _, n := range s.in(nodeVacant) {
		freed, known := f.since[n.name]
		if f.occupied.Has(n.name) {
			freed, known = o.now, true
		}
		if !known || o.occupied.Has(n.name) {
			continue
		}
		since[n.name] = freed
		if left := freed.Add(rescheduleWait).Sub(o.now); left > 0 {
			p.recheck = sooner(p.recheck, left)
		} else if freed.After(latest) {
			latest = freed
		}
	}
	f.occupied, f.since = o.occupied, since
	for _, pod := range s.unbound {
		if s.revision.owns(pod) && isUnschedulable(pod) && pod.CreationTimestamp.Time.Before(latest) {
			p.recreate = append(p.recreate, pod)
		}
	}
}
