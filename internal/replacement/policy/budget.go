package policy

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// account is a policy's budget and what takes it up.
type budgetUsage struct {
	policy       *policy
	nodes, limit int
	// unavailable counts the nodes that are out of service, and not in replacing.
	replacing, unavailable int
}

// unavailable reports whether a node is out of service, or being taken out by somebody other than Berth.
func unavailable(node *corev1.Node) bool {
	return !nodes.Ready(node) || node.DeletionTimestamp != nil || nodes.Disruptor(node) != "" ||
		node.Spec.Unschedulable && !pods.MarksOn(node).Cordoned
}

func newBudgetUsage(snap *snapshot, p *policy) *budgetUsage {
	a := &budgetUsage{policy: p}
	type share struct{ old, oldUnavailable, arrived int }
	shares := map[*v1alpha1.NodeReplacement]share{}
	for _, node := range snap.nodes {
		if !p.selects(node) {
			continue
		}
		if r := snap.arriving[node.Name]; r != nil {
			s := shares[r]
			s.arrived++
			shares[r] = s
			continue
		}
		a.nodes++
		out := count(unavailable(node))
		if r := snap.leaving[node.Name]; r != nil {
			s := shares[r]
			s.old, s.oldUnavailable = s.old+1, s.oldUnavailable+out
			shares[r] = s
		} else {
			a.unavailable += out
		}
	}
	for _, r := range snap.replacements {
		if finished(r) {
			continue
		}
		// A replacement outlives its old Node, and works on no more nodes at once than its parallelism.
		s := shares[r]
		taken := min(max(s.old, s.arrived, count(policyNameOf(r) == p.Name)), max(int(r.Spec.Parallelism), 1))
		a.replacing += taken
		a.unavailable += min(s.oldUnavailable, max(s.old-taken, 0))
	}
	a.limit = p.budget.of(a.nodes)
	return a
}

// allows lets a NotReady node go past the other unavailable ones, since replacing it takes no more out of service.
// A cordoned node does not stand in its own way, but waits for the others: whoever cordoned them may be draining them.
func (a *budgetUsage) allows(node *corev1.Node) bool {
	if !nodes.Ready(node) {
		return a.replacing < a.limit
	}
	return a.replacing+a.unavailable-count(unavailable(node)) < a.limit
}

func (a *budgetUsage) charge(node *corev1.Node, times int) {
	a.replacing += times
	a.unavailable -= times * count(unavailable(node))
}

func (a *budgetUsage) String() string {
	return fmt.Sprintf("the budget of policy %s is %d, with %d being replaced and %d not ready, cordoned or leaving",
		a.policy.Name, a.limit, a.replacing, a.unavailable)
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
