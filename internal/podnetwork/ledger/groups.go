package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// ServedPods returns the pods that hold branches.
func (l *Branches) ServedPods() []Pod {
	var pods []Pod
	for _, h := range l.pods {
		if len(h.slots) > 0 {
			pods = append(pods, h.Pod)
		}
	}
	return pods
}

// BranchesOf returns the branches whose groups may be changed for a pod: those that EC2 shows as Berth's, and that no
// other pod names. Otherwise a forged annotation could make Berth change somebody else's ENI.
func (l *Branches) BranchesOf(uid types.UID) []Branch {
	var branches []Branch
	if h := l.pods[uid]; h != nil {
		for _, s := range h.slots {
			if s.ours && s.podCount == 1 {
				branches = append(branches, s.resource.Branch)
			}
		}
	}
	return branches
}

// ChangingGroups records that a call is about to change a branch's groups. It returns false, and the call must not be
// made, if the branch is no longer one of BranchesOf the pod.
func (l *Branches) ChangingGroups(uid types.UID, id string, now time.Time) bool {
	for _, branch := range l.BranchesOf(uid) {
		if branch.ID == id {
			l.find(id).groupsChanged = true
			l.SetGroups(id, nil, now)
			return true
		}
	}
	return false
}

// SetGroups records a branch's groups after a call, or nil if the call's outcome is unknown.
func (l *Branches) SetGroups(id string, groups []string, now time.Time) {
	if s := l.find(id); s != nil {
		s.resource.Groups, s.resource.groupsSetAt = groups, now
	}
}
