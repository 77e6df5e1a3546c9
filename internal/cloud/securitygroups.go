package cloud

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// SecurityGroup is a security group.
type SecurityGroup struct {
	ID, Name string
	Tags     map[string]string
}

// SecurityGroups lists the security groups of the client's VPC.
func (c *Client) SecurityGroups(ctx context.Context) ([]SecurityGroup, error) {
	return c.SecurityGroupsIn(ctx, c.opts.VPC)
}

// SecurityGroupsIn lists the security groups of any VPC.
func (c *Client) SecurityGroupsIn(ctx context.Context, id string) ([]SecurityGroup, error) {
	var found []SecurityGroup
	err := inBatches([]string{id}, func(vpc []string, token *string) (*string, error) {
		out, err := call(ctx, c, describeSecurityGroups, c.user.DescribeSecurityGroups, &ec2.DescribeSecurityGroupsInput{
			Filters: []types.Filter{filter("vpc-id", vpc...)}, MaxResults: aws.Int32(pageSize), NextToken: token,
		})
		if err != nil {
			return nil, err
		}
		for _, group := range out.SecurityGroups {
			found = append(found, SecurityGroup{ID: aws.ToString(group.GroupId), Name: aws.ToString(group.GroupName), Tags: tagMap(group.Tags)})
		}
		return out.NextToken, nil
	})
	return found, err
}

// WaitToSetGroups waits until the rate limit has enough room that SetGroups
// would delay no other call. SetGroups shares a token bucket with the call that
// sets up a new node's trunk ENI.
func (c *Client) WaitToSetGroups(ctx context.Context) error {
	return c.limits.waitForHeadroom(ctx, modifyInterface)
}

// SetGroups replaces an ENI's security groups. EC2 applies all of them or none.
func (c *Client) SetGroups(ctx context.Context, eni string, groups []string) error {
	_, err := call(ctx, c, modifyInterface, c.user.ModifyNetworkInterfaceAttribute, &ec2.ModifyNetworkInterfaceAttributeInput{
		NetworkInterfaceId: &eni, Groups: groups,
	})
	return err
}
