package ledger

import (
	"slices"
	"time"
)

// expectation holds the pods that are about to move to the node. They raise the number of spares that the node keeps,
// but no spare is reserved for any one of them.
type expectation struct {
	pods  []Pod
	until time.Time
}

// Expect replaces the pods that are expected, until the given time.
func (b *slotTable[R]) Expect(pods []Pod, until time.Time) {
	b.expected = expectation{slices.Clone(pods), until}
}

// arrive removes one expected pod that needs the same as a pod that has just arrived.
func (e *expectation) arrive(pod Pod) {
	if at := slices.IndexFunc(e.pods, func(p Pod) bool { return p.Count == pod.Count && slices.Equal(p.Groups, pod.Groups) }); at >= 0 {
		e.pods = slices.Delete(e.pods, at, at+1)
	}
}

func (e *expectation) expire(p *Plan) {
	if len(e.pods) > 0 && p.reached(e.until) {
		e.pods = nil
	}
}

// expectedBranches returns how many branches of each class the expected pods will ask for.
func (p *planner) expectedBranches() map[class]int {
	counts := map[class]int{}
	for _, pod := range p.expected.pods {
		counts[classOf(p.Subnet, p.groups(pod.Groups))] += pod.Count
	}
	return counts
}

// prepared reports whether each expected pod has a spare, or there is no prospect of one.
func (p *planner) prepared() bool {
	counts := p.expectedBranches()
	return !slices.ContainsFunc(p.expected.pods, func(pod Pod) bool {
		groups := p.groups(pod.Groups)
		c := classOf(p.Subnet, groups)
		coming := p.count(Creating, c) > 0 || p.wantsSpares(groups) && p.backoffs[c] == nil && p.room() > 0
		return p.count(Spare, c) < counts[c] && coming
	})
}
