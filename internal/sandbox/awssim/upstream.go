package awssim

import (
	"slices"
	"strconv"
)

// The tags that the AWS VPC resource controller puts on its interfaces.
const (
	TagOwner    = "eks:eni:owner"
	TagInstance = "node.k8s.amazonaws.com/instance_id"
	TagVLAN     = "vpcresources.k8s.aws/vlan-id"
	TagTrunk    = "vpcresources.k8s.aws/trunk-eni-id"
	// TagClusterPrefix is followed by the cluster's name, and has the value "owned".
	TagClusterPrefix = "kubernetes.io/cluster/"
	// ControllerOwner is the value of TagOwner.
	ControllerOwner = "eks-vpc-resource-controller"
)

func controllerTags(cluster, instance string) map[string]string {
	return map[string]string{TagOwner: ControllerOwner, TagClusterPrefix + cluster: "owned", TagInstance: instance}
}

// AddTrunk gives an instance the trunk that the VPC resource controller of a cluster would have left:
// in the instance's subnet and groups, at the highest free device index.
func (s *Sim) AddTrunk(instance, cluster string) (ENI, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := s.instances.find(instance)
	if err != nil {
		return ENI{}, err
	}
	if i.Terminated {
		return ENI{}, apiError("IncorrectInstanceState", "The instance '%s' is terminated.", instance)
	}
	a := Attachment{InstanceID: instance, DeviceIndex: s.types[i.Type].Cards[0] - 1, DeleteOnTermination: true}
	attached := s.attachedENIs(instance)
	taken := func(e *ENI) bool { return e.Attachment.Card == 0 && e.Attachment.DeviceIndex == a.DeviceIndex }
	for a.DeviceIndex > 0 && slices.ContainsFunc(attached, taken) {
		a.DeviceIndex--
	}
	return s.addJoined(ENISpec{
		SubnetID: i.SubnetID, Type: TypeTrunk, Description: "aws-k8s-trunk-eni",
		Groups: s.enis.get(i.PrimaryENI).Groups, Tags: controllerTags(cluster, instance),
	}, func(e *ENI) (*ENI, error) { return s.attach(e, a, 0) })
}

// AddBranch gives a trunk the branch that the VPC resource controller of a cluster would have left.
func (s *Sim) AddBranch(trunk, cluster string, vlan int, groups ...string) (ENI, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.findENI(trunk)
	if err != nil {
		return ENI{}, err
	}
	if err := s.checkBranchRoom(t, vlan); err != nil {
		return ENI{}, err
	}
	tags := controllerTags(cluster, t.Attachment.InstanceID)
	tags[TagVLAN], tags[TagTrunk] = strconv.Itoa(vlan), trunk
	return s.addJoined(
		ENISpec{SubnetID: t.SubnetID, Description: "aws-k8s-branch-eni", Groups: groups, Tags: tags},
		func(e *ENI) (*ENI, error) { return s.associate(t, e, vlan) })
}

// addJoined creates an interface with the INSTANCE-ATTACH permission, and calls
// join to attach or associate it. If that fails, it deletes the interface.
func (s *Sim) addJoined(spec ENISpec, join func(*ENI) (*ENI, error)) (ENI, error) {
	e, err := s.createENI(spec)
	if err != nil {
		return ENI{}, err
	}
	e.AttachPermission = s.account // emptyReply has seen this version yet
	joined, err := join(e)
	if err != nil {
		s.removeENI(e)
	}
	return copyOf(joined, err)
}
