package podnetwork

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/sweep"
)

// cleaner deletes the leaked ENIs of nodes that have gone, and then removes their ledgers.
//
// A Linux node that is deleted or stops being managed keeps its ledger until its last pod has ended and its last branch
// has cooled down. After a restart the ledger is rebuilt from the Node, or from the CNINode, whose finalizer stays
// until then. A terminated instance needs neither: EC2 detaches its branches, and the leak sweep finds them.
type cleaner struct {
	network  *Network
	registry *registry
	cniNodes *cniNodeSyncer
	sweeper  sweep.Sweeper
	batcher  *batcher
}

// departureGatherTime lets the nodes of one scale-in share a listing.
const departureGatherTime = time.Second

func newCleaner(nw *Network, registry *registry, cniNodes *cniNodeSyncer, pools *metered.Group) *cleaner {
	c := &cleaner{network: nw, registry: registry, cniNodes: cniNodes}
	c.sweeper = sweep.Sweeper{
		EC2: nw.config.EC2, Cluster: nw.config.Tagger.Cluster, Interval: nw.config.SweepInterval,
		OwnGrace: func() time.Duration { return nw.config.Settings.Current().BranchCooldown },
		InUse:    c.enisInUse, Subnets: c.subnetsInUse,
	}
	c.batcher = newBatcher(pools, "node-clean-ups", departureGatherTime, c.cleanUp)
	return c
}

func (e *entry) needsSweep() bool {
	n := e.node
	return n.Resource.NeedsCleanUp && !n.Spec.Present && !e.cleaned && (n.View.Instance.Gone || n.LastPlan.NothingLeft)
}

func (e *entry) finished() bool {
	n := e.node
	_, capacityDiffers := capacityToShow(n)
	return !n.Spec.Managed && !n.AwaitsCNI() && n.LastPlan.NothingLeft && !capacityDiffers && (n.Spec.Present || e.cleaned)
}

// request queues a node's clean-up if it is due. The node's lock is held.
func (c *cleaner) request(e *entry) {
	if !e.cleaning && (e.needsSweep() || e.finished()) {
		e.cleaning = true
		c.batcher.add(e)
	}
}

// cleanUp is retried for the whole batch if any node fails. The retry skips the nodes that are done.
func (c *cleaner) cleanUp(ctx context.Context, batch []*entry) (failed error) {
	var departed []sweep.Departed
	names := map[*entry][]string{}
	for _, e := range batch {
		n := e.node
		n.Read(func() {
			if e.needsSweep() {
				// Set cleaned before the sweep, not after. A CNINode that appears during the sweep resets it, and so
				// causes another sweep.
				e.cleaned, names[e] = true, e.names
				departed = append(departed, sweep.Departed{ID: n.InstanceID, Terminated: n.View.Instance.Gone || n.View.Instance.ID == "", Subnets: n.View.Subnets})
			}
		})
	}
	sweepErrs := c.sweeper.Instances(ctx, departed)
	for _, e := range batch {
		id := e.node.InstanceID
		if err := errors.Join(sweepErrs[id], c.cniNodes.finalize(ctx, id, names[e], sweepErrs[id])); err != nil {
			cleanUpFailures.Inc()
			e.node.Read(func() { e.cleaned = false })
			failed = err
			continue
		}
		c.registry.forgetIf(e, e.finished)
		e.node.Update(func() { e.cleaning = false })
	}
	return failed
}

// enisInUse returns the ENIs that a ledger or a pod accounts for.
func (c *cleaner) enisInUse() map[string]bool {
	inUse := map[string]bool{}
	for _, n := range c.registry.nodes() {
		n.Read(func() { n.Provider.InUse(inUse) })
	}
	for _, object := range c.network.config.Pods.List() {
		addNamed(inUse, object.(*corev1.Pod))
	}
	return inUse
}

func (c *cleaner) subnetsInUse() []string {
	subnets := sets.New[string]()
	for _, n := range c.registry.nodes() {
		n.Read(func() { subnets.Insert(n.View.Subnets...) })
	}
	return sets.List(subnets)
}
