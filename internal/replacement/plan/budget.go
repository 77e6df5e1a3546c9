package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// budgetIndex finds the PodDisruptionBudgets that cover a pod, without trying
// every budget in its namespace.
type budgetIndex struct {
	// byLabel lists each budget under one of its selector's matchLabels, or under
	// the zero label if it has none.
	byLabel map[label][]*budget
	counted bool
}

// scalableKinds are the pod controllers that are known to have a scale
// subresource, which most forms of a budget need.
var scalableKinds = []string{"ReplicaSet", "StatefulSet", "ReplicationController", "Surge"}

type label struct{ key, value string }

// budget is a PodDisruptionBudget with its compiled selector, and counts of the
// pods that it covers.
type budget struct {
	object   *policyv1.PodDisruptionBudget
	selector labels.Selector
	// These are set by budgetIndex.count. managed counts the live pods that have
	// a controller, and unmanaged, by node, those that have none.
	managed, finished int
	unmanaged         map[string]int
	// failing holds the covered pods that will not become Ready by waiting.
	// unscalable is a covered pod whose controller may have no scale subresource.
	failing    []*corev1.Pod
	unscalable *corev1.Pod
}

func (p *Planner) budgetsIn(namespace string) *budgetIndex {
	if index := p.budgets[namespace]; index != nil {
		return index
	}
	index := &budgetIndex{byLabel: map[label][]*budget{}}
	p.budgets[namespace] = index
	for _, object := range p.state.Budgets.In(namespace) {
		selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector)
		if err != nil || object.Spec.Selector == nil {
			continue
		}
		// Choose the label with the fewest budgets so far, which keeps each list
		// short.
		var rarest label
		required := object.Spec.Selector.MatchLabels
		for i, key := range slices.Sorted(maps.Keys(required)) {
			if l := (label{key, required[key]}); i == 0 || len(index.byLabel[l]) < len(index.byLabel[rarest]) {
				rarest = l
			}
		}
		index.byLabel[rarest] = append(index.byLabel[rarest], &budget{object: object, selector: selector, unmanaged: map[string]int{}})
	}
	return index
}

func (index *budgetIndex) covering(pod *corev1.Pod) []*budget {
	if len(index.byLabel) == 0 {
		return nil
	}
	candidates := slices.Clone(index.byLabel[label{}])
	for key, value := range pod.Labels {
		candidates = append(candidates, index.byLabel[label{key, value}]...)
	}
	candidates = slices.DeleteFunc(candidates, func(b *budget) bool { return !b.selector.Matches(labels.Set(pod.Labels)) })
	slices.SortFunc(candidates, func(a, b *budget) int { return cmp.Compare(a.object.Name, b.object.Name) })
	return candidates
}

// count fills in each budget's counts from all the pods of the namespace. Live
// stand-ins are left out, since they are temporary.
func (index *budgetIndex) count(all []*corev1.Pod, failing func(*corev1.Pod) bool) {
	index.counted = true
	for _, pod := range all {
		for _, b := range index.covering(pod) {
			switch {
			case pods.Finished(pod):
				b.finished++
			case !pods.Live(pod), state.SurgeOfStandIn(pod) != nil:
			case pods.Controller(pod) == "":
				b.unmanaged[pod.Spec.NodeName]++
			default:
				b.managed++
			}
			if pods.Live(pod) && state.SurgeOfStandIn(pod) == nil && failing(pod) {
				b.failing = append(b.failing, pod)
			}
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && !slices.Contains(scalableKinds, owner.Kind) {
				b.unscalable = pod
			}
		}
	}
}

// Budgets returns the PodDisruptionBudgets that cover a pod.
func (p *Planner) Budgets(pod *corev1.Pod) (covering []*policyv1.PodDisruptionBudget) {
	for _, b := range p.budgetsIn(pod.Namespace).covering(pod) {
		covering = append(covering, b.object)
	}
	return covering
}
