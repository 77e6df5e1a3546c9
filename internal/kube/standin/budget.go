package standin

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// Health holds a PodDisruptionBudget's pod counts, leaving out stand-ins whose
// original pod is still Ready. The budget's own status counts those, but the
// disruption that each one allows is meant for its original pod only.
type Health struct {
	// Ready is the number of Ready pods, Wanted the number of replicas that their
	// owners want, and Needed the budget's desiredHealthy.
	Ready, Wanted, Needed int
}

// Refuses reports whether the budget would allow no eviction.
func (h Health) Refuses() bool { return h.Ready <= h.Needed }

// Short reports whether pods are down or missing, or the budget asks for more than there are.
func (h Health) Short() bool { return h.Ready < max(h.Wanted, h.Needed) }

// HealthOf computes a budget's Health from the pods that it selects. The
// budget's status lags behind them, and counts stand-ins like any other pod.
func HealthOf(s *state.State, budget *policyv1.PodDisruptionBudget) Health {
	h, counted := Health{Needed: int(budget.Status.DesiredHealthy)}, map[types.UID]bool{}
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return h
	}
	for _, pod := range s.Pods.In(budget.Namespace) {
		if !pods.Live(pod) || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if pods.Ready(pod) && Original(s, pod) == nil {
			h.Ready++
		}
		set := s.ReplicaSetOf(pod)
		if set == nil {
			if state.SurgeOfStandIn(pod) == nil {
				h.Wanted++
			}
			continue
		}
		owner, replicas := set.UID, set.Spec.Replicas
		if d := s.DeploymentOf(set); d != nil {
			owner, replicas = d.UID, d.Spec.Replicas
		}
		if !counted[owner] {
			counted[owner], h.Wanted = true, h.Wanted+int(ptr.Deref(replicas, 1))
		}
	}
	return h
}

// Original returns the pod that a stand-in was made for, if that is still live and Ready. Otherwise it returns nil.
func Original(s *state.State, standIn *corev1.Pod) *corev1.Pod {
	owner := state.SurgeOfStandIn(standIn)
	if owner == nil {
		return nil
	}
	surge := s.Surges.Get(standIn.Namespace, owner.Name)
	if surge == nil {
		return nil
	}
	if pod := s.Pods.Get(standIn.Namespace, surge.Spec.Pod.Name); pod != nil && pod.UID == surge.Spec.Pod.UID && pods.Live(pod) && pods.Ready(pod) {
		return pod
	}
	return nil
}
