package cloud

import (
	"context"
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// appendAddress appends an address as a /32 prefix, so that addresses and
// prefixes can share one list.
func appendAddress(blocks []netip.Prefix, address *string) []netip.Prefix {
	return appendPrefix(blocks, aws.String(aws.ToString(address)+"/32"))
}

func appendPrefix(blocks []netip.Prefix, prefix *string) []netip.Prefix {
	if block, err := netip.ParsePrefix(aws.ToString(prefix)); err == nil {
		return append(blocks, block)
	}
	return blocks
}

// Assign adds count secondary addresses or /28 prefixes to an ENI. The call has
// no client token, so after ErrUncertain the caller must read the ENI instead
// of repeating the call.
func (c *Client) Assign(ctx context.Context, eni string, count int, asPrefixes bool) ([]netip.Prefix, error) {
	in := &ec2.AssignPrivateIpAddressesInput{NetworkInterfaceId: &eni}
	if asPrefixes {
		in.Ipv4PrefixCount = aws.Int32(int32(count))
	} else {
		in.SecondaryPrivateIpAddressCount = aws.Int32(int32(count))
	}
	out, err := call(ctx, c, assignAddresses, c.user.AssignPrivateIpAddresses, in)
	if err != nil {
		return nil, err
	}
	var got []netip.Prefix
	for _, assigned := range out.AssignedPrivateIpAddresses {
		got = appendAddress(got, assigned.PrivateIpAddress)
	}
	for _, assigned := range out.AssignedIpv4Prefixes {
		got = appendPrefix(got, assigned.Ipv4Prefix)
	}
	if len(got) == 0 {
		return nil, incomplete(assignAddresses, "addresses")
	}
	return got, nil
}

// Unassign removes secondary addresses (/32 blocks) and prefixes from an ENI.
func (c *Client) Unassign(ctx context.Context, eni string, blocks []netip.Prefix) error {
	in := &ec2.UnassignPrivateIpAddressesInput{NetworkInterfaceId: &eni}
	for _, block := range blocks {
		if block.IsSingleIP() {
			in.PrivateIpAddresses = append(in.PrivateIpAddresses, block.Addr().String())
		} else {
			in.Ipv4Prefixes = append(in.Ipv4Prefixes, block.String())
		}
	}
	_, err := call(ctx, c, unassignAddresses, c.user.UnassignPrivateIpAddresses, in)
	return ignoreNotFound(err)
}
