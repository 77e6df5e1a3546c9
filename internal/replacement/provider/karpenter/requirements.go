package karpenter

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	zoneIDLabel = "topology.k8s.aws/zone-id"
	familyLabel = "karpenter.k8s.aws/instance-family"
)

// wellKnownLabel matches the labels that Karpenter gives a claim from the instance that it chose. Any other key in a
// pool's requirements is a custom one, which whoever makes the claim must turn into a label.
var wellKnownLabel = regexp.MustCompile(`^(kubernetes\.io/(arch|os)|topology\.kubernetes\.io/(zone|region)|node\.kubernetes\.io/(instance-type|windows-build)|` +
	`karpenter\.sh/capacity-type|topology\.k8s\.aws/zone-id|karpenter\.k8s\.aws/.*|eks\.amazonaws\.com/(instance|capacity-reservation)-.*)$`)

// aliases maps old or driver-specific label keys to the keys that Karpenter
// reads them as.
var aliases = map[string]string{
	corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone, "topology.ebs.csi.aws.com/zone": corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion, corev1.LabelInstanceType: corev1.LabelInstanceTypeStable,
	"beta.kubernetes.io/arch": corev1.LabelArchStable, "beta.kubernetes.io/os": corev1.LabelOSStable,
}

type requirement = corev1.NodeSelectorRequirement

// requirements must all hold. Beside Kubernetes' operators they can have Karpenter's Gte and Lte.
type requirements []requirement

func in(key string, values ...string) requirement {
	return requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func notIn(key string, values ...string) requirement {
	return requirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values}
}

func (all requirements) withoutAliases() requirements {
	all = slices.Clone(all)
	for i, r := range all {
		all[i].Key = cmp.Or(aliases[r.Key], r.Key)
	}
	return all
}

func (all requirements) where(keep func(requirement) bool) requirements {
	return slices.DeleteFunc(slices.Clone(all), func(r requirement) bool { return !keep(r) })
}

func (all requirements) on(key string) requirements {
	return all.where(func(r requirement) bool { return r.Key == key })
}

// allow reports whether a label may have this value.
func (all requirements) allow(key, value string) bool {
	return !slices.ContainsFunc(all, func(r requirement) bool { return r.Key == key && !accepts(r, value) })
}

// allowAbsent reports whether a node may lack the label.
func (all requirements) allowAbsent(key string) bool {
	return !slices.ContainsFunc(all, func(r requirement) bool {
		return r.Key == key && r.Operator != corev1.NodeSelectorOpNotIn && r.Operator != corev1.NodeSelectorOpDoesNotExist
	})
}

func (all requirements) metBy(labels map[string]string) bool {
	return !slices.ContainsFunc(all, func(r requirement) bool {
		if value, set := labels[r.Key]; set {
			return !accepts(r, value)
		}
		return !all.allowAbsent(r.Key)
	})
}

func accepts(r requirement, value string) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpExists:
		return true
	}
	number, errNumber := strconv.Atoi(value)
	bound, errBound := strconv.Atoi(strings.Join(r.Values, ","))
	if errNumber != nil || errBound != nil {
		return false
	}
	switch r.Operator {
	case corev1.NodeSelectorOpGt:
		return number > bound
	case corev1.NodeSelectorOpLt:
		return number < bound
	case "Gte":
		return number >= bound
	case "Lte":
		return number <= bound
	}
	return false
}

// pick returns a value that a label may have: the first listed one, or else a number, as Karpenter does.
func (all requirements) pick(key string) (value string, found bool) {
	var listed []string
	starts := []int{0}
	for _, r := range all.on(key) {
		listed = append(listed, r.Values...)
		if bound, err := strconv.Atoi(strings.Join(r.Values, ",")); err == nil {
			starts = append(starts, bound)
		}
	}
	// Each listed value can rule out at most one number, so trying one more than
	// that from each start is enough.
	candidates := listed
	for _, start := range starts {
		for step := range len(listed) + 1 {
			candidates = append(candidates, strconv.Itoa(start+step))
		}
	}
	if at := slices.IndexFunc(candidates, func(v string) bool { return all.allow(key, v) }); at >= 0 {
		return candidates[at], true
	}
	return "", false
}

// satisfiable reports whether some node could meet the requirements on a key.
func (all requirements) satisfiable(key string) bool {
	_, found := all.pick(key)
	return found || all.allowAbsent(key)
}

// graviton matches the families and types with Arm processors, which AWS names with a g after the generation.
var graviton = regexp.MustCompile(`^(a1|[a-z]+[0-9]+g)`)

// withImplied adds the requirements that a pool's requirements imply for other
// labels, given the labels of the old node.
func (all requirements) withImplied(old map[string]string) requirements {
	implied := slices.Clone(all)
	// A zone has two names, and a pool may rule it out by either.
	for _, pair := range [][2]string{{corev1.LabelTopologyZone, zoneIDLabel}, {zoneIDLabel, corev1.LabelTopologyZone}} {
		if one, other := old[pair[0]], old[pair[1]]; one != "" && other != "" && !all.allow(pair[0], one) {
			implied = append(implied, notIn(pair[1], other))
		}
	}
	// A list of types or families decides the architecture, whether or not the pool names one.
	for _, r := range all {
		if r.Operator != corev1.NodeSelectorOpIn || r.Key != corev1.LabelInstanceTypeStable && r.Key != familyLabel {
			continue
		}
		var architectures []string
		for _, name := range r.Values {
			if graviton.MatchString(name) {
				architectures = append(architectures, "arm64")
			} else {
				architectures = append(architectures, "amd64")
			}
		}
		implied = append(implied, in(corev1.LabelArchStable, architectures...))
	}
	return implied
}

// needsOfPod returns a pod's node selector and required node affinity as
// alternatives, of which its node must meet one.
func needsOfPod(pod *corev1.Pod) []requirements {
	var selected requirements
	for key, value := range pod.Spec.NodeSelector {
		selected = append(selected, in(key, value))
	}
	var affinity *corev1.NodeSelector
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		affinity = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return alternatives(selected, affinity)
}

// needsOfVolume is needsOfPod for a volume, which older drivers tie to zones by labels.
func needsOfVolume(volume *corev1.PersistentVolume) []requirements {
	var zones requirements
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
		if names := volume.Labels[key]; names != "" {
			zones = append(zones, in(key, strings.Split(names, "__")...))
		}
	}
	return alternatives(zones, cmp.Or(volume.Spec.NodeAffinity, &corev1.VolumeNodeAffinity{}).Required)
}

func alternatives(always requirements, selector *corev1.NodeSelector) (terms []requirements) {
	slices.SortFunc(always, func(a, b requirement) int { return cmp.Compare(a.Key, b.Key) })
	if selector == nil {
		return []requirements{always.withoutAliases()}
	}
	for _, term := range selector.NodeSelectorTerms {
		// A term with no expression matches no node, or only one that it names.
		if len(term.MatchExpressions) > 0 {
			terms = append(terms, slices.Concat(always, term.MatchExpressions).withoutAliases())
		}
	}
	return terms
}
