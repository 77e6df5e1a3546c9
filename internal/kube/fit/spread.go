package fit

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// spread is a topology spread constraint that is DoNotSchedule.
type spread struct {
	domainCounter       *domainCounter
	maxSkew, minDomains int
	// self is 1 if the constraint selects the pod that has it, and otherwise 0.
	self int
}

func isHard(constraint corev1.TopologySpreadConstraint) bool {
	return constraint.WhenUnsatisfiable == corev1.DoNotSchedule
}

// prepareSpreads finds the counter for each of the candidate's DoNotSchedule
// topology spread constraints.
func (c *Cluster) prepareSpreads(p *candidate) {
	for _, constraint := range p.pod.Spec.TopologySpreadConstraints {
		if !isHard(constraint) {
			continue
		}
		// For a spread, unlike an affinity, the scheduler merges matchLabelKeys
		// too. So they are merged even for a pod that already exists.
		selects := withLabelKeys(constraint.LabelSelector, p.pod, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
		if selects != nil && len(selects.MatchLabels)+len(selects.MatchExpressions) == 0 {
			selects = nil // Here the scheduler counts no pods for an empty selector.
		}
		selector, err := c.selectorOf(p.pod.Namespace, corev1.PodAffinityTerm{LabelSelector: selects})
		if err != nil {
			p.object(malformed("topology spread", err))
			continue
		}
		s := spread{
			domainCounter: counterOf(selector, c.topologyOf(constraint.TopologyKey, p.eligibility(constraint)), true),
			maxSkew:       int(constraint.MaxSkew), minDomains: int(ptr.Deref(constraint.MinDomains, 1)),
		}
		if selector.selects(p.labels) {
			s.self = 1
		}
		p.spreads = append(p.spreads, s)
	}
}

// eligibility returns the rules for which nodes count towards a constraint.
func (p *candidate) eligibility(constraint corev1.TopologySpreadConstraint) (e eligibility) {
	for _, other := range p.pod.Spec.TopologySpreadConstraints {
		if isHard(other) && other.TopologyKey != constraint.TopologyKey {
			e.otherKeys = append(e.otherKeys, other.TopologyKey)
		}
	}
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		e.nodeAffinity = p.nodeAffinity
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		e.honorTaints, e.tolerations = true, p.pod.Spec.Tolerations
	}
	return e
}

func (p *candidate) checkSpreads(n *node) *objection {
	for _, s := range p.spreads {
		over := s.domainCounter.topology
		domain, has := n.object.Labels[over.key]
		if !has {
			return refused(because("has a topology spread over " + over.key + ", and the node lacks that label"))
		}
		skew, tooFewDomains := s.domainCounter.pods[domain]+s.self, len(over.domains) < s.minDomains
		if skew > s.maxSkew && !tooFewDomains {
			skew -= s.domainCounter.fewest()
		}
		if skew > s.maxSkew {
			return refused(func() string {
				reason := fmt.Sprintf("would skew its topology spread over %s by %d, and maxSkew is %d", over.key, skew, s.maxSkew)
				if tooFewDomains {
					reason += fmt.Sprintf(" while there are fewer than %d domains", s.minDomains)
				}
				return reason
			})
		}
	}
	return nil
}
