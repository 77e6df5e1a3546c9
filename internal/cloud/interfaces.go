package cloud

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// InterfaceSpec describes an ENI to create. Token is the client token: sending
// the same spec again returns the same ENI.
type InterfaceSpec struct {
	Token               string
	Subnet, Description string
	Groups              []string
	Tags                map[string]string
	Trunk               bool
	// IPv6 asks for an IPv6 address, which a subnet may not assign by itself.
	IPv6     bool
	Tracking Tracking
}

// CreateInterface creates an ENI with its tags in one call, so that none is ever left untagged.
func (c *Client) CreateInterface(ctx context.Context, spec InterfaceSpec) (Interface, error) {
	// EC2 would fall back on the VPC's default group.
	if len(spec.Groups) == 0 || slices.Contains(spec.Groups, "") {
		return Interface{}, &Error{Action: createInterface.name, Message: "a security group id is missing", kind: ErrGroupsRejected}
	}
	tags := types.TagSpecification{ResourceType: types.ResourceTypeNetworkInterface, Tags: sortedTags(spec.Tags)}
	in := &ec2.CreateNetworkInterfaceInput{
		ClientToken: &spec.Token, SubnetId: &spec.Subnet, Description: &spec.Description,
		Groups: spec.Groups, TagSpecifications: []types.TagSpecification{tags},
	}
	if spec.Trunk {
		in.InterfaceType = types.NetworkInterfaceCreationTypeTrunk
	}
	if spec.IPv6 {
		in.Ipv6AddressCount = aws.Int32(1)
	}
	if t := spec.Tracking; t != (Tracking{}) {
		in.ConnectionTrackingSpecification = &types.ConnectionTrackingSpecificationRequest{
			TcpEstablishedTimeout: unlessZero(t.TCPEstablished), UdpStreamTimeout: unlessZero(t.UDPStream), UdpTimeout: unlessZero(t.UDP),
		}
	}
	out, err := call(ctx, c, createInterface, c.user.CreateNetworkInterface, in)
	if err != nil {
		return Interface{}, err
	}
	if out.NetworkInterface == nil || out.NetworkInterface.NetworkInterfaceId == nil {
		return Interface{}, incomplete(createInterface, "an ENI")
	}
	return toInterface(*out.NetworkInterface), nil
}

func unlessZero(n int32) *int32 {
	if n == 0 {
		return nil
	}
	return &n
}

// Permit lets the controller's own account attach or associate an ENI that belongs to owner.
func (c *Client) Permit(ctx context.Context, eni, owner string) error {
	account, err := c.ownAccount(ctx, owner)
	if err != nil {
		return err
	}
	_, err = call(ctx, c, createPermission, c.user.CreateNetworkInterfacePermission, &ec2.CreateNetworkInterfacePermissionInput{
		NetworkInterfaceId: &eni, AwsAccountId: &account, Permission: types.InterfacePermissionTypeInstanceAttach,
	})
	return err
}

// Attach starts to attach an ENI, and returns the attachment's id.
func (c *Client) Attach(ctx context.Context, eni, instance string, card, index int) (string, error) {
	out, err := call(ctx, c, attachInterface, c.user.AttachNetworkInterface, &ec2.AttachNetworkInterfaceInput{
		NetworkInterfaceId: &eni, InstanceId: &instance,
		NetworkCardIndex: unlessZero(int32(card)), DeviceIndex: aws.Int32(int32(index)),
	})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.AttachmentId), nil
}

// DeleteOnTermination makes EC2 delete an attached ENI when its instance
// terminates.
func (c *Client) DeleteOnTermination(ctx context.Context, eni, attachment string) error {
	_, err := call(ctx, c, modifyInterface, c.user.ModifyNetworkInterfaceAttribute, &ec2.ModifyNetworkInterfaceAttributeInput{
		NetworkInterfaceId: &eni,
		Attachment:         &types.NetworkInterfaceAttachmentChanges{AttachmentId: &attachment, DeleteOnTermination: aws.Bool(true)},
	})
	return err
}

// Associate associates a branch ENI with a trunk ENI on a VLAN, and returns the
// association's id.
func (c *Client) Associate(ctx context.Context, token, trunk, branch string, vlan int) (string, error) {
	out, err := call(ctx, c, associateTrunk, c.own.AssociateTrunkInterface, &ec2.AssociateTrunkInterfaceInput{
		ClientToken: &token, TrunkInterfaceId: &trunk, BranchInterfaceId: &branch, VlanId: aws.Int32(int32(vlan)),
	})
	if err != nil {
		return "", err
	}
	if out.InterfaceAssociation == nil || out.InterfaceAssociation.AssociationId == nil {
		return "", incomplete(associateTrunk, "an association")
	}
	return *out.InterfaceAssociation.AssociationId, nil
}

// Disassociate removes a branch ENI from its trunk ENI. It succeeds if the
// association no longer exists.
func (c *Client) Disassociate(ctx context.Context, association string) error {
	_, err := call(ctx, c, disassociateTrunk, c.own.DisassociateTrunkInterface, &ec2.DisassociateTrunkInterfaceInput{
		AssociationId: &association, ClientToken: aws.String("end-" + association),
	})
	return ignoreNotFound(err)
}

// DeleteInterface deletes an ENI. It succeeds if the ENI no longer exists.
func (c *Client) DeleteInterface(ctx context.Context, eni string) error {
	_, err := call(ctx, c, deleteInterface, c.user.DeleteNetworkInterface, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &eni})
	return ignoreNotFound(err)
}
