package branch

import (
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/node"
)

// When a replacement is about to move pods to a new node, part of the work is done while that node boots.

// trunkStepBeforeCNI returns the next step for a node whose CNI has not asked for a trunk yet. The trunk ENI is created
// but not attached. An attach is never undone, and until the CNI asks, Berth cannot know that it leaves a device index
// free or which subnet it wants.
func (p *provider) trunkStepBeforeCNI(limit int, now time.Time) trunkStep {
	n := p.node
	_, attached := n.View.Instance.Trunk()
	_, _, free := freeIndex(n.View.Instance)
	// If the cluster has ENIConfigs, wait until the node names one. A trunk in a guessed subnet would have to be
	// deleted again.
	named := n.Spec.Placement.Subnet != "" && !n.Spec.UsesDefaultENIConfig
	placed := n.SubnetKnown() && !n.Spec.ENIConfigProblem.Exists() && (named || !p.config.HasENIConfigs())
	if step := p.setUp.next(n.View, limit > 0 && placed && free && !attached, n.Placement(), now); step != trunkAttach {
		return step
	}
	return trunkIdle
}

// buildsDuringAttach reports whether the expected pods' branches can be created while the node's first trunk is still
// being attached. Only the last call of a build, the association, needs an attached trunk.
func (p *provider) buildsDuringAttach() bool {
	n, s := p.node, p.setUp
	_, usable := n.Obstacle()
	return usable && n.ExpectsPods() && n.Capacity == node.NoCapacity && s.permitted && s.placed(n.Placement()) &&
		!s.backoff.Problem.Exists() && (p.trunkID == "" || p.trunkID == s.eni.ID)
}

// needsUrgentRead reports whether a node that expects pods has not been read since the last call of its trunk's set-up.
// Only that first read is urgent. Later ones wait for a batch, so a slow attach costs no more calls than on any other
// node.
func (p *provider) needsUrgentRead() bool {
	readAt := p.node.View.ReadAt
	return p.node.ExpectsPods() && (readAt.IsZero() || readAt.Before(p.setUp.advancedAt))
}
