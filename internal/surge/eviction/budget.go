package eviction

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// refuses reports whether a pod's budget, if it has one, allows no eviction now.
func refuses(budgets []*policyv1.PodDisruptionBudget) bool {
	return len(budgets) > 0 && budgets[0].Status.DisruptionsAllowed < 1
}

// borrowedRoom catches an eviction that a PodDisruptionBudget would allow only
// because it counts a stand-in, and would refuse without Berth. That is wrong
// if the stand-in is another pod's, or if it is this pod's but other pods of
// the budget are down. It returns the explanation, or "" if the eviction is not
// such a case.
func borrowedRoom(cluster *state.State, pod *corev1.Pod) string {
	if state.SurgeOfStandIn(pod) != nil {
		return "" // The room is that which it gives itself.
	}
	var (
		standIns []*corev1.Pod
		hasOwn   bool
	)
	for _, surge := range cluster.Surges.In(pod.Namespace) {
		for _, standIn := range cluster.Pods.ControlledBy(surge.UID) {
			if original := standin.Original(cluster, standIn); original != nil && pods.Live(standIn) && pods.Ready(standIn) {
				standIns, hasOwn = append(standIns, standIn), hasOwn || original.UID == pod.UID
			}
		}
	}
	if len(standIns) == 0 {
		return ""
	}
	for _, budget := range cluster.BudgetsOf(pod) {
		covers, err := coverOf(budget)
		if err != nil || !slices.ContainsFunc(standIns, covers) {
			continue
		}
		switch h := standin.HealthOf(cluster, budget); {
		case !h.Refuses():
		case !hasOwn:
			return fmt.Sprintf("PodDisruptionBudget %s has room only because of another pod's stand-in", budget.Name)
		case h.Short():
			return fmt.Sprintf("PodDisruptionBudget %s has room only because of the pod's stand-in, while others of its pods are not Ready", budget.Name)
		}
	}
	return ""
}

func coverOf(budget *policyv1.PodDisruptionBudget) (func(*corev1.Pod) bool, error) {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) }, err
}
