package workloads

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

const (
	// schedulerPatience is how long the scheduler gets to place a pod. It is well above its longest back-off.
	schedulerPatience = 30 * time.Second
	// unschedulableTTL is how long a node is skipped after the scheduler would not place
	// the pod there. It is long because each new check creates another Pending pod.
	unschedulableTTL = 30 * time.Minute
)

// unschedulableNodes covers the rules that Berth does not judge for Workloads, such as a volume's zone or affinity to other
// pods. If a pod stays Pending while a node has none, the scheduler must have ruled that node out, and it is skipped.
type unschedulableNodes struct {
	// suspectSince holds when each node was first seen without a pod while one was unschedulable.
	suspectSince map[string]time.Time
	skipped      map[string]skippedNode
}

type skippedNode struct {
	// template is the hash of the template that was refused, and message is the scheduler's.
	template, message string
	until             time.Time
}

// addTo gives the skipped nodes an obstacle, unless they have a more telling one.
func (u *unschedulableNodes) addTo(rooms map[string]room) {
	for name, skipped := range u.skipped {
		if r, judged := rooms[name]; judged && r.obstacle.none() {
			rooms[name] = room{obstacle: obstacle{v1alpha1.SkippedUnschedulable, skipped.message}}
		}
	}
}

// learn updates the skipped nodes after a pass. It returns how soon another pass is needed, or 0.
func (u *unschedulableNodes) learn(p *plan, now time.Time) (recheck time.Duration) {
	before := u.suspectSince
	u.suspectSince = map[string]time.Time{}
	s := p.survey
	// Nothing is learnt during a rollout. A template that cannot be placed must not cost the nodes their old pods.
	if s == nil || s.rolling() {
		return 0
	}
	template := s.revision.template
	for _, n := range s.nodes {
		if n.hasPod() {
			delete(u.skipped, n.name)
		}
	}
	count := len(u.skipped)
	maps.DeleteFunc(u.skipped, func(_ string, n skippedNode) bool { return now.After(n.until) || n.template != hashOf(template) })
	if len(u.skipped) < count {
		recheck = firstRetry
	}

	pending := find(s.unbound, isUnschedulable)
	if pending == nil {
		return recheck
	}
	// A terminating pod can keep its successor off the node for as long as its grace period.
	patience := schedulerPatience + time.Duration(ptr.Deref(template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))*time.Second
	for _, n := range s.in(nodeVacant) {
		since, suspect := before[n.name]
		if !suspect {
			since = now
		}
		if left := since.Add(patience).Sub(now); left > 0 {
			u.suspectSince[n.name], recheck = since, sooner(recheck, left)
			continue
		}
		if u.skipped == nil {
			u.skipped = map[string]skippedNode{}
		}
		u.skipped[n.name] = skippedNode{hashOf(template), podCondition(pending, corev1.PodScheduled).Message, now.Add(unschedulableTTL)}
		recheck = firstRetry
	}
	return recheck
}
