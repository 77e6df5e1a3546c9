package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
)

// View is what EC2 last showed of an instance.
type View struct {
	// ReadAt is when that read began; zero before the first.
	ReadAt   time.Time
	Instance cloud.Instance
	// Subnet is where its pods' addresses come from.
	Subnet cloud.Subnet
	// Subnets holds every subnet in which it has been seen to have an ENI, or was meant to.
	Subnets []string
	// Missing records that the last read did not find the instance, its primary ENI or its subnet, and when to read
	// again.
	Missing ledger.Backoff
	// Failure is why the last read failed.
	Failure cause.Problem

	// unusableDefaultSubnet is the subnet of the default ENIConfig, if the instance can have no ENI there.
	unusableDefaultSubnet string
}

// NoTrunkRequested is the problem of a Linux node that is not managed.
var NoTrunkRequested = cause.NoTrunkRequested.Because("the node has not asked for a trunk ENI; the VPC CNI does so when ENABLE_POD_ENI is true")

// Placement returns where the node's ordinary pods go, which is where its trunk and branches belong.
func (n *Node) Placement() Placement {
	primary, _ := n.View.Instance.Primary()
	asked := n.Spec.Placement
	// An ENIConfig named "default" can exist while custom networking is off. Ignore it if the CNI has put pod addresses
	// on the primary ENI, or if its subnet is in another zone: neither could be so with custom networking on.
	if n.Spec.UsesDefaultENIConfig && (len(primary.Blocks) > 0 || asked.Subnet == n.View.unusableDefaultSubnet) {
		asked = Placement{}
	}
	if len(asked.Groups) == 0 {
		asked.Groups = primary.Groups
	}
	return Placement{Subnet: cmp.Or(asked.Subnet, primary.Subnet), Groups: asked.Groups}
}

// SubnetKnown reports whether EC2 has described the subnet that Placement names.
func (n *Node) SubnetKnown() bool {
	return n.View.Subnet.ID != "" && n.View.Subnet.ID == n.Placement().Subnet
}

func (n *Node) lacksSubnet() bool {
	return (n.Spec.Managed || n.AwaitsCNI()) && !n.View.Instance.Gone && !n.SubnetKnown()
}

// Obstacle returns what keeps the node from serving any pod. usable is true if nothing does. While the first read of
// EC2 is still under way, usable is false and there is no problem to report.
func (n *Node) Obstacle() (problem cause.Problem, usable bool) {
	switch {
	case !n.Spec.Present || n.View.Instance.Gone:
		return cause.NodeGone.Because("the node has gone"), false
	case !n.Spec.Managed:
		return NoTrunkRequested, false
	case n.Spec.ENIConfigProblem.Exists():
		return n.Spec.ENIConfigProblem, false
	case !n.SubnetKnown():
		return cmp.Or(n.View.Failure, n.View.Missing.Problem), false
	}
	return problem, true
}

// SubnetsToDescribe returns the subnets that Observe needs to know about, given the instance as EC2 now shows it.
func (n *Node) SubnetsToDescribe(instance cloud.Instance) []string {
	if !n.Spec.Managed && !n.AwaitsCNI() {
		return nil
	}
	primary, _ := instance.Primary()
	ids := []string{n.Spec.Placement.Subnet}
	if n.Spec.Placement.Subnet == "" || n.Spec.UsesDefaultENIConfig {
		ids = append(ids, primary.Subnet)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

// Observe records a read of EC2. subnets has an entry for each that was looked for, which is zero if it was not found.
func (n *Node) Observe(read Read, subnets map[string]cloud.Subnet, now time.Time) {
	v, instance := &n.View, read.Instance
	v.ReadAt, v.Failure = read.Began, cause.Problem{}
	_, hasPrimary := instance.Primary()
	if hasPrimary || instance.Gone {
		v.Instance = instance
	}
	for _, eni := range instance.Interfaces {
		v.addSubnet(eni.Subnet)
	}
	if fallback, asked := subnets[n.Spec.Placement.Subnet]; n.Spec.UsesDefaultENIConfig && asked && hasPrimary {
		if v.unusableDefaultSubnet = ""; fallback.ID == "" || fallback.Zone != instance.Zone {
			v.unusableDefaultSubnet = n.Spec.Placement.Subnet
		}
	}

	id := n.Placement().Subnet
	switch subnet, asked := subnets[id]; {
	case instance.ID == "":
		v.Missing.Record(cause.Other.Because("EC2 does not list instance %s", n.InstanceID), now)
	case instance.Gone:
		v.Missing = ledger.Backoff{}
	case !hasPrimary:
		v.Missing.Record(cause.Other.Because("EC2 shows no primary ENI on instance %s", n.InstanceID), now)
	case subnet.ID != "":
		v.Subnet, v.Missing = subnet, ledger.Backoff{}
		v.addSubnet(subnet.ID)
	case asked:
		v.Missing.Record(cause.SubnetNotInVPC.Because("EC2 does not list subnet %s in the VPC that --vpc-id names", id), now)
	}
	n.Provider.Observe(read, now)
}

func (v *View) addSubnet(id string) {
	if id != "" && !slices.Contains(v.Subnets, id) {
		v.Subnets = append(slices.Clip(v.Subnets), id)
	}
}
