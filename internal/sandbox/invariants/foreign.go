package invariants

import (
	"maps"
	"slices"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// How the VPC CNI tags its interfaces.
const (
	cniOwner      = "amazon-vpc-cni"
	cniClusterTag = "cluster.k8s.amazonaws.com/name"
)

// The only tags that the controller may change, and only on its branches.
const (
	podNamespaceTag = "berth.dev/pod-namespace"
	podNameTag      = "berth.dev/pod-name"
)

// checkForeign reports every API call that changed something which the
// controller does not own or must not change.
func (a *audit) checkForeign() {
	for _, change := range a.changes {
		if change.Action == "" {
			continue
		}
		if !a.mayChange(change) {
			a.report(Foreign, "%s at %s changed %s, which is not the controller's", change.Action, clock(change.Time), change.ID)
		} else if what := fixedPart(change); what != "" {
			a.report(Foreign, "%s at %s changed the %s of %s, which must stay as they are", change.Action, clock(change.Time), what, change.ID)
		} else if host := hostOf(change.After); host != "" && host != hostOf(change.Before) && !a.isNode[host] {
			a.report(Foreign, "%s at %s joined %s to %s, which is not a node", change.Action, clock(change.Time), change.ID, host)
		}
	}
}

// fixedPart returns "groups" or "tags" if a change altered those where the
// controller must not, even on its own interfaces. Otherwise it returns "".
func fixedPart(change awssim.Change) string {
	before, after := change.Before, change.After
	if before == nil || after == nil {
		return ""
	}
	// A call can land just after a branch has left its trunk.
	isBranch := before.Type == awssim.TypeBranch || before.Tags[awssim.TagTrunk] != ""
	if !isBranch && !sameSet(before.Groups, after.Groups) {
		return "groups"
	}
	fixedTags := func(e *awssim.ENI) map[string]string {
		tags := maps.Clone(e.Tags)
		if isBranch {
			delete(tags, podNamespaceTag)
			delete(tags, podNameTag)
		}
		return tags
	}
	if !maps.Equal(before.Tags, after.Tags) && !maps.Equal(fixedTags(before), fixedTags(after)) {
		return "tags"
	}
	return ""
}

// hostOf returns the instance that an interface serves, if any.
func hostOf(e *awssim.ENI) string {
	switch {
	case e != nil && e.Attachment != nil:
		return e.Attachment.InstanceID
	case e != nil && e.Association != nil:
		return e.Association.InstanceID
	}
	return ""
}

// mayChange reports whether the controller is allowed to make a change. It may
// change the interfaces that it or an earlier controller created, assign and
// unassign the addresses of Windows nodes, and delete leaked interfaces.
func (a *audit) mayChange(change awssim.Change) bool {
	e := change.Before
	switch {
	case e == nil:
		return change.After != nil // a new interface, not another resource's tags
	case e.ViaAPI:
		return true
	case e.VPCID != a.sim.VPC():
		return false
	case e.IsPrimary():
		instance, _ := a.sim.Instance(hostOf(e))
		return instance.Windows && a.isNode[instance.ID] &&
			(change.Action == "AssignPrivateIpAddresses" || change.Action == "UnassignPrivateIpAddresses")
	}
	return a.inherited(e) || change.After == nil && a.sweepable(e)
}

// inherited reports whether an earlier controller of this cluster left the interface.
func (a *audit) inherited(e *awssim.ENI) bool {
	if e.Tags[awssim.TagOwner] == awssim.ControllerOwner && a.hasClusterTag(e) {
		return true
	}
	// An old branch may lack those tags, and be identified only by the tag that
	// names its trunk.
	return slices.ContainsFunc(a.history[e.Tags[awssim.TagTrunk]], func(trunk awssim.Change) bool {
		return a.isNode[hostOf(trunk.After)]
	})
}

func (a *audit) hasClusterTag(e *awssim.ENI) bool {
	return e.Tags[awssim.TagClusterPrefix+a.opts.Cluster] == "owned"
}

// sweepable reports whether an interface is a leak that the controller may
// delete: it is unattached, the controller or the VPC CNI created it, and it
// belongs to this cluster or to a node that has gone.
func (a *audit) sweepable(e *awssim.ENI) bool {
	owner := e.Tags[awssim.TagOwner]
	return e.Status() == awssim.StatusAvailable && (owner == awssim.ControllerOwner || owner == cniOwner) &&
		(a.hasClusterTag(e) || e.Tags[cniClusterTag] == a.opts.Cluster || a.nodeIsGone(e.Tags[awssim.TagInstance]))
}

func (a *audit) nodeIsGone(id string) bool {
	instance, _ := a.sim.Instance(id)
	return a.isNode[id] && (a.removed[id] || instance.Terminated)
}
