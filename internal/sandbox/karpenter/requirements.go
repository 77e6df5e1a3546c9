package karpenter

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// requirements are those of a pool or a claim. All of them must hold.
type requirements []corev1.NodeSelectorRequirement

// wellKnown reports whether a label's value comes from the instance, as its
// zone or type does. Any other key in a requirement is a custom label.
func wellKnown(key string) bool {
	return strings.HasPrefix(key, "karpenter.k8s.aws/") || slices.Contains([]string{
		corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelInstanceTypeStable, corev1.LabelArchStable, corev1.LabelOSStable,
		corev1.LabelWindowsBuild, "karpenter.sh/capacity-type", "topology.k8s.aws/zone-id", PoolLabel,
	}, key)
}

// with adds a requirement for each label.
func (all requirements) with(labels map[string]string) requirements {
	all = slices.Clip(all)
	for key, value := range labels {
		all = append(all, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	return all
}

// allow reports whether the labels satisfy the requirements. It ignores
// requirements on keys that the labels lack.
func (all requirements) allow(labels map[string]string) bool {
	return !slices.ContainsFunc(all, func(r corev1.NodeSelectorRequirement) bool {
		value, set := labels[r.Key]
		return set && !accepts(r, value)
	})
}

// metBy is a stricter form of allow: a missing label fails its requirement,
// unless the operator is NotIn or DoesNotExist.
func (all requirements) metBy(labels map[string]string) bool {
	return all.allow(labels) && !slices.ContainsFunc(all, func(r corev1.NodeSelectorRequirement) bool {
		_, set := labels[r.Key]
		return !set && r.Operator != corev1.NodeSelectorOpNotIn && r.Operator != corev1.NodeSelectorOpDoesNotExist
	})
}

func accepts(r corev1.NodeSelectorRequirement, value string) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		return r.Operator == corev1.NodeSelectorOpExists
	}
	number, errNumber := strconv.Atoi(value)
	bound, errBound := strconv.Atoi(strings.Join(r.Values, ","))
	return errNumber == nil && errBound == nil &&
		map[corev1.NodeSelectorOperator]bool{"Gt": number > bound, "Gte": number >= bound, "Lt": number < bound, "Lte": number <= bound}[r.Operator]
}

// customLabels gives each custom key a value, as Karpenter does when it makes a claim. Karpenter chooses
// at random, and this takes the first listed value that is allowed, or else the least such number.
func (all requirements) customLabels() map[string]string {
	const highest = 1000
	labels := map[string]string{}
	for _, r := range all {
		if _, chosen := labels[r.Key]; chosen || wellKnown(r.Key) {
			continue
		}
		var values []string
		for _, other := range all {
			if other.Key == r.Key {
				values = append(values, other.Values...)
			}
		}
		for n := range highest {
			values = append(values, strconv.Itoa(n))
		}
		if at := slices.IndexFunc(values, func(v string) bool { return all.allow(map[string]string{r.Key: v}) }); at >= 0 {
			labels[r.Key] = values[at]
		}
	}
	return labels
}
