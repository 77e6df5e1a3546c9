package cleanup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// readEC2 returns the ENIs and addresses that can be released if no pod uses them. It adds everything else that it
// finds to the report, and sets DeleteOnTermination on trunks that lack it.
func (r *run) readEC2(ctx context.Context, c cluster) ([]resource, error) {
	r.config.Progress("Looking for the cluster's ENIs and addresses")
	var enis []cloud.Interface
	err := retry(ctx, func(bool) (err error) {
		// No subnet can be left out: a leak may be in one that no node uses any more.
		enis, err = r.config.EC2.Interfaces(ctx, cloud.InterfaceQuery{Tag: vpc.OwnerTag, Values: []string{vpc.OwnerController}})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listing ENIs, so unused ENIs and addresses stay: %w", err)
	}
	enis = slices.DeleteFunc(enis, func(eni cloud.Interface) bool { return !vpc.OfCluster(eni.Tags, r.config.Cluster) })
	instances, err := r.readInstances(ctx, c, enis)
	if err != nil {
		return nil, fmt.Errorf("reading the nodes' instances, so unused ENIs and addresses stay: %w", err)
	}

	found := takeInventory(c.nodes, enis, instances)
	r.report.leave(NotANode, found.notNodes...)
	r.report.leave(NoWindowsIPAM, found.unmanaged...)
	each(found.trunks, func(trunk cloud.Attached) {
		// A controller that stopped just after the attach has left a trunk that would outlast its instance.
		if !trunk.DeleteOnTermination {
			if err := retry(ctx, func(bool) error { return r.config.EC2.DeleteOnTermination(ctx, trunk.ID, trunk.AttachmentID) }); err != nil {
				r.report.fail("have trunks deleted with their instances", err, trunk.ID)
				return
			}
		}
		r.report.leave(Trunk, trunk.ID)
	})
	return found.resources, nil
}

// readInstances describes the instances of the nodes and ENIs. It returns an error if the region, account or VPC seems
// wrong, because the clean-up would then find nothing and report success.
func (r *run) readInstances(ctx context.Context, c cluster, enis []cloud.Interface) (instances map[string]cloud.Instance, err error) {
	ofNodes, ofENIs := sets.New[string](), sets.New[string]()
	for _, spec := range c.nodes {
		ofNodes.Insert(spec.InstanceID)
	}
	for _, eni := range enis {
		ofENIs.Insert(eni.Tags[vpc.InstanceTag])
	}
	ofNodes.Delete("")
	err = retry(ctx, func(bool) (err error) {
		instances, err = r.config.EC2.Instances(ctx, sets.List(ofENIs.Delete("").Union(ofNodes)))
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(ofNodes) > 0 && len(instances) == 0 {
		return nil, errors.New("EC2 knows none of them; check the region and the account")
	}

	subnets := sets.New[string]()
	for id := range ofNodes {
		if primary, ok := instances[id].Primary(); ok {
			subnets.Insert(primary.Subnet)
		}
	}
	var inVPC map[string]cloud.Subnet
	err = retry(ctx, func(bool) (err error) {
		inVPC, err = r.config.EC2.Subnets(ctx, sets.List(subnets))
		return err
	})
	if err == nil && len(subnets) > 0 && len(inVPC) == 0 {
		err = errors.New("none of them is in the VPC that was given")
	}
	return instances, err
}

// release deletes the ENIs, and unassigns each Windows node's addresses in one call.
func (r *run) release(ctx context.Context, unused []resource) {
	byENI := map[string][]resource{}
	for _, res := range unused {
		byENI[res.eni] = append(byENI[res.eni], res)
	}
	each(slices.Sorted(maps.Keys(byENI)), func(eni string) {
		if group := byENI[eni]; group[0].windowsInstance != "" {
			r.report.record(Address, r.unassign(ctx, group), namesOf(group)...)
			return
		}
		r.report.record(ENI, retry(ctx, func(bool) error { return r.config.EC2.DeleteInterface(ctx, eni) }), eni)
	})
}

// unassign releases addresses and prefixes, which must all be on one Windows node.
func (r *run) unassign(ctx context.Context, group []resource) error {
	eni, instance := group[0].eni, group[0].windowsInstance
	var blocks []netip.Prefix
	for _, res := range group {
		blocks = append(blocks, res.block)
	}
	return retry(ctx, func(again bool) error {
		// The last call may have taken effect, and EC2 refuses one that names an address which is not assigned.
		if again {
			found, err := r.config.EC2.Instances(ctx, []string{instance})
			if err != nil {
				return err
			}
			primary, _ := found[instance].Primary()
			if blocks = slices.DeleteFunc(blocks, func(b netip.Prefix) bool { return !slices.Contains(primary.Blocks, b) }); len(blocks) == 0 {
				return nil
			}
		}
		return r.config.EC2.Unassign(ctx, eni, blocks)
	})
}
