package interruption

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

const (
	pruneInterval = 10 * time.Minute
	// A finished NodeReplacement is kept for retention, or only for minRetention
	// if historyLimit others are newer. minRetention is well over maxAge, so a
	// duplicate message is too old to act on by the time the object that blocks
	// it is deleted.
	retention    = 24 * time.Hour
	minRetention = time.Hour
	historyLimit = 200
)

// prune deletes the finished NodeReplacements that this package created and no
// longer needs.
func (w *Watcher) prune(ctx context.Context) error {
	f, errNodes := listNodes(ctx, w.config.Cached)
	h, errReplacements := listReplacements(ctx, w.config.Cached)
	if err := errors.Join(errNodes, errReplacements); err != nil {
		return err
	}
	var failures []error
	for _, r := range expired(h, f, w.config.RebalanceInterval, time.Now()) {
		_, err := w.remove(ctx, r)
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// expired returns the finished NodeReplacements that nothing depends on any more.
func expired(h replacementList, f nodesByInstance, rebalanceInterval time.Duration, now time.Time) (old replacementList) {
	done := h.where(func(r *v1alpha1.NodeReplacement) bool {
		return createdByWatcher(r) && r.Status.Phase.Finished() && r.DeletionTimestamp == nil
	})
	slices.SortFunc(done, func(a, b *v1alpha1.NodeReplacement) int { return finishedAt(b).Compare(finishedAt(a)) })
	for newer, r := range done {
		cause, age := r.Spec.Interruption.Cause, now.Sub(finishedAt(r))
		switch {
		case age < minRetention, age < retention && newer < historyLimit:
		case cause == v1alpha1.CauseRebalanceRecommendation && age < rebalanceInterval:
			// Keep it: the rate limit on recommendations is worked out from it.
		case slices.Contains(polledCauses, cause) && f[r.Spec.Interruption.InstanceID] != nil:
			// Keep it while the node exists, or a poll that still shows the notice
			// would create it again.
		default:
			old = append(old, r)
		}
	}
	return old
}
