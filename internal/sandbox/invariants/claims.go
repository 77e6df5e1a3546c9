package invariants

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// An assignment is a claim, which is a branch ENI or Windows address named in a
// pod's annotation, that matches EC2's history: the pod really had that
// resource on that instance.
type assignment struct {
	claim
	pod      *pod
	instance string
	// voided is when someone other than the controller took the resource away, or
	// zero.
	voided time.Time
}

// checkClaim compares an annotation with the state of EC2 at the time it was
// written, and then checks the later changes to its resource. It returns nil if
// the pod cannot be shown to have used the resource.
func (a *audit) checkClaim(p *pod, cl claim) *assignment {
	// A node's name can be reused, so more than one instance may have had it.
	instances := a.instancesOf(p.node, p.created, cl.seen)
	if len(instances) == 0 {
		a.report(BadAnnotation, "%s has %s, but its node %q is unknown", p, cl, p.node)
		return nil
	}
	var why string
	for _, instance := range instances {
		t := &assignment{claim: cl, pod: p, instance: instance}
		// A Windows address belongs to the instance's primary ENI.
		history := a.history[a.primary[instance]]
		if !cl.windows() {
			history = a.history[cl.branch.ENI]
		}
		var fits []int
		if fits, why = a.fittingVersions(t, history); len(fits) == 0 {
			continue
		}
		// start is the version of the interface that the pod is taken to have got.
		start := a.checkGroups(t, history, fits)
		if !cl.used {
			return nil
		}
		a.checkLaterChanges(t, history[start+1:])
		return t
	}
	a.report(BadAnnotation, "%s has %s, which %s", p, cl, why)
	return nil
}

// fittingVersions returns the indexes in history of the interface's versions
// that match the annotation and were current when it may have been written. If
// there is none, why describes the mismatch.
func (a *audit) fittingVersions(t *assignment, history []awssim.Change) (fits []int, why string) {
	why = a.mismatch(t, nil)
	for i, change := range history {
		if change.Time.After(t.seen) {
			break
		}
		// Skip a version that was replaced before the annotation can have been
		// written. A controller cannot know of an instance's termination at once, so
		// the version from before a termination still counts.
		if i+1 < len(history) && history[i+1].Time.Before(t.notBefore) && !history[i+1].Termination {
			continue
		}
		if why = a.mismatch(t, change.After); why == "" {
			fits = append(fits, i)
		}
	}
	return fits, why
}

// mismatch describes how an interface differs from what an annotation says, or
// returns "" if they agree.
func (a *audit) mismatch(t *assignment, e *awssim.ENI) string {
	if e == nil {
		return "does not exist"
	}
	if t.windows() {
		return a.addressMismatch(t, e)
	}
	b := t.branch
	switch {
	case e.Association == nil:
		return "is not associated with a trunk"
	case e.Association.InstanceID != t.instance:
		return fmt.Sprintf("is on the trunk of %s, not of %s", e.Association.InstanceID, t.instance)
	case e.Association.VLAN != b.VLAN:
		return fmt.Sprintf("is on VLAN %d, not %d", e.Association.VLAN, b.VLAN)
	case b.Association != "" && b.Association != e.Association.ID:
		return fmt.Sprintf("has association %s, not %s", e.Association.ID, b.Association)
	case b.MAC != e.MAC:
		return fmt.Sprintf("has MAC address %s, not %q", e.MAC, b.MAC)
	case b.IPv4 != e.PrivateIP.String():
		return fmt.Sprintf("has address %s, not %q", e.PrivateIP, b.IPv4)
	case b.IPv6 != "" && b.IPv6 != e.IPv6.String():
		return fmt.Sprintf("does not have address %s", b.IPv6)
	case b.SubnetCIDR != a.subnetCIDR(e).String():
		return fmt.Sprintf("is in subnet %s, not %q", a.subnetCIDR(e), b.SubnetCIDR)
	}
	return ""
}

// addressMismatch is mismatch for a Windows address. A secondary address must
// have its subnet's mask, and an address from a delegated prefix must have /32.
func (a *audit) addressMismatch(t *assignment, e *awssim.ENI) string {
	addr, bits := t.address.Addr(), 32
	if slices.Contains(e.SecondaryIPs, addr) {
		bits = a.subnetCIDR(e).Bits()
	} else if !slices.ContainsFunc(e.Prefixes, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return "is not assigned to " + t.instance
	}
	if t.address.Bits() != bits {
		return fmt.Sprintf("has mask /%d, not /%d", bits, t.address.Bits())
	}
	return ""
}

func (a *audit) subnetCIDR(e *awssim.ENI) netip.Prefix {
	subnet, _ := a.sim.Subnet(e.SubnetID)
	return subnet.CIDR
}

// checkLaterChanges checks the changes to a resource after its pod got it. The
// controller must not take it from a live pod, delete it during its cool-down,
// or give it the wrong groups.
func (a *audit) checkLaterChanges(t *assignment, changes []awssim.Change) {
	for _, change := range changes {
		holds := a.mismatch(t, change.After) == ""
		switch {
		case change.Action == "":
			// No API call made this change, so the controller is not to blame.
			if !holds {
				t.voided = change.Time
				return
			}
		case holds:
			if !t.windows() && !sameSet(change.Before.Groups, change.After.Groups) {
				a.checkGroupChange(t, change)
			}
		case a.liveAfter(t.pod, change.Time):
			a.report(InUse, "%s at %s took %s from live %s", change.Action, clock(change.Time), t.claim, t.pod)
			return
		case change.After == nil && a.cooling(t.pod, t.claim, change.Time):
			a.report(CoolDown, "%s was deleted at %s, though %s was live at %s", t.claim, clock(change.Time), t.pod, clock(t.pod.liveAt))
		}
	}
}
