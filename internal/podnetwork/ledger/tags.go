package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// wantedTags returns the pod that a branch's tags should name, and whether they may be written now. A pod's tags are
// written only after its annotation. They stay during the cool-down, because any traffic then was meant for that pod.
func (l *Branches) wantedTags(s *branchSlot, enabled bool) (pod types.NamespacedName, due bool) {
	if !s.ours || s.state != Spare && s.state != Assigned {
		return pod, false
	}
	if enabled && s.state == Assigned {
		for _, h := range l.pods {
			for _, held := range h.slots {
				if held == s {
					return types.NamespacedName{Namespace: h.Namespace, Name: h.Name}, h.pendingAnnotation == "" && s.podCount == 1
				}
			}
		}
	}
	return pod, true
}

func (p *planner) planTags() {
	for _, s := range p.slots {
		if pod, due := p.wantedTags(s, p.PodTags); due && !s.resource.tagging && pod != s.resource.TaggedFor {
			s.resource.tagging = true
			p.out.Tag = append(p.out.Tag, s.key)
		}
	}
}

// unknownPod stands for the tags of a branch while a call may or may not have changed them. No pod has this name.
var unknownPod = types.NamespacedName{Name: "?"}

// Tagging returns the pod that a branch in BranchPlan.Tag should now be tagged for, which is the zero value if its
// pod tags should be removed. If there is anything to change, the caller reports Tagged or calls Tagging again.
func (l *Branches) Tagging(id string, enabled bool, now time.Time) (pod types.NamespacedName, change bool) {
	s := l.find(id)
	if s == nil {
		return pod, false
	}
	pod, due := l.wantedTags(s, enabled)
	if s.resource.tagging = due && pod != s.resource.TaggedFor; s.resource.tagging {
		s.resource.TaggedFor, s.resource.taggedAt = unknownPod, now
	}
	return pod, s.resource.tagging
}

// Tagged records which pod a branch's tags now name.
func (l *Branches) Tagged(id string, pod types.NamespacedName, now time.Time) {
	if s := l.find(id); s != nil {
		s.resource.TaggedFor, s.resource.taggedAt, s.resource.tagging = pod, now, false
	}
}
