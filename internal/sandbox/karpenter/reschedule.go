package karpenter

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// reschedule finds a place for each pod of a claim's node, on another node or on one new claim of the same pool.
// The replacement is nil if none is needed.
func (p *Player) reschedule(c *claim, now cluster, byNode map[string][]*corev1.Pod) (replacement *unstructured.Unstructured, possible bool) {
	byNode = maps.Clone(byNode)
	others := maps.Clone(now.nodes)
	for _, other := range now.claims {
		if other == c || p.leaving(other) || !other.is(initialized) {
			delete(others, p.instances[other.UID])
		}
	}
	ids := slices.Sorted(maps.Keys(others))
	var perNode, unplaced []*corev1.Pod
	for _, pod := range byNode[now.nodeOf(c).Name] {
		if owner := metav1.GetControllerOf(pod); owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
			perNode = append(perNode, pod)
		} else if at := slices.IndexFunc(ids, func(id string) bool { return p.fitsOn(pod, others[id], byNode[others[id].Name]) }); at >= 0 {
			name := others[ids[at]].Name
			byNode[name] = append(slices.Clip(byNode[name]), pod)
		} else {
			unplaced = append(unplaced, pod)
		}
	}
	if len(unplaced) == 0 {
		return nil, true
	}
	return p.claimFor(now.pools[c.Labels[PoolLabel]], unplaced, requestsOf(slices.Concat(perNode, unplaced)))
}

// claimFor returns a claim of a pool for pods, if the pool can give them the labels that they select and has a type that is large enough.
func (p *Player) claimFor(from *pool, pods []*corev1.Pod, requests corev1.ResourceList) (_ *unstructured.Unstructured, possible bool) {
	template := from.Spec.Template
	wanted, selected := template.Spec.Requirements, map[string]string{}
	for _, pod := range pods {
		if !p.tolerates(pod, template.Spec.Taints) {
			return nil, false
		}
		wanted, selected = wanted.with(pod.Spec.NodeSelector), merged(selected, pod.Spec.NodeSelector)
	}
	// A pod can select only labels that the pool defines or that come from the
	// instance.
	for key := range selected {
		_, fixed := template.Metadata.Labels[key]
		if !fixed && !wellKnown(key) && !slices.ContainsFunc(template.Spec.Requirements, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key }) {
			return nil, false
		}
	}
	offerings := p.offerings(wanted, requests)
	c := newClaim(from.whole, from.Name+"-"+rand.String(5), selected)
	if len(offerings) == 0 || !wanted.metBy(merged(p.labelsOf(offerings[0].instanceType, offerings[0].subnet.Zone), c.GetLabels())) {
		return nil, false
	}
	amounts := map[string]string{}
	for name, quantity := range requests {
		amounts[string(name)] = quantity.String()
	}
	return c, unstructured.SetNestedStringMap(c.Object, amounts, "spec", "resources", "requests") == nil
}

func (p *Player) fitsOn(pod *corev1.Pod, node *corev1.Node, present []*corev1.Pod) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // An affinity that cannot be read matches nothing.
	return matches && p.tolerates(pod, node.Spec.Taints) && !avoids(pod, present) && fits(requestsOf(append(slices.Clip(present), pod)), node.Status.Allocatable)
}

func (p *Player) tolerates(pod *corev1.Pod, taints []corev1.Taint) bool {
	return !slices.ContainsFunc(taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(p.options.Log, &taint, false) })
	})
}

// avoids reports whether a pod's anti-affinity keeps it off a node that has these pods.
func avoids(pod *corev1.Pod, present []*corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && slices.ContainsFunc(present, func(other *corev1.Pod) bool {
			return other.Namespace == pod.Namespace && selector.Matches(labels.Set(other.Labels))
		})
	})
}

func requestsOf(pods []*corev1.Pod) corev1.ResourceList {
	total := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(len(pods)), resource.DecimalSI)}
	for _, pod := range pods {
		for name, quantity := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
			sum := total[name]
			sum.Add(quantity)
			total[name] = sum
		}
	}
	return total
}
