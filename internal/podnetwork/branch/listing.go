package branch

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/sweep"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

func (p *provider) trunkOf(instance cloud.Instance) string {
	if trunk, ok := instance.Trunk(); ok {
		return trunk.ID
	}
	return p.trunkID
}

func (p *provider) Listing(instance cloud.Instance) node.Listing {
	// A trunk that is still being set up has no branches to list.
	id := p.trunkOf(instance)
	if id == "" || id == p.setUp.eni.ID {
		return node.Listing{}
	}
	trunk, _ := instance.Trunk()
	primary, _ := instance.Primary()
	subnets := slices.Concat(p.node.View.Subnets, p.otherSubnets, []string{primary.Subnet, trunk.Subnet})
	if vpc.IsSubnetID(p.node.Spec.Placement.Subnet) {
		subnets = append(subnets, p.node.Spec.Placement.Subnet)
	}
	return node.Listing{Trunk: id, Subnets: slices.DeleteFunc(subnets, func(id string) bool { return id == "" }), SearchVPC: p.searchVPC}
}

func (p *provider) Observe(read node.Read, now time.Time) {
	hadTrunk := p.trunkID != ""
	if id := p.trunkOf(read.Instance); id != p.trunkID {
		// Branches that were created while the first trunk was being attached already have its id in their tag, so
		// their builds stay valid.
		if hadTrunk || id != p.setUp.eni.ID {
			p.trunkSince = now
		}
		p.trunkID = id
	}

	found := make([]ledger.Found, len(read.Branches))
	for i, eni := range read.Branches {
		lacksIPv6 := eni.Subnet == p.node.View.Subnet.ID && p.node.View.Subnet.IPv6.IsValid() && eni.IPv6 == ""
		found[i] = ledger.Found{Branch: branchOf(eni, vpc.VLANOf(eni.Tags)), UpToDate: !eni.Available && !lacksIPv6 && p.config.Tagger.HasExtra(eni.Tags)}
		if !slices.Contains(p.node.View.Subnets, eni.Subnet) && !slices.Contains(p.otherSubnets, eni.Subnet) {
			p.otherSubnets = append(p.otherSubnets, eni.Subnet)
		}
	}
	p.ledger.Observe(found, read.Began, now)

	// A node whose ENIConfig has been edited can have branches in a subnet that nothing names any more.
	adopted := !hadTrunk && p.trunkID != "" && p.trunkID != p.setUp.eni.ID
	trunk, _ := read.Instance.Trunk()
	if read.WholeVPC {
		p.searchVPC = false
	} else if p.trunkID != "" && (p.ledger.HasUnlisted() || adopted && trunk.Subnet != p.node.Placement().Subnet) {
		p.searchVPC = true
	}
	// Read again later, because the first listing may not show the previous controller's last changes yet.
	if adopted || p.searchVPC {
		p.ledger.Relist(now.Add(p.Cooldown()))
	}
	// Somebody else may have changed a branch's groups.
	for _, pod := range p.ledger.ServedPods() {
		p.PodChanged(pod)
	}
}

func branchOf(eni cloud.Interface, vlan int) ledger.Branch {
	return ledger.Branch{
		Branch: vpc.Branch{ID: eni.ID, MAC: eni.MAC, IPv4: eni.IPv4, IPv6: eni.IPv6, VLAN: vlan},
		Subnet: eni.Subnet, Groups: eni.Groups,
		TaggedFor: types.NamespacedName{Namespace: eni.Tags[vpc.PodNamespaceTag], Name: eni.Tags[vpc.PodNameTag]},
	}
}

func (p *provider) InUse(enis map[string]bool) {
	instance := p.node.InstanceID
	if p.setUp.eni.ID != "" || p.setUp.spec.Token != "" {
		enis[cmp.Or(p.setUp.eni.ID, sweep.UnansweredCreateKey(instance, 0))] = true
	}
	for _, entry := range p.ledger.Entries() {
		enis[cmp.Or(entry.Resource.ID, sweep.UnansweredCreateKey(instance, entry.Resource.VLAN))] = true
	}
}

func (p *provider) Describe(detail *node.Detail) {
	d := &node.TrunkDetail{
		TrunkENIID: p.trunkID, InstanceID: p.node.InstanceID,
		PodToBranchENI: map[types.UID][]vpc.Branch{}, SecurityGroups: map[string][]string{},
	}
	for _, e := range p.ledger.Entries() {
		branch := e.Resource.Branch
		if subnet := p.node.View.Subnet; e.Resource.Subnet == subnet.ID {
			branch.SubnetCIDR, branch.SubnetV6CIDR = cidr(subnet.IPv4), cidr(subnet.IPv6)
		}
		switch e.State {
		case ledger.Assigned:
			d.PodToBranchENI[e.Pod] = append(d.PodToBranchENI[e.Pod], branch)
			d.SecurityGroups[branch.ID] = e.Resource.Groups
		case ledger.Cooling, ledger.Deleting:
			d.DeleteQueue = append(d.DeleteQueue, branch)
		case ledger.Spare:
			d.SpareBranches = append(d.SpareBranches, branch)
		}
	}
	detail.Branches = d
}
