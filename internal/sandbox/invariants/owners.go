package invariants

import (
	"fmt"
	"maps"
	"slices"
)

// resources names everything that the pod must have to itself: its ENI, VLAN
// and addresses.
func (t *assignment) resources() []string {
	if t.windows() {
		return []string{t.String()}
	}
	names := []string{t.branch.ENI, fmt.Sprintf("VLAN %d of %s", t.branch.VLAN, t.instance), "address " + t.branch.IPv4}
	if t.branch.IPv6 != "" {
		names = append(names, "address "+t.branch.IPv6)
	}
	return names
}

// checkOwners compares every two pods that have had the same resource.
func (a *audit) checkOwners(assignments []*assignment) {
	slices.SortStableFunc(assignments, func(t, u *assignment) int { return t.seen.Compare(u.seen) })
	owners := map[string][]*assignment{}
	for _, t := range assignments {
		for _, resource := range t.resources() {
			owners[resource] = append(owners[resource], t)
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(owners)) {
		for i, second := range owners[resource] {
			for _, first := range owners[resource][:i] {
				a.checkPair(resource, first, second)
			}
		}
	}
}

// checkPair reports two pods that had a resource at the same time, or without a
// full cool-down between them. It tries both orders, because pods that come
// from a list, and not a watch, are seen in no particular order.
func (a *audit) checkPair(resource string, t, u *assignment) {
	if a.endedBefore(t, u) || a.endedBefore(u, t) {
		return
	}
	if a.liveAfter(t.pod, u.seen) && a.liveAfter(u.pod, t.notBefore) {
		a.report(Shared, "%s belonged to both %s and %s", resource, t.pod, u.pod)
		return
	}
	a.report(CoolDown, "%s went to %s by %s, though %s was live at %s", resource, u.pod, clock(u.seen), t.pod, clock(t.pod.liveAt))
}

// endedBefore reports whether assignment t may have ended, and finished its
// cool-down, before next began.
func (a *audit) endedBefore(t, next *assignment) bool {
	return !t.voided.IsZero() && !t.voided.After(next.seen) || !a.cooling(t.pod, t.claim, next.seen)
}
