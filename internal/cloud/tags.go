package cloud

import (
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// WaitToTag waits until Tag or Untag would delay no other call.
func (c *Client) WaitToTag(ctx context.Context) error {
	return c.limits.waitForHeadroom(ctx, createTags)
}

// Tag sets tags on an ENI.
func (c *Client) Tag(ctx context.Context, eni string, tags map[string]string) error {
	_, err := call(ctx, c, createTags, c.user.CreateTags, &ec2.CreateTagsInput{Resources: []string{eni}, Tags: sortedTags(tags)})
	return err
}

// Untag removes tags from an ENI, whatever their values.
func (c *Client) Untag(ctx context.Context, eni, key string, moreKeys ...string) error {
	// With no key at all, EC2 would remove every tag.
	in := &ec2.DeleteTagsInput{Resources: []string{eni}, Tags: []types.Tag{{Key: &key}}}
	for _, key := range moreKeys {
		in.Tags = append(in.Tags, types.Tag{Key: &key})
	}
	_, err := call(ctx, c, deleteTags, c.user.DeleteTags, in)
	return err
}

// sortedTags converts tags to EC2's type, sorted by key. With the tags in
// another order, EC2 might not recognise a retry as the same request.
func sortedTags(tags map[string]string) []types.Tag {
	var sorted []types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		sorted = append(sorted, types.Tag{Key: aws.String(key), Value: aws.String(tags[key])})
	}
	return sorted
}

func tagMap(tags []types.Tag) map[string]string {
	byKey := make(map[string]string, len(tags))
	for _, tag := range tags {
		byKey[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return byKey
}
