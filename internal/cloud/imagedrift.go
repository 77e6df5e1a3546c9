package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// aliasPrefix marks a launch template's image id as the name of an SSM
// parameter.
const aliasPrefix = "resolve:ssm:"

// aliasedImage is an SSM parameter and the AMI id that it holds now. It is the
// zero value for a template that gives an AMI id directly.
type aliasedImage struct{ parameter, id string }

// DriftedImages finds the instances whose AMI differs from the one that the
// group's launch template now gets from an SSM parameter. It returns a reason
// for each, by instance id. Drifted misses these, because the parameter changes
// without a new version of the template.
func (c *Client) DriftedImages(ctx context.Context, group Group) (map[string]string, error) {
	images, wanted := map[Template]aliasedImage{}, map[string][]aliasedImage{}
	for _, member := range group.Members {
		var choices []aliasedImage
		for _, template := range group.templatesFor(member.Type) {
			if _, known := images[template]; !known {
				image, err := c.aliasedImage(ctx, template)
				if err != nil {
					return nil, fmt.Errorf("resolving the image of launch template %s of group %s: %w", template.label(), group.Name, err)
				}
				images[template] = image
			}
			choices = append(choices, images[template])
		}
		// Skip an instance if any of its templates gives an AMI id directly.
		// Drifted covers that case.
		if len(choices) > 0 && !slices.Contains(choices, aliasedImage{}) {
			wanted[member.ID] = choices
		}
	}
	instances, err := c.Instances(ctx, slices.Sorted(maps.Keys(wanted)))
	if err != nil {
		return nil, fmt.Errorf("reading the images of the instances of group %s: %w", group.Name, err)
	}
	drifted := map[string]string{}
	for id, choices := range wanted {
		has := instances[id].Image
		if has != "" && !slices.ContainsFunc(choices, func(image aliasedImage) bool { return image.id == has }) {
			drifted[id] = fmt.Sprintf("it has image %s, and the group's parameter %s names %s", has, choices[0].parameter, choices[0].id)
		}
	}
	return drifted, nil
}

// aliasedImage returns a template's SSM parameter and its current AMI. It asks
// EC2 to resolve the parameter only if there is one, since that needs
// permission to read it.
func (c *Client) aliasedImage(ctx context.Context, t Template) (aliasedImage, error) {
	written, err := c.templateVersion(ctx, t, false)
	if err != nil || written.LaunchTemplateData == nil {
		return aliasedImage{}, err
	}
	parameter, aliased := strings.CutPrefix(aws.ToString(written.LaunchTemplateData.ImageId), aliasPrefix)
	if !aliased {
		return aliasedImage{}, nil
	}
	resolved, err := c.templateVersion(ctx, t, true)
	if err != nil {
		return aliasedImage{}, err
	}
	if resolved.LaunchTemplateData == nil || !strings.HasPrefix(aws.ToString(resolved.LaunchTemplateData.ImageId), "ami-") {
		return aliasedImage{}, incomplete(describeTemplateVersions, "the image that parameter "+parameter+" names")
	}
	return aliasedImage{parameter, *resolved.LaunchTemplateData.ImageId}, nil
}
