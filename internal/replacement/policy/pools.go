package policy

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/provider/karpenter"
)

// poolReading is the result of reading when Karpenter itself would disrupt the
// nodes of a NodePool.
type poolReading struct {
	disruption karpenter.Disruption
	err        error
	at         time.Time
}

// poolsOf returns the NodePools of the nodes that a policy replaces for drift
// or age. Karpenter might remove those nodes first.
func poolsOf(snap *snapshot, p *policy) []string {
	names := map[string]bool{}
	for _, node := range snap.nodes {
		if (p.Spec.Drift || p.Spec.MaxAge != nil) && nodePool(node) != "" && p.selects(node) {
			names[nodePool(node)] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// lookUpNodePools returns the disruption settings of the NodePools that matter
// to any policy. It reads each at most once per refresh interval.
func (c *Controller) lookUpNodePools(ctx context.Context, snap *snapshot) map[string]poolReading {
	readings := map[string]poolReading{}
	for _, p := range snap.policies {
		for _, name := range poolsOf(snap, p) {
			reading, known := readings[name]
			if !known {
				reading = c.pools[name]
			}
			if !c.now().Before(reading.at.Add(c.refresh())) {
				reading.at = c.now()
				reading.disruption, reading.err = karpenter.ReadDisruption(ctx, c.Live, name)
			}
			readings[name] = reading
		}
	}
	c.pools = readings
	return readings
}

// conflictCondition returns the KarpenterConflict condition, and whether it
// applies to the policy at all. The condition is only a warning: the policy
// still replaces the nodes that it reaches before Karpenter.
func conflictCondition(snap *snapshot, p *policy) (_ metav1.Condition, applies bool) {
	pools := poolsOf(snap, p)
	var found []string
	var err error
	for _, name := range pools {
		err = cmp.Or(err, snap.pools[name].err)
		for _, conflict := range snap.pools[name].disruption.Conflicts(p.Spec) {
			found = append(found, conflict.Problem+": "+conflict.Remedy)
		}
	}
	switch {
	case len(found) > 0:
		return condition(v1alpha1.PolicyKarpenterConflict, true, "KarpenterDisruptsFirst", strings.Join(found, "; ")), true
	case err != nil:
		unknown := condition(v1alpha1.PolicyKarpenterConflict, false, "LookupFailed", err.Error())
		unknown.Status = metav1.ConditionUnknown
		return unknown, true
	}
	return condition(v1alpha1.PolicyKarpenterConflict, false, "NoConflict", ""), len(pools) > 0
}
