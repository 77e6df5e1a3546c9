package plan

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/kube/pods"
)

// Precedes reports whether the StatefulSet pod with this name must be Ready
// before the StatefulSet would recreate pod. That is so if pod is Ready, has a
// higher ordinal, and the StatefulSet creates its pods in order.
func (p *Planner) Precedes(name string, pod *corev1.Pod) bool {
	owner := pods.OwnedBy(pod, "StatefulSet")
	if owner == nil || !pods.Ready(pod) {
		return false
	}
	set := p.state.StatefulSets.Get(pod.Namespace, owner.Name)
	// The names differ only in their ordinals, so comparing length and then text
	// compares the numbers.
	return set != nil && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement &&
		cmp.Or(cmp.Compare(len(name), len(pod.Name)), cmp.Compare(name, pod.Name)) < 0
}

// FailingPredecessor says why a StatefulSet would not create a pod again after its eviction, or returns "".
func (p *Planner) FailingPredecessor(pod *corev1.Pod, consent Consent) (why string) {
	if pods.OwnedBy(pod, "StatefulSet") == nil {
		return ""
	}
	for _, other := range p.state.Pods.ControlledBy(pods.Controller(pod)) {
		if !pods.Live(other) || !p.failing(other) || !p.Precedes(other.Name, pod) {
			continue
		}
		stuck := "its StatefulSet creates pods in order, and would not create this one again while pod " + other.Name + " keeps failing"
		if other.Spec.NodeName != pod.Spec.NodeName {
			return stuck
		}
		if !consent.WaitForBudgets {
			why = stuck + "; if that pod would do well on another node, set waitForBudgets (--wait-for-budgets) to move it first and wait for it"
		}
	}
	return why
}
