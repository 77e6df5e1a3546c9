package cloud

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
)

// BatchSize is the most ids that one describe asks about. EC2 takes 200 filter values in all.
const BatchSize = 190

const pageSize = 1000

// Instances describes instances by id, and leaves out any that EC2 does not
// know. It uses a filter, because asking by id fails the whole call if one is
// unknown.
func (c *Client) Instances(ctx context.Context, ids []string) (map[string]Instance, error) {
	found := make(map[string]Instance, len(ids))
	return found, inBatches(ids, func(batch []string, token *string) (*string, error) {
		out, err := call(ctx, c, describeInstances, c.user.DescribeInstances, &ec2.DescribeInstancesInput{
			Filters: []types.Filter{filter("instance-id", batch...)}, MaxResults: aws.Int32(pageSize), NextToken: token,
		})
		if err != nil {
			return nil, err
		}
		for _, reservation := range out.Reservations {
			for _, instance := range reservation.Instances {
				described := toInstance(instance)
				described.Account = aws.ToString(reservation.OwnerId)
				found[described.ID] = described
			}
		}
		return out.NextToken, nil
	})
}

// Subnets describes subnets by id. One that is not in the client's VPC is left out, since no listing would find its ENIs.
func (c *Client) Subnets(ctx context.Context, ids []string) (map[string]Subnet, error) {
	found := make(map[string]Subnet, len(ids))
	return found, inBatches(ids, func(batch []string, token *string) (*string, error) {
		out, err := call(ctx, c, describeSubnets, c.user.DescribeSubnets, &ec2.DescribeSubnetsInput{
			Filters: []types.Filter{filter("vpc-id", c.opts.VPC), filter("subnet-id", batch...)}, MaxResults: aws.Int32(pageSize), NextToken: token,
		})
		if err != nil {
			return nil, err
		}
		for _, subnet := range out.Subnets {
			found[aws.ToString(subnet.SubnetId)] = toSubnet(subnet)
		}
		return out.NextToken, nil
	})
}

// InterfaceQuery selects ENIs in the client's VPC.
type InterfaceQuery struct {
	// Subnets, unless nil, limits the search to these subnets. EC2 pages by VPC
	// and subnet and applies other filters afterwards, so a query without subnets
	// costs one call for every thousand ENIs in the VPC.
	Subnets []string
	// The ENI must have the tag Tag with one of Values. If Values is empty,
	// nothing is selected.
	Tag    string
	Values []string
	// Also lists more tags that the ENI must have, each with its allowed values.
	// Keep these few, since they are not split into batches.
	Also          map[string][]string
	OnlyAvailable bool
	// Urgent lists the subnets in parallel if together they fill more than a
	// page.
	Urgent bool
}

// Interfaces lists the ENIs that match a query. If there are too many Values
// for one EC2 filter, it filters locally instead of listing once for each
// batch.
func (c *Client) Interfaces(ctx context.Context, q InterfaceQuery) ([]Interface, error) {
	if len(q.Values) == 0 {
		return nil, nil
	}
	common := []types.Filter{filter("vpc-id", c.opts.VPC)}
	if q.OnlyAvailable {
		common = append(common, filter("status", string(types.NetworkInterfaceStatusAvailable)))
	}
	for tag, values := range q.Also {
		common = append(common, filter("tag:"+tag, values...))
	}
	if len(q.Values)+len(q.Subnets) <= BatchSize {
		common = append(common, filter("tag:"+q.Tag, q.Values...))
	}
	name, places := "subnet-id", q.Subnets
	if places == nil {
		name, places, common = "vpc-id", []string{c.opts.VPC}, common[1:]
	}
	wanted := sets.New(q.Values...)
	var (
		mu    sync.Mutex
		found []Interface
	)
	list := func(places []string, onlyOnePage bool) error {
		return inBatches(places, func(batch []string, token *string) (*string, error) {
			out, err := call(ctx, c, describeInterfaces, c.user.DescribeNetworkInterfaces, &ec2.DescribeNetworkInterfacesInput{
				Filters: append(slices.Clip(common), filter(name, batch...)), MaxResults: aws.Int32(pageSize), NextToken: token,
			})
			if err != nil {
				return nil, err
			}
			if onlyOnePage && aws.ToString(out.NextToken) != "" {
				return nil, errMorePages
			}
			mu.Lock()
			defer mu.Unlock()
			for _, listed := range out.NetworkInterfaces {
				if eni := toInterface(listed); wanted.Has(eni.Tags[q.Tag]) {
					found = append(found, eni)
				}
			}
			return out.NextToken, nil
		})
	}
	if err := list(places, q.Urgent && len(places) > 1); !errors.Is(err, errMorePages) {
		return found, err
	}
	found = nil
	var side errgroup.Group
	side.SetLimit(subnetsAtOnce)
	for _, subnet := range places {
		side.Go(func() error { return list([]string{subnet}, false) })
	}
	err := side.Wait()
	return found, err
}

const subnetsAtOnce = 6

var errMorePages = errors.New("there is more than one page")

// inBatches fetches every page for every batch of values.
func inBatches(values []string, page func(batch []string, token *string) (*string, error)) error {
	for batch := range slices.Chunk(values, BatchSize) {
		for token := (*string)(nil); ; {
			next, err := page(batch, token)
			if err != nil {
				return err
			}
			if aws.ToString(next) == "" {
				break
			}
			token = next
		}
	}
	return nil
}

var wildcards = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// filter returns an EC2 filter that matches the values literally, with
// wildcards escaped.
func filter(name string, values ...string) types.Filter {
	f := types.Filter{Name: aws.String(name)}
	for _, value := range values {
		f.Values = append(f.Values, wildcards.Replace(value))
	}
	return f
}
