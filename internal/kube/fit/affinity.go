package fit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// affinity is a pod's required pod affinity. The scheduler counts only pods that match all of its terms.
type affinity struct {
	selector *podSelector
	// counters has one entry for each term.
	counters []*domainCounter
}

func affinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		return withMergedLabelKeys(pod, a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return nil
}

func antiAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return withMergedLabelKeys(pod, a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return nil
}

// withMergedLabelKeys returns the terms as the API server would store them,
// with matchLabelKeys and mismatchLabelKeys merged into the label selector. The
// API server does this once, when it creates the pod, and the pod's labels may
// have changed since. So the terms of a pod that already exists are returned
// unchanged.
func withMergedLabelKeys(pod *corev1.Pod, terms []corev1.PodAffinityTerm) []corev1.PodAffinityTerm {
	if !pod.CreationTimestamp.IsZero() {
		return terms
	}
	terms = slices.Clone(terms)
	for i := range terms {
		t := &terms[i]
		t.LabelSelector = withLabelKeys(t.LabelSelector, pod, t.MatchLabelKeys, metav1.LabelSelectorOpIn)
		t.LabelSelector = withLabelKeys(t.LabelSelector, pod, t.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	return terms
}

// withLabelKeys returns the selector with one more requirement for each key
// that the pod has as a label, comparing the key with the pod's value.
func withLabelKeys(selector *metav1.LabelSelector, pod *corev1.Pod, keys []string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
	if selector == nil || len(keys) == 0 {
		return selector
	}
	merged := &metav1.LabelSelector{MatchLabels: selector.MatchLabels, MatchExpressions: slices.Clone(selector.MatchExpressions)}
	for _, key := range keys {
		value, has := pod.Labels[key]
		if has && !slices.ContainsFunc(merged.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Key == key && r.Operator == operator && slices.Equal(r.Values, []string{value})
		}) {
			merged.MatchExpressions = append(merged.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
	return merged
}

// exclusionsOf returns a counter for each of a bound pod's anti-affinity terms.
// The counters record the domains from which the pod keeps others away.
func (c *Cluster) exclusionsOf(pod *corev1.Pod) []*domainCounter {
	var exclusions []*domainCounter
	for _, t := range antiAffinityTerms(pod) {
		// The scheduler ignores a malformed term of a pod that is already bound.
		if selector, err := c.selectorOf(pod.Namespace, t); err == nil {
			exclusions = append(exclusions, exclusionOf(selector, c.topologyOf(t.TopologyKey, eligibility{})))
		}
	}
	return exclusions
}

// prepareAffinity finds the counters for the candidate's required pod affinity
// and anti-affinity, so that checking a node needs only map lookups.
func (c *Cluster) prepareAffinity(p *candidate) {
	for _, t := range antiAffinityTerms(p.pod) {
		selector, err := c.selectorOf(p.pod.Namespace, t)
		if err != nil {
			p.object(malformed("pod anti-affinity", err))
			continue
		}
		p.antiAffinity = append(p.antiAffinity, counterOf(selector, c.topologyOf(t.TopologyKey, eligibility{}), false))
	}
	terms := affinityTerms(p.pod)
	if len(terms) == 0 {
		return
	}
	selector, err := c.selectorOf(p.pod.Namespace, terms...)
	switch {
	case err != nil:
		p.object(malformed("pod affinity", err))
	case selector.missingNamespace != "":
		p.object(dependsOnNamespace(selector))
	default:
		p.affinity.selector = selector
		for _, t := range terms {
			p.affinity.counters = append(p.affinity.counters, counterOf(selector, c.topologyOf(t.TopologyKey, eligibility{}), false))
		}
	}
}

func malformed(rule string, err error) *objection {
	return unknown(because(fmt.Sprintf("has a %s whose selector is not valid: %v", rule, err)))
}

func dependsOnNamespace(selector *podSelector) *objection {
	return unknown(because("depends on the labels of namespace " + selector.missingNamespace + ", which was not found"))
}

func (p *candidate) checkAffinity(n *node) *objection {
	// The first pod of a group with an affinity for each other may go to any
	// domain. Otherwise none of them could ever be scheduled.
	first := len(p.affinity.counters) > 0 && p.affinity.selector.selects(p.labels) &&
		!slices.ContainsFunc(p.affinity.counters, func(t *domainCounter) bool { return len(t.pods) > 0 })
	for _, t := range p.affinity.counters {
		if _, has := t.topology.domainOf[n]; !has {
			return refused(because("has a pod affinity over " + t.topology.key + ", and the node lacks that label"))
		}
		if !first && !t.near(n) {
			return refused(func() string {
				return fmt.Sprintf("has an affinity for pods with %s, and %s has none", t.selector, t.topology.place(n))
			})
		}
	}
	return nil
}

// checkAntiAffinity checks both directions: the candidate's anti-affinity for
// bound pods, and their anti-affinity for the candidate.
func (p *candidate) checkAntiAffinity(n *node) *objection {
	var own, others []*domainCounter
	for _, t := range p.antiAffinity {
		if t.near(n) {
			own = append(own, t)
		}
	}
	for _, selector := range p.labels.selectedBy {
		for _, t := range selector.exclusions {
			if t.near(n) {
				others = append(others, t)
			}
		}
	}
	return moreSevere(
		conflict(own, n, "has an anti-affinity for pods with %s, and %s has one"),
		conflict(others, n, "is barred from %[2]s by another pod's anti-affinity for pods with %[1]s"))
}

// conflict returns the objection for anti-affinities that the node would break. The format takes a selector and a place.
func conflict(broken []*domainCounter, n *node, format string) *objection {
	if len(broken) == 0 {
		return nil
	}
	if !slices.ContainsFunc(broken, func(t *domainCounter) bool { return t.selector.missingNamespace == "" }) {
		return dependsOnNamespace(broken[0].selector)
	}
	return refused(func() string {
		// The order of the counters depends on which pod was seen first. Pick the
		// reason by sort order instead, so that it is stable in a status.
		var reasons []string
		for _, t := range broken {
			if t.selector.missingNamespace == "" {
				reasons = append(reasons, fmt.Sprintf(format, t.selector, t.topology.place(n)))
			}
		}
		return slices.Min(reasons)
	})
}
