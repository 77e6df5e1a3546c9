package standin

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// Leaving returns the nodes' values of v1alpha1.LeavingLabel, sorted. The label
// marks a node whose pods are being moved away, and its value is the node's
// UID.
func Leaving(nodes []*corev1.Node) []string {
	var values []string
	for _, node := range nodes {
		if value, set := node.Labels[v1alpha1.LeavingLabel]; set {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

// Steer adds a required node affinity that keeps a pod off the nodes with one
// of these values for v1alpha1.LeavingLabel. It changes the spec in place.
//
// The affinity also makes the scheduler leave those nodes and their pods out of
// a topology spread, unless its nodeAffinityPolicy is Ignore. So the spread is
// judged as it will be once those nodes have gone.
func Steer(spec *corev1.PodSpec, leaving []string) {
	if len(leaving) == 0 {
		return
	}
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	affinity := spec.Affinity.NodeAffinity
	required := cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{})
	affinity.RequiredDuringSchedulingIgnoredDuringExecution = required
	away := corev1.NodeSelectorRequirement{Key: v1alpha1.LeavingLabel, Operator: corev1.NodeSelectorOpNotIn, Values: leaving}
	if len(required.NodeSelectorTerms) == 0 {
		required.NodeSelectorTerms = []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{away}}}
		return
	}
	// The terms are ORed, so each needs the rule. An empty term matches no node,
	// and adding the rule would make it match some.
	for i := range required.NodeSelectorTerms {
		if term := &required.NodeSelectorTerms[i]; len(term.MatchExpressions)+len(term.MatchFields) > 0 {
			term.MatchExpressions = append(term.MatchExpressions, away)
		}
	}
}

// Steered reports whether Steer has kept a pod off all the nodes with these values.
func Steered(spec *corev1.PodSpec, leaving []string) bool {
	var avoided []string
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		terms := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		// Steer adds the same rule to every non-empty term, so checking one is
		// enough. If all terms are empty, the pod matches no node anyway.
		i := slices.IndexFunc(terms, func(t corev1.NodeSelectorTerm) bool { return len(t.MatchExpressions)+len(t.MatchFields) > 0 })
		if i < 0 {
			return true
		}
		for _, rule := range terms[i].MatchExpressions {
			if rule.Key == v1alpha1.LeavingLabel && rule.Operator == corev1.NodeSelectorOpNotIn {
				avoided = append(avoided, rule.Values...)
			}
		}
	}
	return sets.New(avoided...).HasAll(leaving...)
}
