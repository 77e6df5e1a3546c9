package invariants

import (
	"slices"
	"strings"
	"time"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// HeldBack is a placeholder in a pod's list of groups. It means that an invalid
// policy may select the pod, so the controller must not give it any ENI.
const HeldBack = "(an invalid policy)"

// checkGroups reports a branch ENI that did not have its pod's security groups
// when the annotation was written. Of the versions in fits, it returns the last
// with the right groups, or else the last of all.
func (a *audit) checkGroups(t *assignment, history []awssim.Change, fits []int) int {
	last := fits[len(fits)-1]
	if t.windows() || !a.knowsPoliciesOf(t.pod) {
		return last
	}
	allowed := a.allowedGroups(t, history[last].After, t.pod.versions[:t.pod.waiting], t.seen, t.seen)
	for _, i := range slices.Backward(fits) {
		if hasSet(allowed, history[i].After.Groups) {
			return i
		}
	}
	a.report(WrongGroups, "%s has %s with groups %v, not one of %v", t.pod, t.claim, history[last].After.Groups, allowed)
	return last
}

// checkGroupChange reports a change that gave a live pod's branch ENI groups
// that its policies have never named. Any earlier state of the policies is
// accepted, because the call may have been delayed. Drift checks that the
// latest state wins in the end.
func (a *audit) checkGroupChange(t *assignment, change awssim.Change) {
	if !a.knowsPoliciesOf(t.pod) {
		return
	}
	unselectedBy := change.Time.Add(-a.coolDown(false, t.pod.created, change.Time))
	allowed := a.allowedGroups(t, change.After, t.pod.versions, change.Time, unselectedBy)
	if !hasSet(allowed, change.After.Groups) && a.liveAfter(t.pod, change.Time) {
		a.report(WrongGroups, "%s at %s gave %s of live %s the groups %v, not one of %v",
			change.Action, clock(change.Time), t.claim, t.pod, change.After.Groups, allowed)
	}
}

// knowsPoliciesOf reports whether the policies are known for a pod's whole
// life. They are not if the pod is older than the first state given to
// SetPolicies.
func (a *audit) knowsPoliciesOf(p *pod) bool {
	return len(a.policies) > 0 && !a.policies[0].earliest.After(p.created)
}

// allowedGroups returns every set of security groups that would have been
// correct for one of a pod's versions, between its creation and the time to.
// The node's groups are included only if, at some time up to unselectedBy, no
// policy selected the pod.
func (a *audit) allowedGroups(t *assignment, branch *awssim.ENI, versions []version, to, unselectedBy time.Time) [][]string {
	var allowed [][]string
	allow := func(sets [][]string) {
		for _, groups := range sets {
			if !hasSet(allowed, groups) {
				allowed = append(allowed, groups)
			}
		}
	}
	from := t.pod.created.Add(-a.opts.PolicyLag)
	for _, v := range versions {
		if v.notBefore.After(to) {
			break
		}
		for _, entriesOf := range a.policies.during(from, to) {
			if entries := entriesOf(v.obj); len(entries) > 0 {
				allow(a.resolutions(entries, to))
			}
		}
		for _, entriesOf := range a.policies.during(from, unselectedBy) {
			if !v.notBefore.After(unselectedBy) && len(entriesOf(v.obj)) == 0 {
				allow(a.groupsOfNode(t.pod.node, branch, from, to))
				break
			}
		}
	}
	return allowed
}

// groupsOfNode returns each set that may have been a node's groups between two times.
func (a *audit) groupsOfNode(node string, branch *awssim.ENI, from, to time.Time) (sets [][]string) {
	for _, groupsOf := range a.nodeGroups.during(from, to) {
		sets = append(sets, groupsOf(node))
	}
	if len(sets) > 0 {
		return sets
	}
	// If SetNodeGroups has not been called, accept the groups of the primary
	// interface and, for custom networking, of the trunk.
	for _, change := range slices.Concat(a.history[a.primary[hostOf(branch)]], a.history[branch.Association.TrunkID]) {
		if change.After != nil {
			sets = append(sets, change.After.Groups)
		}
	}
	return sets
}

// resolutions returns every set of group IDs that a policy's entries have
// resolved to, up to a time. A controller looks names and tags up only
// periodically, so an outdated result is not a violation.
func (a *audit) resolutions(entries []string, to time.Time) (sets [][]string) {
	if !slices.ContainsFunc(entries, func(entry string) bool { return strings.Contains(entry, ":") }) {
		return [][]string{entries}
	}
	for _, state := range a.groupHistory {
		if !state.Since.After(to) {
			sets = append(sets, a.resolve(entries, state))
		}
	}
	return sets
}

// resolve replaces each name or tag entry with the ID of the one security group
// that matches it. An entry that matches no group, or several, is left as it
// is, so that no ENI's groups can equal the result.
func (a *audit) resolve(entries []string, state awssim.GroupState) []string {
	resolved := slices.Clone(entries)
	for i, entry := range entries {
		name, byName := strings.CutPrefix(entry, "name:")
		tag, byTag := strings.CutPrefix(entry, "tag:")
		key, want, _ := strings.Cut(tag, "=")
		var ids []string
		for _, g := range state.Groups {
			value, tagged := g.Tags[key]
			if g.VPCID == a.sim.VPC() && (byName && strings.EqualFold(g.Name, name) || byTag && tagged && value == want) {
				ids = append(ids, g.ID)
			}
		}
		if len(ids) == 1 {
			resolved[i] = ids[0]
		}
	}
	return resolved
}

func hasSet(sets [][]string, groups []string) bool {
	return slices.ContainsFunc(sets, func(set []string) bool { return sameSet(set, groups) })
}

func sameSet(a, b []string) bool {
	set := func(s []string) []string { return slices.Compact(slices.Sorted(slices.Values(s))) }
	return slices.Equal(set(a), set(b))
}
