package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"
)

// metadataWait limits the wait for instance metadata. It is ample on an EC2
// instance. Elsewhere nothing answers, and the SDK would keep retrying.
const metadataWait = time.Second

// NewForUser makes a Client for a command-line user, and checks for credentials
// at once so that a user without any finds out within seconds. The region comes
// from the zone unless opts names one, because a shell's default region is
// often not the cluster's.
func NewForUser(ctx context.Context, opts Options, zone string) (*Client, error) {
	opts.Region = cmp.Or(opts.Region, regionOfZone.FindString(zone))
	brief, cancel := context.WithTimeout(ctx, metadataWait)
	defer cancel()
	c, err := New(brief, opts)
	if err != nil {
		return nil, err
	}
	return c, findCredentials(ctx, c.own.Options().Credentials, opts.CallTimeout)
}

// ErrNoCredentials means that nothing in the environment names AWS credentials, and that instance metadata has none.
var ErrNoCredentials = errors.New("this shell has no AWS credentials")

// findCredentials checks that the provider has credentials. It waits only
// briefly for instance metadata, but for the full timeout for a source that the
// user has configured, such as single sign-on or a program that prompts.
func findCredentials(ctx context.Context, provider aws.CredentialsProvider, patience time.Duration) error {
	lastResort := aws.IsCredentialsProvider(provider, (*ec2rolecreds.Provider)(nil))
	if lastResort {
		patience = metadataWait
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch _, err := provider.Retrieve(ctx); {
	case err == nil:
		return nil
	case lastResort:
		return ErrNoCredentials
	default:
		return fmt.Errorf("getting this shell's AWS credentials: %w", err)
	}
}

// Membership is an ENI's VPC and its sorted security groups.
type Membership struct {
	VPC    string
	Groups []string
}

// parallelReads limits concurrent describe calls. It is low because the
// controllers in the account use the same token bucket.
const parallelReads = 4

// Memberships returns the VPC and security groups of ENIs, by id. macs maps
// each ENI's id to its MAC address. An ENI that EC2 does not know is left out.
// It makes at most two calls for every BatchSize ENIs, however large the VPC
// is.
func (c *Client) Memberships(ctx context.Context, macs map[string]string) (map[string]Membership, error) {
	var mu sync.Mutex
	found := make(map[string]Membership, len(macs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(macs)), BatchSize) {
		group.Go(func() error {
			enis, err := c.interfacesByID(ctx, ids, macs)
			mu.Lock()
			defer mu.Unlock()
			for _, eni := range enis {
				if id := aws.ToString(eni.NetworkInterfaceId); slices.Contains(ids, id) {
					found[id] = Membership{VPC: aws.ToString(eni.VpcId), Groups: groupIDs(eni.Groups)}
				}
			}
			return err
		})
	}
	return found, group.Wait()
}

// interfacesByID describes ENIs by id. One unknown id fails that whole call, so
// it then retries with a filter on their MAC addresses. A filter on ids would
// make EC2 page through every ENI; mac-address is one of the few filters that
// does not.
func (c *Client) interfacesByID(ctx context.Context, ids []string, macs map[string]string) (enis []types.NetworkInterface, _ error) {
	describe := func(in *ec2.DescribeNetworkInterfacesInput) (next *string, _ error) {
		out, err := call(ctx, c, describeInterfaces, c.user.DescribeNetworkInterfaces, in)
		if err != nil {
			return nil, err
		}
		enis = append(enis, out.NetworkInterfaces...)
		return out.NextToken, nil
	}
	_, err := describe(&ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: ids})
	if failure, _ := errors.AsType[*Error](err); failure == nil || !errors.Is(err, ErrNotFound) && failure.Code != "InvalidNetworkInterfaceId.Malformed" {
		return enis, err
	}
	var addresses []string
	for _, id := range ids {
		if macs[id] != "" {
			addresses = append(addresses, macs[id])
		}
	}
	err = inBatches(addresses, func(batch []string, token *string) (*string, error) {
		return describe(&ec2.DescribeNetworkInterfacesInput{Filters: []types.Filter{filter("mac-address", batch...)}, NextToken: token})
	})
	return enis, err
}

// VPCOfInstances returns the VPC of the first of some instances that EC2 knows, or "" if it knows none.
func (c *Client) VPCOfInstances(ctx context.Context, ids []string) (vpc string, _ error) {
	const enough = 20
	err := inBatches(ids[:min(len(ids), enough)], func(batch []string, token *string) (*string, error) {
		out, err := call(ctx, c, describeInstances, c.user.DescribeInstances, &ec2.DescribeInstancesInput{
			Filters: []types.Filter{filter("instance-id", batch...)}, MaxResults: aws.Int32(pageSize), NextToken: token,
		})
		if err != nil {
			return nil, err
		}
		for _, reservation := range out.Reservations {
			for _, instance := range reservation.Instances {
				vpc = cmp.Or(vpc, aws.ToString(instance.VpcId))
			}
		}
		return out.NextToken, nil
	})
	return vpc, err
}

// VPCsOfGroups returns the VPC of each of these security groups, whichever that is. One that does not exist is left out.
func (c *Client) VPCsOfGroups(ctx context.Context, ids []string) (map[string]string, error) {
	found := map[string]string{}
	return found, inBatches(ids, func(batch []string, token *string) (*string, error) {
		out, err := call(ctx, c, describeSecurityGroups, c.user.DescribeSecurityGroups, &ec2.DescribeSecurityGroupsInput{
			Filters: []types.Filter{filter("group-id", batch...)}, MaxResults: aws.Int32(pageSize), NextToken: token,
		})
		if err != nil {
			return nil, err
		}
		for _, group := range out.SecurityGroups {
			found[aws.ToString(group.GroupId)] = aws.ToString(group.VpcId)
		}
		return out.NextToken, nil
	})
}
