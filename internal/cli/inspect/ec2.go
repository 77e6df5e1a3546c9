package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cniv1alpha1 "github.com/berth-k8s/berth/api/cni/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	netnode "github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// ec2View holds what was read from EC2 with the user's own credentials.
type ec2View struct {
	client *cloud.Client
	vpc    string
	// enis maps the id of each ENI that was asked about, and exists, to the ids of
	// its security groups.
	enis map[string][]string
	// groups lists the VPC's security groups. Only its first call asks EC2.
	groups func() ([]cloud.SecurityGroup, error)
}

// listGroups is groups in the form that the policy store's Resolve takes. The
// listing uses the context that readEC2 was given.
func (v *ec2View) listGroups(context.Context) ([]cloud.SecurityGroup, error) { return v.groups() }

const wrongAccount = "this shell's AWS credentials may be for another account or region"

// readEC2 reads the security groups of the ENIs in macs, which maps ids to MAC
// addresses, and finds the cluster's VPC. holders are the pods that have the
// ENIs. It fails if EC2 knows none of the cluster's ENIs and instances: with
// credentials for another account, every ENI would appear to have been deleted.
func (c Cluster) readEC2(ctx context.Context, options cloud.Options, macs map[string]string, holders []*corev1.Pod) (*ec2View, error) {
	instances, zone := c.someInstances(ctx, holders)
	options.CallTimeout = c.Config.Timeout
	ec2, err := cloud.NewForUser(ctx, options, zone)
	if err != nil {
		return nil, err
	}
	memberships, err := ec2.Memberships(ctx, macs)
	if err != nil {
		return nil, err
	}
	view := &ec2View{client: ec2, enis: make(map[string][]string, len(memberships))}
	for id, membership := range memberships {
		view.enis[id], view.vpc = membership.Groups, membership.VPC
	}
	if view.vpc == "" {
		if view.vpc, err = ec2.VPCOfInstances(ctx, instances); err != nil {
			return nil, err
		}
	}
	if view.vpc == "" && len(macs)+len(instances) > 0 {
		return nil, errors.New("EC2 knows none of the ENIs and instances that it was asked about, so " + wrongAccount)
	}
	if view.vpc = cmp.Or(options.VPC, view.vpc); view.vpc == "" {
		return nil, errors.New("no node shows which VPC the cluster is in")
	}
	view.groups = sync.OnceValues(func() ([]cloud.SecurityGroup, error) {
		groups, err := ec2.SecurityGroupsIn(ctx, view.vpc)
		// Every VPC has a default group, so an empty list means a wrong VPC.
		if err == nil && len(groups) == 0 {
			err = fmt.Errorf("EC2 does not know %s, so that id is wrong or %s", view.vpc, wrongAccount)
		}
		return groups, err
	})
	return view, nil
}

// someInstances returns instance ids from which to find the cluster's VPC, and
// a zone from which to find its region. It reads the node of the first pod in
// holders or, failing that, every node. It returns nothing if the user may not
// read nodes.
func (c Cluster) someInstances(ctx context.Context, holders []*corev1.Pod) (ids []string, zone string) {
	var found []corev1.Node
	if len(holders) > 0 {
		found, _ = c.nodes(ctx, client.MatchingFields{"metadata.name": holders[0].Spec.NodeName})
	}
	if len(found) == 0 {
		found, _ = c.nodes(ctx)
	}
	for i := range found {
		if id := nodes.InstanceID(&found[i]); id != "" {
			ids, zone = append(ids, id), cmp.Or(zone, nodes.Zone(&found[i]))
		}
	}
	return ids, zone
}

// nodeGroups returns, by node name, the security groups that a branch ENI gets
// when no policy selects its pod. It covers only the nodes of the given pods,
// which have a branch ENI although no policy selects them. What it cannot read
// is recorded in g.
func (c Cluster) nodeGroups(ctx context.Context, g *gaps, ec2 *cloud.Client, unselected []*corev1.Pod) map[string][]string {
	if len(unselected) == 0 {
		return nil
	}
	specs := c.nodeSpecs(ctx, g, unselected)
	var ids []string
	for spec := range maps.Values(specs) {
		ids = append(ids, spec.InstanceID)
	}
	instances, err := ec2.Instances(ctx, ids)
	if err != nil {
		g.notes = append(g.notes, "the nodes' own security groups are not known: "+err.Error())
		return nil
	}
	groups := map[string][]string{}
	for name, spec := range specs {
		if instance, listed := instances[spec.InstanceID]; listed {
			groups[name] = (&netnode.Node{Spec: spec, View: netnode.View{Instance: instance}}).Placement().Groups
		}
	}
	return groups
}

// nodeSpecs returns pod network's view of the given pods' nodes, by name. It
// leaves out a node that is not an EC2 instance, or whose ENIConfig is missing
// or invalid.
func (c Cluster) nodeSpecs(ctx context.Context, g *gaps, of []*corev1.Pod) map[string]netnode.Spec {
	var which []client.ListOption
	if len(of) == 1 {
		which = append(which, client.MatchingFields{"metadata.name": of[0].Spec.NodeName})
	}
	all, err := c.nodes(ctx, which...)
	if !g.read("nodes", err) {
		return nil
	}
	cniNodes, placements := c.cniNodes(ctx, g, which...), map[string]netnode.Placement{}
	err = eachPage(ctx, c.Client, func(page *cniv1alpha1.ENIConfigList) {
		for _, config := range page.Items {
			placement := netnode.Placement{Subnet: vpc.CleanID(config.Spec.Subnet)}
			for _, group := range config.Spec.SecurityGroups {
				placement.Groups = append(placement.Groups, vpc.CleanID(group))
			}
			placement.Groups = slices.Compact(slices.Sorted(slices.Values(placement.Groups)))
			placements[config.Name] = placement
		}
	})
	if !g.read("ENIConfigs", err) || cniNodes == nil {
		return nil
	}
	wanted, specs := map[string]bool{}, map[string]netnode.Spec{}
	for _, pod := range of {
		wanted[pod.Spec.NodeName] = true
	}
	const windowsIPAM = false // Only Linux nodes have branch ENIs.
	for i := range all {
		spec := netnode.SpecOf(&all[i], cniNodes[all[i].Name], windowsIPAM, func(name string) (netnode.Placement, bool) {
			placement, found := placements[name]
			return placement, found
		})
		if wanted[all[i].Name] && spec.InstanceID != "" && !spec.ENIConfigProblem.Exists() {
			specs[all[i].Name] = spec
		}
	}
	return specs
}

// cniNodes returns the specs of CNINodes by name, or nil if they cannot be
// read.
func (c Cluster) cniNodes(ctx context.Context, g *gaps, which ...client.ListOption) map[string]v1alpha1.CNINodeSpec {
	specs := map[string]v1alpha1.CNINodeSpec{}
	if !g.read("CNINodes", eachPage(ctx, c.Client, func(page *v1alpha1.CNINodeList) {
		for _, cniNode := range page.Items {
			specs[cniNode.Name] = cniNode.Spec
		}
	}, which...)) {
		return nil
	}
	return specs
}
