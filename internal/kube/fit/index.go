package fit

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// labelIndex records which pods each selector matches. Pods with the same
// namespace and labels share a labelSet, and identical rules share a
// podSelector. Each set and selector are compared once, when the second of the
// two is added, instead of once for every pod.
type labelIndex struct {
	sets      map[string]*labelSet
	selectors map[string]*podSelector
	// A set is indexed under each of its labels. A selector is indexed under
	// labels of which every matching pod must have one. So a new set or selector
	// is compared with only a few of the other kind.
	setsByLabel      map[label][]*labelSet
	selectorsByLabel map[label][]*podSelector
}

// label is a key of the index. An empty namespace stands for any namespace, and an empty key for any labels.
type label struct{ namespace, key, value string }

// labelSet holds the pods that have the same namespace and labels.
type labelSet struct {
	namespace  string
	labels     labels.Set
	pods       map[*boundPod]struct{}
	selectedBy []*podSelector
}

// podSelector selects the pods that match all of its terms.
type podSelector struct {
	terms []term
	sets  []*labelSet
	// counters count the pods that this selector matches. exclusions count the
	// pods that have this selector in an anti-affinity term.
	counters, exclusions []*domainCounter
	// missingNamespace names a namespace that was assumed to match because its
	// Namespace object, and so its labels, could not be found.
	missingNamespace string
}

// term is a compiled PodAffinityTerm, without its topology key.
type term struct {
	labels     labels.Selector
	namespaces []string
	// namespaceLabels is nil if the term has no namespaceSelector.
	namespaceLabels labels.Selector
}

func newLabelIndex() labelIndex {
	return labelIndex{
		sets: map[string]*labelSet{}, selectors: map[string]*podSelector{},
		setsByLabel: map[label][]*labelSet{}, selectorsByLabel: map[label][]*podSelector{},
	}
}

// labelSetOf returns the set for the pod's namespace and labels. A new set is
// indexed and linked to the selectors that match it.
func (c *Cluster) labelSetOf(pod *corev1.Pod) *labelSet {
	id := appendLabels(appendString(make([]byte, 0, 512), pod.Namespace), pod.Labels)
	if set := c.index.sets[string(id)]; set != nil {
		return set
	}
	set := &labelSet{namespace: pod.Namespace, labels: maps.Clone(pod.Labels), pods: map[*boundPod]struct{}{}}
	c.index.sets[string(id)] = set
	file := func(l label) {
		c.index.setsByLabel[l] = append(c.index.setsByLabel[l], set)
		for _, selector := range c.index.selectorsByLabel[l] {
			c.link(selector, set)
		}
	}
	for _, namespace := range slices.Compact([]string{pod.Namespace, metav1.NamespaceAll}) {
		file(label{namespace: namespace})
		for key, value := range pod.Labels {
			file(label{namespace, key, value})
		}
	}
	return set
}

// selectorOf returns the selector for terms of a pod in this namespace. It ignores their topology keys and matchLabelKeys.
func (c *Cluster) selectorOf(namespace string, terms ...corev1.PodAffinityTerm) (*podSelector, error) {
	id := appendString(make([]byte, 0, 512), namespace)
	for _, t := range terms {
		id = appendMessage(id, &corev1.PodAffinityTerm{LabelSelector: t.LabelSelector, Namespaces: t.Namespaces, NamespaceSelector: t.NamespaceSelector})
	}
	if selector := c.index.selectors[string(id)]; selector != nil {
		return selector, nil
	}
	selector := &podSelector{}
	for _, t := range terms {
		compiled, err := compile(namespace, t)
		if err != nil {
			return nil, err
		}
		selector.terms = append(selector.terms, compiled)
	}
	c.index.selectors[string(id)] = selector
	for _, l := range c.index.rarestLabels(selector.terms[0]) {
		c.index.selectorsByLabel[l] = append(c.index.selectorsByLabel[l], selector)
		for _, set := range c.index.setsByLabel[l] {
			c.link(selector, set)
		}
	}
	return selector, nil
}

