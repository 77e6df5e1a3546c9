package cloud

import (
	"net/netip"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Instance is an EC2 instance.
type Instance struct {
	ID, Type, Zone string
	Image          string
	// LaunchedAt is when it was last started, by EC2's clock.
	LaunchedAt time.Time
	// Account is the id of the AWS account that owns the instance.
	Account string
	// Stopping is set while it is on its way to Stopped.
	Stopping bool
	// Stopped is set while it is stopped or hibernated.
	Stopped bool
	// Gone is set once it is shutting down or terminated.
	Gone bool
	// Terminated means that nothing can still be running on it.
	Terminated bool
	Interfaces []Attached
}

// Primary returns the instance's first ENI, which a terminating instance may lack.
func (i Instance) Primary() (Attached, bool) {
	return i.find(func(a Attached) bool { return a.Card == 0 && a.Index == 0 && a.Subnet != "" })
}

// Trunk returns the instance's trunk ENI.
func (i Instance) Trunk() (Attached, bool) {
	return i.find(func(a Attached) bool { return a.IsTrunk })
}

func (i Instance) find(match func(Attached) bool) (Attached, bool) {
	if at := slices.IndexFunc(i.Interfaces, match); at >= 0 {
		return i.Interfaces[at], true
	}
	return Attached{}, false
}

// Attached is an ENI attached to an instance, as DescribeInstances reports it.
type Attached struct {
	ID, Subnet string
	// Groups is sorted.
	Groups  []string
	IsTrunk bool

	AttachmentID string
	Card, Index  int
	// Settled is false while it is attaching or detaching.
	Settled             bool
	DeleteOnTermination bool

	// Address is the ENI's primary address, as a /32. It belongs to the instance.
	Address netip.Prefix
	// Blocks holds the secondary addresses, each as a /32, and the prefixes.
	Blocks   []netip.Prefix
	Tracking Tracking
}

// Tracking holds an ENI's connection-tracking timeouts in seconds; 0 is EC2's default.
type Tracking struct{ TCPEstablished, UDPStream, UDP int32 }

// Interface is an ENI.
type Interface struct {
	ID, Subnet, Owner string
	MAC, IPv4, IPv6   string
	// Groups is sorted.
	Groups []string
	Tags   map[string]string
	// Available means neither attached to an instance nor associated with a trunk.
	Available bool
}

// Subnet is a VPC subnet. IPv4 or IPv6 is the zero Prefix if the subnet has no
// such range.
type Subnet struct {
	ID, Zone   string
	IPv4, IPv6 netip.Prefix
}

func toInstance(in types.Instance) Instance {
	out := Instance{ID: aws.ToString(in.InstanceId), Type: string(in.InstanceType), Image: aws.ToString(in.ImageId), LaunchedAt: aws.ToTime(in.LaunchTime)}
	if in.Placement != nil {
		out.Zone = aws.ToString(in.Placement.AvailabilityZone)
	}
	if in.State != nil {
		out.Stopping = in.State.Name == types.InstanceStateNameStopping
		out.Stopped = in.State.Name == types.InstanceStateNameStopped
		out.Terminated = in.State.Name == types.InstanceStateNameTerminated
		out.Gone = out.Terminated || in.State.Name == types.InstanceStateNameShuttingDown
	}
	for _, eni := range in.NetworkInterfaces {
		if eni.Attachment != nil && eni.Attachment.Status != types.AttachmentStatusDetached {
			out.Interfaces = append(out.Interfaces, toAttached(eni))
		}
	}
	return out
}

func toAttached(in types.InstanceNetworkInterface) Attached {
	out := Attached{
		ID:                  aws.ToString(in.NetworkInterfaceId),
		Subnet:              aws.ToString(in.SubnetId),
		Groups:              groupIDs(in.Groups),
		IsTrunk:             aws.ToString(in.InterfaceType) == string(types.NetworkInterfaceTypeTrunk),
		AttachmentID:        aws.ToString(in.Attachment.AttachmentId),
		Card:                int(aws.ToInt32(in.Attachment.NetworkCardIndex)),
		Index:               int(aws.ToInt32(in.Attachment.DeviceIndex)),
		Settled:             in.Attachment.Status == types.AttachmentStatusAttached,
		DeleteOnTermination: aws.ToBool(in.Attachment.DeleteOnTermination),
	}
	out.Address, _ = netip.ParsePrefix(aws.ToString(in.PrivateIpAddress) + "/32")
	for _, private := range in.PrivateIpAddresses {
		if !aws.ToBool(private.Primary) && aws.ToString(private.PrivateIpAddress) != aws.ToString(in.PrivateIpAddress) {
			out.Blocks = appendAddress(out.Blocks, private.PrivateIpAddress)
		}
	}
	for _, prefix := range in.Ipv4Prefixes {
		out.Blocks = appendPrefix(out.Blocks, prefix.Ipv4Prefix)
	}
	if t := in.ConnectionTrackingConfiguration; t != nil {
		out.Tracking = Tracking{aws.ToInt32(t.TcpEstablishedTimeout), aws.ToInt32(t.UdpStreamTimeout), aws.ToInt32(t.UdpTimeout)}
	}
	return out
}

func toInterface(in types.NetworkInterface) Interface {
	out := Interface{
		ID:        aws.ToString(in.NetworkInterfaceId),
		Subnet:    aws.ToString(in.SubnetId),
		Owner:     aws.ToString(in.OwnerId),
		MAC:       aws.ToString(in.MacAddress),
		IPv4:      aws.ToString(in.PrivateIpAddress),
		IPv6:      aws.ToString(in.Ipv6Address),
		Groups:    groupIDs(in.Groups),
		Tags:      tagMap(in.TagSet),
		Available: in.Status == types.NetworkInterfaceStatusAvailable,
	}
	if out.IPv6 == "" && len(in.Ipv6Addresses) > 0 {
		out.IPv6 = aws.ToString(in.Ipv6Addresses[0].Ipv6Address)
	}
	return out
}

func toSubnet(in types.Subnet) Subnet {
	out := Subnet{ID: aws.ToString(in.SubnetId), Zone: aws.ToString(in.AvailabilityZone)}
	out.IPv4, _ = netip.ParsePrefix(aws.ToString(in.CidrBlock))
	for _, block := range in.Ipv6CidrBlockAssociationSet {
		if state := block.Ipv6CidrBlockState; state == nil || state.State == types.SubnetCidrBlockStateCodeAssociated {
			out.IPv6, _ = netip.ParsePrefix(aws.ToString(block.Ipv6CidrBlock))
		}
	}
	return out
}

func groupIDs(groups []types.GroupIdentifier) []string {
	ids := make([]string, len(groups))
	for i, group := range groups {
		ids[i] = aws.ToString(group.GroupId)
	}
	slices.Sort(ids)
	return ids
}
