package standin

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// QuotaObstacle names a ResourceQuota that has no room now for a second pod like this one, or returns "".
func QuotaObstacle(s *state.State, pod *corev1.Pod) string {
	return fullQuota(s, pod, func(quota *corev1.ResourceQuota) corev1.ResourceList { return quota.Status.Used })
}

// QuotaMayFree reports whether a ResourceQuota with no room for a second pod
// like this one is likely to have room soon. That is so if the room is only
// taken by stand-ins, terminating pods, and deleted pods that the quota's
// status still counts.
func QuotaMayFree(s *state.State, pod *corev1.Pod) bool {
	passing := false
	full := fullQuota(s, pod, func(quota *corev1.ResourceQuota) corev1.ResourceList {
		used := corev1.ResourceList{}
		for _, other := range s.Pods.In(pod.Namespace) {
			switch {
			case pods.Finished(other) || !inScope(other, quota.Spec):
			case other.DeletionTimestamp != nil || state.SurgeOfStandIn(other) != nil:
				passing = true
			default:
				for name, quantity := range quotaCharge(other) {
					sum := used[name].DeepCopy()
					sum.Add(quantity)
					used[name] = sum
				}
			}
		}
		// Unlike the other quota resources, count/pods includes finished pods.
		count := used[countOfPods].DeepCopy()
		for _, other := range s.Pods.In(pod.Namespace) {
			if pods.Finished(other) && other.DeletionTimestamp == nil && inScope(other, quota.Spec) {
				count.Add(*resource.NewQuantity(1, resource.DecimalSI))
			}
		}
		used[countOfPods] = count
		return used
	})
	return full == "" && (passing || QuotaObstacle(s, pod) != "")
}

const countOfPods = "count/pods"

// fullQuota describes the first quota in the pod's scope that one more such pod
// would exceed, or returns "". usage gives each quota's current usage.
func fullQuota(s *state.State, pod *corev1.Pod, usage func(*corev1.ResourceQuota) corev1.ResourceList) string {
	for _, quota := range s.Quotas.In(pod.Namespace) {
		if !inScope(pod, quota.Spec) {
			continue
		}
		charge, used := quotaCharge(pod), usage(quota)
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			need := charge[name].DeepCopy()
			if need.IsZero() {
				continue
			}
			if need.Add(used[name]); need.Cmp(quota.Spec.Hard[name]) > 0 {
				return fmt.Sprintf("ResourceQuota %s has no room in %s for one more pod", quota.Name, name)
			}
		}
	}
	return ""
}

// quotaCharge returns what a pod costs, under each name that a quota can use.
func quotaCharge(pod *corev1.Pod) corev1.ResourceList {
	charge := pods.Requests(pod)
	for name, quantity := range maps.Clone(charge) {
		charge[corev1.DefaultResourceRequestsPrefix+name] = quantity
	}
	for name, quantity := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		charge["limits."+name] = quantity
	}
	charge[countOfPods] = charge[corev1.ResourcePods]
	return charge
}

// inScope reports whether a quota applies to the pod. A scope that this code
// does not know is assumed to apply.
func inScope(pod *corev1.Pod, spec corev1.ResourceQuotaSpec) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	if spec.ScopeSelector != nil {
		scopes = slices.Clone(spec.ScopeSelector.MatchExpressions)
	}
	for _, name := range spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	bestEffort, timed, class := pod.Status.QOSClass == corev1.PodQOSBestEffort, pod.Spec.ActiveDeadlineSeconds != nil, pod.Spec.PriorityClassName
	return !slices.ContainsFunc(scopes, func(s corev1.ScopedResourceSelectorRequirement) bool {
		applies, known := map[corev1.ResourceQuotaScope]bool{
			corev1.ResourceQuotaScopeBestEffort: bestEffort, corev1.ResourceQuotaScopeNotBestEffort: !bestEffort,
			corev1.ResourceQuotaScopeTerminating: timed, corev1.ResourceQuotaScopeNotTerminating: !timed,
			corev1.ResourceQuotaScopeCrossNamespacePodAffinity: crossesNamespaces(pod.Spec.Affinity),
			// This scope applies only to PersistentVolumeClaims.
			corev1.ResourceQuotaScopeVolumeAttributesClass: false,
			corev1.ResourceQuotaScopePriorityClass: map[corev1.ScopeSelectorOperator]bool{
				corev1.ScopeSelectorOpExists: class != "", corev1.ScopeSelectorOpDoesNotExist: class == "",
				corev1.ScopeSelectorOpIn: slices.Contains(s.Values, class), corev1.ScopeSelectorOpNotIn: !slices.Contains(s.Values, class),
			}[s.Operator],
		}[s.ScopeName]
		return known && !applies
	})
}

// crossesNamespaces reports whether any pod affinity or anti-affinity term
// names namespaces or has a namespace selector.
func crossesNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	// The two types have the same fields.
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules == nil {
			continue
		}
		terms := slices.Clone(rules.RequiredDuringSchedulingIgnoredDuringExecution)
		for _, preferred := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, preferred.PodAffinityTerm)
		}
		if slices.ContainsFunc(terms, func(t corev1.PodAffinityTerm) bool { return len(t.Namespaces) > 0 || t.NamespaceSelector != nil }) {
			return true
		}
	}
	return false
}