func compile(namespace string, t corev1.PodAffinityTerm) (compiled term, err error) {
	compiled.namespaces = slices.Compact(slices.Sorted(slices.Values(t.Namespaces)))
	if t.NamespaceSelector != nil {
		if compiled.namespaceLabels, err = metav1.LabelSelectorAsSelector(t.NamespaceSelector); err != nil {
			return term{}, err
		}
	} else if len(t.Namespaces) == 0 {
		compiled.namespaces = []string{namespace}
	}
	compiled.labels, err = metav1.LabelSelectorAsSelector(t.LabelSelector)
	return compiled, err
}

// rarestLabels chooses the index keys for a term. Every pod that the term
// selects has exactly one of them. Of the possible choices, it returns the one
// that the fewest label sets have.
func (x *labelIndex) rarestLabels(t term) []label {
	requirements, selectsAny := t.labels.Requirements()
	if !selectsAny {
		return nil
	}
	namespaces := t.namespaces
	if t.namespaceLabels != nil {
		namespaces = []string{metav1.NamespaceAll}
	}
	labelsFor := func(key string, values ...string) (list []label, sets int) {
		for _, namespace := range namespaces {
			for _, value := range values {
				l := label{namespace, key, value}
				list, sets = append(list, l), sets+len(x.setsByLabel[l])
			}
		}
		return list, sets
	}
	rarest, fewest := labelsFor("", "")
	for _, r := range requirements {
		if r.Operator() == selection.In || r.Operator() == selection.Equals {
			if list, sets := labelsFor(r.Key(), r.Values().UnsortedList()...); sets <= fewest {
				rarest, fewest = list, sets
			}
		}
	}
	return rarest
}

// link connects a selector and a set if they match. One of the two has just
// been created, so no counter needs to be updated.
func (c *Cluster) link(selector *podSelector, set *labelSet) {
	var missing string
	for _, t := range selector.terms {
		switch {
		case !t.labels.Matches(set.labels):
			return
		case slices.Contains(t.namespaces, set.namespace):
		case t.namespaceLabels == nil:
			return
		case !t.namespaceLabels.Empty():
			if namespace := c.catalog.state.Namespaces.Get("", set.namespace); namespace == nil {
				missing = set.namespace
			} else if !t.namespaceLabels.Matches(labels.Set(namespace.Labels)) {
				return
			}
		}
	}
	selector.missingNamespace = cmp.Or(selector.missingNamespace, missing)
	selector.sets, set.selectedBy = append(selector.sets, set), append(set.selectedBy, selector)
}

func (s *podSelector) selects(set *labelSet) bool { return slices.Contains(set.selectedBy, s) }

// String returns the selector's labels as kubectl takes them.
func (s *podSelector) String() string {
	var parts []string
	for _, t := range s.terms {
		if text := t.labels.String(); text != "" && !slices.Contains(parts, text) {
			parts = append(parts, text)
		}
	}
	return cmp.Or(strings.Join(parts, ","), "any labels")
}

// The functions below build map keys. Each part has its length in front, so different values never give the same key.

func appendString(id []byte, s string) []byte {
	return append(binary.AppendUvarint(id, uint64(len(s))), s...)
}

func appendLabels(id []byte, set map[string]string) []byte {
	keys := make([]string, 0, 16)
	for key := range set {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	id = binary.AppendUvarint(id, uint64(len(keys)))
	for _, key := range keys {
		id = appendString(appendString(id, key), set[key])
	}
	return id
}

func appendMessage(id []byte, message interface{ Marshal() ([]byte, error) }) []byte {
	encoded, _ := message.Marshal() // Selectors and tolerations hold nothing that can fail to encode.
	return append(binary.AppendUvarint(id, uint64(len(encoded))), encoded...)
}
