package state

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// ReplicaSetOf returns the ReplicaSet that controls a pod or a Surge, or nil.
func (s *State) ReplicaSetOf(object metav1.Object) *appsv1.ReplicaSet {
	if owner := pods.OwnedBy(object, "ReplicaSet"); owner != nil {
		if set := s.ReplicaSets.Get(object.GetNamespace(), owner.Name); set != nil && set.UID == owner.UID {
			return set
		}
	}
	return nil
}

// DeploymentOf returns the Deployment that controls a ReplicaSet, or nil. The ReplicaSet may be nil.
func (s *State) DeploymentOf(set *appsv1.ReplicaSet) *appsv1.Deployment {
	if set == nil {
		return nil
	}
	if owner := pods.OwnedBy(set, "Deployment"); owner != nil {
		if deployment := s.Deployments.Get(set.Namespace, owner.Name); deployment != nil && deployment.UID == owner.UID {
			return deployment
		}
	}
	return nil
}

// WorkloadOf returns the name of the Workload that a pod belongs to, or "". It
// follows owner references instead of reading the pod's labels, because a label
// can be copied to any pod.
func (s *State) WorkloadOf(pod *corev1.Pod) string {
	if deployment := s.DeploymentOf(s.ReplicaSetOf(pod)); deployment != nil {
		if owner := berthController(deployment, "Workload"); owner != nil {
			return owner.Name
		}
	}
	return ""
}

// SurgeOfStandIn returns a reference to the Surge that controls a pod, or nil
// if the pod is not a stand-in.
func SurgeOfStandIn(pod *corev1.Pod) *metav1.OwnerReference { return berthController(pod, "Surge") }

func berthController(object metav1.Object, kind string) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == kind && owner.APIVersion == v1alpha1.GroupVersion.String() {
		return owner
	}
	return nil
}

// BudgetsOf returns the PodDisruptionBudgets that cover a pod, by name.
func (s *State) BudgetsOf(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	var covering []*policyv1.PodDisruptionBudget
	// This is on the eviction webhook's request path, so it avoids sorting the
	// namespace's budgets and parsing selectors that cannot match.
	all, _ := s.Budgets.indexer.ByIndex(cache.NamespaceIndex, pod.Namespace) // It fails only for an index that does not exist.
	for _, budget := range typed[*policyv1.PodDisruptionBudget](all) {
		if budget.Spec.Selector == nil || !labels.ValidatedSetSelector(budget.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, budget)
		}
	}
	slices.SortFunc(covering, func(a, b *policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
	return covering
}
