package policy

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// orphanTTL is how long a finished replacement is kept if the policy that
// created it has been deleted. It counts from the replacement's end.
const orphanTTL = 24 * time.Hour

// expired returns the policy's finished replacements beyond its history limit.
func expired(snap *snapshot, p *policy) []*v1alpha1.NodeReplacement {
	var history []*v1alpha1.NodeReplacement
	for _, r := range snap.replacements {
		if p.made(r) && prunable(r) {
			history = append(history, r)
		}
	}
	slices.SortStableFunc(history, byFinish)
	keep := min(max(int(ptr.Deref(p.Spec.HistoryLimit, defaultHistoryLimit)), 0), len(history))
	return history[:len(history)-keep]
}

// orphans returns the replacements that finished more than orphanTTL ago, and
// whose policy no longer exists.
func orphans(snap *snapshot) []*v1alpha1.NodeReplacement {
	var old []*v1alpha1.NodeReplacement
	for _, r := range snap.replacements {
		if policyNameOf(r) != "" && prunable(r) && snap.now.Sub(finishedAt(r)) >= orphanTTL &&
			!slices.ContainsFunc(snap.policies, func(p *policy) bool { return p.made(r) }) {
			old = append(old, r)
		}
	}
	return old
}

func prunable(r *v1alpha1.NodeReplacement) bool { return finished(r) && r.DeletionTimestamp == nil }
