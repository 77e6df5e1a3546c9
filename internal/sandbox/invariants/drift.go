package invariants

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// These are the reasons of the Warning events by which the controller reports
// that a pod lacks its security groups. A pod that has one is not reported as
// drift.
const (
	GroupsMissing  = "SecurityGroupsMissing"
	GroupsOutdated = "SecurityGroupsOutdated"
)

// Warned says that a pod has a Warning event. Reasons other than [GroupsMissing] and [GroupsOutdated] are ignored.
func (c *Checker) Warned(uid types.UID, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reason == GroupsMissing || reason == GroupsOutdated {
		c.warned[uid] = true
	}
}

// Drift checks the present state against invariant 5. Work in progress looks
// like drift, and so does a pod that is no longer selected, which keeps its
// groups for one cool-down. So poll until the result is empty.
func (c *Checker) Drift() []Violation {
	a := c.newAudit()
	if len(a.policies) == 0 {
		return nil
	}
	var pods []*pod
	c.mu.Lock()
	for uid, p := range c.pods {
		if p.subjectToPolicies && !p.ended && !c.warned[uid] {
			pods = append(pods, new(*p))
		}
	}
	c.mu.Unlock()
	slices.SortFunc(pods, func(p, q *pod) int { return cmp.Or(cmp.Compare(p.name, q.name), cmp.Compare(p.uid, q.uid)) })
	for _, p := range pods {
		a.checkDrift(p)
	}
	return a.found
}

// isSubjectToPolicies reports whether a pod should have its security groups by
// now. It must be bound to a node, not terminating, not a host-network or
// static pod, and not still waiting for its branch ENI.
func isSubjectToPolicies(obj *corev1.Pod) bool {
	_, static := obj.Annotations[corev1.MirrorPodAnnotationKey]
	_, annotated := obj.Annotations[branchAnnotation]
	return obj.Spec.NodeName != "" && obj.DeletionTimestamp == nil && !obj.Spec.HostNetwork && !static && (annotated || !usesBranch(obj))
}

// usesBranch reports whether a pod asks for a branch ENI. Like the VPC CNI, it
// looks only at the first container's limits.
func usesBranch(obj *corev1.Pod) bool {
	if len(obj.Spec.Containers) == 0 {
		return false
	}
	_, asked := obj.Spec.Containers[0].Resources.Limits[branchAnnotation]
	return asked
}

// checkDrift reports a pod whose security groups differ from those that the
// latest policies give it.
func (a *audit) checkDrift(p *pod) {
	instances := a.nodes[p.node]
	if len(instances) == 0 {
		return // no instance is under it, as on Fargate
	}
	instance, _ := a.sim.Instance(instances[len(instances)-1].value)
	if instance.Windows || a.nodeIsGone(instance.ID) {
		return
	}
	obj := p.versions[len(p.versions)-1].obj
	want := a.resolve(a.policies[len(a.policies)-1].value(obj), a.groupHistory[len(a.groupHistory)-1])
	if !usesBranch(obj) {
		if len(want) > 0 {
			a.report(Drift, "%s should have groups %v, but has no ENI of its own, and no warning", p, want)
		}
		return
	}
	for _, cl := range p.claims {
		// A branch that has left the pod's node carries no traffic, whatever its groups.
		if e := a.present(cl); e != nil && e.Association != nil && hostOf(e) == instance.ID {
			allowed := [][]string{want}
			if len(want) == 0 {
				// Under virtual time, a state that has just been replaced would still count for this instant.
				next := time.Now().Add(time.Nanosecond)
				allowed = a.groupsOfNode(p.node, e, next, next)
			}
			if !hasSet(allowed, e.Groups) {
				a.report(Drift, "%s should have groups %v, but its %s has %v, and it has no warning", p, allowed[0], e.ID, e.Groups)
			}
		}
	}
}

// present returns a claim's branch as it is now, or nil.
func (a *audit) present(cl claim) *awssim.ENI {
	if cl.windows() || len(a.history[cl.branch.ENI]) == 0 {
		return nil
	}
	history := a.history[cl.branch.ENI]
	return history[len(history)-1].After
}
