package karpenter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// pinned lists the labels for which a new node gets the old one's value, as
// long as the pool still allows that value.
var pinned = []string{corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelTopologyZone}

// placement is what a new claim needs besides its template, so that it can take
// an old node's pods and Karpenter does not at once find it drifted.
type placement struct {
	// labels are the claim's: the template's, and a value for each custom key of its requirements.
	labels map[string]string
	// added are the requirements to add to the template's.
	added requirements
	// dropped are those of the pinned labels, as key=value, that the pool no longer allows.
	dropped []string
	// conflicts describe what a pod or a volume needs but the pool no longer
	// offers.
	conflicts []string
}

// placer narrows a template's requirements for one pod or volume after another, as Karpenter's scheduler does.
type placer struct {
	// old holds the old claim's labels, and fixed those that the new one has whatever its pods need.
	old, fixed map[string]string
	template   requirements
	// base is the template's requirements with those that they imply. added is
	// what has been added for pods, volumes and pinned labels so far.
	base, added requirements
}

// place works out the labels and requirements of a new claim that can take the
// pods and volumes which will move. pool is the old claim's NodePool, or nil if
// it has none.
func place(old, pool *object, zone string, moving []*corev1.Pod, volumes []*corev1.PersistentVolume) placement {
	p := &placer{old: map[string]string{}, fixed: fixedLabels(old, pool), template: old.Spec.Requirements}
	if maps.Copy(p.old, old.Labels); zone != "" {
		p.old[corev1.LabelTopologyZone] = zone
	}
	if pool != nil {
		p.template = pool.Spec.Template.Spec.Requirements
	}
	p.template = p.template.where(func(r requirement) bool { return pool != nil || !berthKey(r.Key) }).withoutAliases()
	p.base = p.template.withImplied(p.old)

	var result placement
	for _, key := range pinned {
		value, had := p.old[key]
		switch fixed, isFixed := p.fixed[key]; {
		case !had || isFixed && fixed == value:
		case isFixed || !p.base.allow(key, value):
			result.dropped = append(result.dropped, key+"="+value)
		default:
			p.added = append(p.added, in(key, value))
		}
	}
	need := func(who string, terms []requirements) {
		if lacking := p.narrow(terms); lacking != "" {
			result.conflicts = append(result.conflicts, fmt.Sprintf("%s needs %s", who, lacking))
		}
	}
	for _, volume := range byName(volumes) {
		need("volume "+volume.Name, needsOfVolume(volume))
	}
	for _, pod := range byName(moving) {
		need("pod "+pods.Name(pod), needsOfPod(pod))
		if taint := newTaint(pod, old, pool); taint != "" {
			result.conflicts = append(result.conflicts, fmt.Sprintf("pod %s needs a node without the taint %s", pods.Name(pod), taint))
		}
	}
	result.labels, result.added = p.labels(), p.requirements()
	return result
}

// byName sorts objects, so that preflight and the launch go through them in the
// same order and get the same result.
func byName[T interface {
	GetNamespace() string
	GetName() string
}](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// newTaint returns a taint that the pool has gained since the old claim was made, and that keeps the pod off.
func newTaint(pod *corev1.Pod, old, pool *object) string {
	if pool == nil {
		return ""
	}
	for _, taint := range pool.Spec.Template.Spec.Taints {
		had := slices.ContainsFunc(old.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value })
		if !had && taint.Effect != corev1.TaintEffectPreferNoSchedule && !fit.Tolerates(pod, taint) {
			return taint.ToString()
		}
	}
	return ""
}

// open reports whether a label's value is chosen through the claim's
// requirements, and not fixed by the template.
func (p *placer) open(key string) bool {
	_, fixed := p.fixed[key]
	return !fixed && (wellKnownLabel.MatchString(key) || len(p.template.on(key)) > 0)
}

// foreign reports whether a label, if the node has it at all, comes from the kubelet, AWS or another controller.
func (p *placer) foreign(key string) bool {
	_, fixed := p.fixed[key]
	_, had := p.old[key]
	return !fixed && !p.open(key) && (!had || berthKey(key) || key == corev1.LabelHostname || strings.HasPrefix(key, "eks.amazonaws.com/"))
}

// narrow takes a pod's or volume's node selector terms, of which one must be
// met, and adds the first that the new node can meet. It tries those that the
// old node met first. If the new node can meet none although the old one did,
// narrow returns the requirement that stands in the way.
func (p *placer) narrow(terms []requirements) (lacking string) {
	var met, others []requirements
	// Berth cannot tell whether the new node will have a foreign label. It
	// assumes so only if the old claim's labels meet no term, so that such a
	// label must be why the pod is on the old node.
	explained := slices.ContainsFunc(terms, func(term requirements) bool { return term.metBy(p.old) })
	for _, term := range terms {
		if explained && !term.where(func(r requirement) bool { return p.foreign(r.Key) }).metBy(p.old) {
			continue
		}
		if term = term.where(func(r requirement) bool { return !p.foreign(r.Key) }); term.metBy(p.old) {
			met = append(met, term)
		} else {
			others = append(others, term)
		}
	}
	for _, term := range slices.Concat(met, others) {
		if p.obstacle(term) == nil {
			p.add(term.where(func(r requirement) bool { return p.open(r.Key) }))
			return ""
		}
	}
	if len(met) == 0 {
		return ""
	}
	r := p.obstacle(met[0])
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Key, r.Operator, strings.Join(r.Values, ",")))
}

// obstacle returns the first of the requirements that the new node cannot meet, or nil.
func (p *placer) obstacle(term requirements) *requirement {
	all := slices.Concat(p.base, p.added, term)
	for i, r := range term {
		if p.open(r.Key) && !all.satisfiable(r.Key) || !p.open(r.Key) && !(requirements{r}).metBy(p.fixed) {
			return &term[i]
		}
	}
	return nil
}

func (p *placer) add(more requirements) {
	for _, r := range more {
		same := func(other requirement) bool {
			return other.Key == r.Key && other.Operator == r.Operator && slices.Equal(other.Values, r.Values)
		}
		if !slices.ContainsFunc(p.added, same) {
			p.added = append(p.added, r)
		}
	}
}

// labels returns the new claim's labels. Each custom key gets the old node's
// value if that is still allowed, and otherwise the first allowed value.
func (p *placer) labels() map[string]string {
	labels, all := maps.Clone(p.fixed), slices.Concat(p.base, p.added)
	for _, r := range p.template {
		if !p.open(r.Key) || wellKnownLabel.MatchString(r.Key) {
			continue
		}
		if value, had := p.old[r.Key]; had && all.allow(r.Key, value) {
			labels[r.Key] = value
		} else if value, found := all.pick(r.Key); found {
			labels[r.Key] = value
		}
	}
	return labels
}

// requirements returns the added requirements on well-known keys. It merges
// those on one key into a single In rule where it can, because a claim can have
// only 100 requirements.
func (p *placer) requirements() (result requirements) {
	var keys []string
	for _, r := range p.added {
		if wellKnownLabel.MatchString(r.Key) {
			keys = append(keys, r.Key)
		}
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		entries := p.added.on(key)
		if at := slices.IndexFunc(entries, func(r requirement) bool { return r.Operator == corev1.NodeSelectorOpIn }); at >= 0 {
			values := slices.DeleteFunc(slices.Clone(entries[at].Values), func(value string) bool { return !entries.allow(key, value) })
			entries = requirements{in(key, values...)}
		}
		result = append(result, entries...)
	}
	return result
}
