package invariants

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// Leaks checks the present state against invariant 4. Work in progress looks
// like a leak, so poll until the result is empty.
func (c *Checker) Leaks() []Violation {
	a := c.newAudit()
	holders := map[string][]*pod{}
	for _, p := range a.pods {
		for _, cl := range p.claims {
			holders[cl.String()] = append(holders[cl.String()], p)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(a.history)) {
		e := a.history[id][len(a.history[id])-1].After
		switch {
		case e == nil:
		case e.ViaAPI:
			if why := a.unaccounted(e); why != "" && !slices.ContainsFunc(holders[id], a.liveNow) {
				a.report(Leak, "%s (%s) %s", id, e.Description, why)
			}
		case e.IsPrimary() && a.opts.MaxSpareAddresses > 0:
			a.checkSpareAddresses(e, holders)
		}
	}
	return a.found
}

// unaccounted says why an interface is neither a node's trunk nor a spare, or returns "".
func (a *audit) unaccounted(e *awssim.ENI) string {
	switch {
	case e.Type == awssim.TypeTrunk && e.Attachment != nil:
		return ""
	case e.Type == awssim.TypeTrunk:
		return "is a trunk that is not attached"
	case e.Association == nil:
		return "has no live pod and no trunk"
	case a.opts.NoSpares:
		return "has no live pod"
	case a.nodeIsGone(hostOf(e)):
		return "has no live pod, and its node has gone"
	}
	for _, tag := range [][2]string{
		{awssim.TagOwner, awssim.ControllerOwner},
		{awssim.TagClusterPrefix + a.opts.Cluster, "owned"},
		{awssim.TagInstance, e.Association.InstanceID},
		{awssim.TagTrunk, e.Association.TrunkID},
		{awssim.TagVLAN, strconv.Itoa(e.Association.VLAN)},
	} {
		if key, want := tag[0], tag[1]; e.Tags[key] != want {
			return fmt.Sprintf("has no live pod, and its tag %s is %q, not %q", key, e.Tags[key], want)
		}
	}
	return ""
}

func (a *audit) checkSpareAddresses(e *awssim.ENI, holders map[string][]*pod) {
	if instance, _ := a.sim.Instance(hostOf(e)); !instance.Windows || !a.isNode[instance.ID] {
		return
	}
	addrs := slices.Clone(e.SecondaryIPs)
	for _, prefix := range e.Prefixes {
		for addr := prefix.Addr(); prefix.Contains(addr); addr = addr.Next() {
			addrs = append(addrs, addr)
		}
	}
	spare := slices.DeleteFunc(addrs, func(addr netip.Addr) bool {
		return slices.ContainsFunc(holders[claim{address: netip.PrefixFrom(addr, 32)}.String()], a.liveNow)
	})
	if len(spare) > a.opts.MaxSpareAddresses {
		a.report(Leak, "%s holds %d addresses that no live pod has, and may hold %d", hostOf(e), len(spare), a.opts.MaxSpareAddresses)
	}
}
