package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

var describeTemplateVersions = read("DescribeLaunchTemplateVersions")

// Drifted finds the instances whose launch template or launch configuration
// differs from what the group would use now. It returns a reason for each, by
// instance id.
func (c *Client) Drifted(ctx context.Context, group Group) (map[string]string, error) {
	resolved := map[Template]Template{}
	drifted := map[string]string{}
	for _, member := range group.Members {
		var wanted []Template
		for _, template := range group.templatesFor(member.Type) {
			if _, known := resolved[template]; !known {
				exact, err := c.resolve(ctx, template)
				if err != nil {
					return nil, fmt.Errorf("resolving launch template %s of group %s: %w", template.label(), group.Name, err)
				}
				resolved[template] = exact
			}
			wanted = append(wanted, resolved[template])
		}
		if reason := drift(member, group.LaunchConfiguration, wanted); reason != "" {
			drifted[member.ID] = reason
		}
	}
	return drifted, nil
}

// templatesFor returns the templates from which the group may launch an
// instance type. An override with no instance type selects types by attributes,
// so it is taken to match any type.
func (g Group) templatesFor(instanceType string) []Template {
	var templates []Template
	for _, o := range g.Overrides {
		if o.InstanceType == instanceType || o.InstanceType == "" {
			templates = append(templates, cmp.Or(o.Template, g.Template))
		}
	}
	if len(templates) == 0 && g.Template != (Template{}) {
		return []Template{g.Template}
	}
	return templates
}

// resolve turns $Latest and $Default into a number.
func (c *Client) resolve(ctx context.Context, t Template) (Template, error) {
	if t.numbered() {
		return t, nil
	}
	v, err := c.templateVersion(ctx, t, false)
	if err != nil {
		return Template{}, err
	}
	return Template{
		ID: cmp.Or(aws.ToString(v.LaunchTemplateId), t.ID), Name: cmp.Or(aws.ToString(v.LaunchTemplateName), t.Name),
		Version: strconv.FormatInt(*v.VersionNumber, 10),
	}, nil
}

// templateVersion describes one version of a launch template. With
// resolveAlias, EC2 replaces an SSM parameter in the image field with the AMI
// id that it holds.
func (c *Client) templateVersion(ctx context.Context, t Template, resolveAlias bool) (types.LaunchTemplateVersion, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{cmp.Or(t.Version, "$Default")}}
	if resolveAlias {
		in.ResolveAlias = &resolveAlias
	}
	// EC2 refuses a request that has both an id and a name.
	if t.ID != "" {
		in.LaunchTemplateId = &t.ID
	} else {
		in.LaunchTemplateName = &t.Name
	}
	out, err := call(ctx, c, describeTemplateVersions, c.user.DescribeLaunchTemplateVersions, in)
	if err != nil {
		return types.LaunchTemplateVersion{}, err
	}
	if len(out.LaunchTemplateVersions) == 0 || out.LaunchTemplateVersions[0].VersionNumber == nil {
		return types.LaunchTemplateVersion{}, incomplete(describeTemplateVersions, "a version")
	}
	return out.LaunchTemplateVersions[0], nil
}

// drift says how an instance differs from the group's templates or launch
// configuration, or returns "".
func drift(m Member, launchConfiguration string, wanted []Template) string {
	switch {
	case len(wanted) > 0 && !slices.ContainsFunc(wanted, m.Template.matches):
		return fmt.Sprintf("it has %s, and the group has %s", origin(m.Template, m.LaunchConfiguration), origin(wanted[0], ""))
	case len(wanted) == 0 && launchConfiguration != "" && m.LaunchConfiguration != launchConfiguration:
		return fmt.Sprintf("it has %s, and the group has %s", origin(m.Template, m.LaunchConfiguration), origin(Template{}, launchConfiguration))
	}
	return ""
}

// matches reports whether an instance's template t is the wanted one. If t's
// version is not a number, it is taken to be current, since it does not prove
// drift.
func (t Template) matches(wanted Template) bool {
	same := t.Name != "" && t.Name == wanted.Name
	if t.ID != "" && wanted.ID != "" {
		same = t.ID == wanted.ID
	}
	return same && (t.Version == wanted.Version || !t.numbered())
}

func (t Template) numbered() bool {
	_, err := strconv.ParseUint(t.Version, 10, 64)
	return err == nil
}

func (t Template) label() string { return cmp.Or(t.Name, t.ID) }

func origin(t Template, launchConfiguration string) string {
	switch {
	case t.label() != "":
		return fmt.Sprintf("launch template %s version %s", t.label(), t.Version)
	case launchConfiguration != "":
		return "launch configuration " + launchConfiguration
	}
	return "no launch template"
}
