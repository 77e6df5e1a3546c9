package cleanup

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// resource is an ENI, or an address or prefix of a Windows node, that can be released if no pod uses it.
type resource struct {
	eni   string
	block netip.Prefix
	// windowsInstance, if set, means that eni is this instance's primary one, and that only the block may go.
	windowsInstance string
}

func namesOf(resources []resource) []string {
	names := make([]string, len(resources))
	for i, r := range resources {
		switch {
		case r.windowsInstance == "":
			names[i] = r.eni
		case r.block.IsSingleIP():
			names[i] = r.block.Addr().String()
		default:
			names[i] = r.block.String()
		}
	}
	return names
}

// claims holds the ENIs and addresses that the cluster's pods used at one time.
type claims struct {
	enis      sets.Set[string]
	addresses sets.Set[netip.Addr]
}

func newClaims() claims { return claims{sets.New[string](), sets.New[netip.Addr]()} }

func (c claims) add(pod *corev1.Pod) {
	if pods.Finished(pod) {
		return
	}
	branches, _ := vpc.ParseBranches(pod.Annotations[vpc.PodENI]) // A malformed annotation still names its ENIs.
	for _, branch := range branches {
		c.enis.Insert(branch.ID)
	}
	// Count the pod's IP too. Once the chart is uninstalled, no webhook keeps the annotation from being removed.
	for _, text := range []string{pod.Annotations[vpc.IPv4Address], pod.Status.PodIP} {
		if address, ok := vpc.ParseAddress(text); ok {
			c.addresses.Insert(address)
		}
	}
}

func (c claims) has(r resource) bool {
	for address := r.block.Addr(); r.block.Contains(address); address = address.Next() {
		if c.addresses.Has(address) {
			return true
		}
	}
	return c.enis.Has(r.eni)
}

// partition compares two lists of the pods, read one cool-down apart. No other controller assigns anything while the
// lease is held, so a resource that is in neither list has been unused for the whole cool-down.
func partition(resources []resource, before, now claims) (inUse, cooling, unused []resource) {
	for _, r := range resources {
		switch {
		case now.has(r):
			inUse = append(inUse, r)
		case before.has(r):
			cooling = append(cooling, r)
		default:
			unused = append(unused, r)
		}
	}
	return inUse, cooling, unused
}

// inventory is what pod network has in EC2.
type inventory struct {
	resources []resource
	trunks    []cloud.Attached
	// notNodes names the ENIs of instances that are not nodes of this cluster, so that there is no way to see whether
	// pods use them.
	notNodes []string
	// unmanaged names the instances whose secondary addresses may be somebody else's.
	unmanaged []string
}

// takeInventory sorts the ENIs that have the cluster's tags. Instances has those of the nodes and of the ENIs, as far as EC2 knows them.
func takeInventory(nodes []node.Spec, enis []cloud.Interface, instances map[string]cloud.Instance) inventory {
	var found inventory
	isNode, trunks := sets.New[string](), map[string]cloud.Attached{}
	for _, spec := range nodes {
		instance, known := instances[spec.InstanceID]
		if !known || isNode.Has(instance.ID) {
			continue
		}
		isNode.Insert(instance.ID)
		if trunk, ok := instance.Trunk(); ok {
			trunks[trunk.ID] = trunk
		}
		switch primary, _ := instance.Primary(); {
		case spec.Resource != node.Address || instance.Gone || len(primary.Blocks) == 0:
		case !spec.Managed:
			found.unmanaged = append(found.unmanaged, instance.ID)
		default:
			for _, block := range primary.Blocks {
				found.resources = append(found.resources, resource{eni: primary.ID, block: block, windowsInstance: instance.ID})
			}
		}
	}
	for _, eni := range enis {
		trunk, isTrunk := trunks[eni.ID]
		_, onNodesTrunk := trunks[eni.Tags[vpc.TrunkTag]]
		instance, known := instances[eni.Tags[vpc.InstanceTag]]
		switch {
		case isTrunk:
			found.trunks = append(found.trunks, trunk)
		case onNodesTrunk, eni.Available && (!known || instance.Gone || isNode.Has(instance.ID)):
			address, _ := netip.ParsePrefix(eni.IPv4 + "/32") // Without an address, only an annotation can claim it.
			found.resources = append(found.resources, resource{eni: eni.ID, block: address})
		default:
			// EC2 deletes a branch even while it carries traffic, and pods outlive the deletion of their Node.
			found.notNodes = append(found.notNodes, eni.ID)
		}
	}
	return found
}
