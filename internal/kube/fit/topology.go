package fit

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// topology divides nodes into domains by a label. One that serves a spread leaves out the nodes that are not eligible.
type topology struct {
	key string
	eligibility
	domainOf map[*node]string
	// domains counts the nodes in each domain.
	domains map[string]int
}

// eligibility says which nodes a spread counts. The zero value counts all.
type eligibility struct {
	// otherKeys are the topology keys of the pod's other spreads, which a node must have too.
	otherKeys    []string
	nodeAffinity *nodeAffinity
	honorTaints  bool
	tolerations  []corev1.Toleration
}

type topologyID struct {
	key          string
	nodeAffinity *nodeAffinity
	honorTaints  bool
	// rest encodes the other keys and the tolerations.
	rest string
}

func (c *Cluster) topologyOf(key string, e eligibility) *topology {
	var rest []byte
	for _, other := range e.otherKeys {
		rest = appendString(rest, other)
	}
	for i := range e.tolerations {
		rest = appendMessage(rest, &e.tolerations[i])
	}
	id := topologyID{key, e.nodeAffinity, e.honorTaints, string(rest)}
	t := c.topologies[id]
	if t == nil {
		e.tolerations = slices.Clone(e.tolerations)
		t = &topology{key: key, eligibility: e, domainOf: map[*node]string{}, domains: map[string]int{}}
		for _, n := range c.sorted {
			t.update(n)
		}
		c.topologies[id] = t
	}
	return t
}

func (t *topology) update(n *node) {
	if domain, had := t.domainOf[n]; had {
		delete(t.domainOf, n)
		adjust(t.domains, domain, -1)
	}
	if n.object == nil {
		return
	}
	if domain, has := n.object.Labels[t.key]; has && t.includes(n.object) {
		t.domainOf[n] = domain
		adjust(t.domains, domain, +1)
	}
}

func (e *eligibility) includes(node *corev1.Node) bool {
	for _, key := range e.otherKeys {
		if _, has := node.Labels[key]; !has {
			return false
		}
	}
	return (e.nodeAffinity == nil || e.nodeAffinity.matches(node)) && (!e.honorTaints || untolerated(e.tolerations, node) == nil)
}

// domainCounter counts pods by domain.
type domainCounter struct {
	selector *podSelector
	topology *topology
	// forSpread leaves out terminating pods, which affinity does count, and keeps domainsWith.
	forSpread bool
	// pods has an entry for each domain that has any.
	pods map[string]int
	// domainsWith counts the entries of pods by their value, so that the least is found without visiting each domain.
	domainsWith map[int]int
}

// counterOf returns the count of the pods that a selector selects.
func counterOf(selector *podSelector, over *topology, forSpread bool) *domainCounter {
	for _, t := range selector.counters {
		if t.topology == over && t.forSpread == forSpread {
			return t
		}
	}
	t := &domainCounter{selector: selector, topology: over, forSpread: forSpread, pods: map[string]int{}, domainsWith: map[int]int{}}
	for _, set := range selector.sets {
		for pod := range set.pods {
			t.count(pod, +1)
		}
	}
	selector.counters = append(selector.counters, t)
	return t
}

// exclusionOf returns the count of the pods whose anti-affinity has this selector.
func exclusionOf(selector *podSelector, over *topology) *domainCounter {
	for _, t := range selector.exclusions {
		if t.topology == over {
			return t
		}
	}
	t := &domainCounter{selector: selector, topology: over, pods: map[string]int{}}
	selector.exclusions = append(selector.exclusions, t)
	return t
}

// count adds the pod to every tally that it belongs in, or with -1 takes it out.
func (pod *boundPod) count(delta int) {
	for _, selector := range pod.labels.selectedBy {
		for _, t := range selector.counters {
			t.count(pod, delta)
		}
	}
	for _, t := range pod.exclusions {
		t.count(pod, delta)
	}
}

func (t *domainCounter) count(pod *boundPod, delta int) {
	domain, included := t.topology.domainOf[pod.node]
	if !included || t.forSpread && pod.terminating {
		return
	}
	now := adjust(t.pods, domain, delta)
	if !t.forSpread {
		return
	}
	if before := now - delta; before > 0 {
		adjust(t.domainsWith, before, -1)
	}
	if now > 0 {
		adjust(t.domainsWith, now, +1)
	}
}

// near reports whether any pod is counted in the node's domain.
func (t *domainCounter) near(n *node) bool {
	domain, included := t.topology.domainOf[n]
	return included && t.pods[domain] > 0
}

// fewest returns the number of pods in the emptiest domain.
func (t *domainCounter) fewest() int {
	if len(t.pods) == 0 || len(t.pods) < len(t.topology.domains) {
		return 0
	}
	fewest := math.MaxInt
	for count := range t.domainsWith {
		fewest = min(fewest, count)
	}
	return fewest
}

// place names the node's domain for a message.
func (t *topology) place(n *node) string {
	if t.key == corev1.LabelHostname {
		return "the node"
	}
	return t.key + "=" + n.object.Labels[t.key]
}
