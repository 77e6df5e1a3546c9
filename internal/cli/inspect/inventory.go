package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/input"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// InventoryOptions choose ENIs.
type InventoryOptions struct {
	// Namespace is "" for all.
	Namespace string
	// Groups, unless empty, selects the ENIs that have at least one of these
	// security groups. Each is an id, a bare name, name:NAME or tag:KEY=VALUE.
	Groups []string
	// Region defaults to the nodes'.
	Region string
}

// Inventory is the output of berth get enis. Its JSON is a stable format, as
// Status's is.
type Inventory struct {
	Source groupSource `json:"source"`
	ENIs   []podENI    `json:"enis"`
	// Notes say why something is not known.
	Notes   []string `json:"notes"`
	options InventoryOptions
}

// Clean normalises the options as typed, and returns an error if one is
// invalid.
func (o InventoryOptions) Clean() (InventoryOptions, error) {
	o.Region, o.Groups = input.Clean(o.Region), slices.Clone(o.Groups)
	for i, typed := range o.Groups {
		group := input.Unquote(typed)
		kind, _, qualified := strings.Cut(group, ":")
		// EC2 allows no group name to start with sg-, so this must be an id.
		isID := strings.HasPrefix(input.Clean(group), "sg-")
		if !isID && (!qualified || !slices.Contains([]string{"name", "tag"}, input.Clean(kind))) {
			group = "name:" + group
		}
		if newPolicies(nil, policyOf(group)).store.Summaries()[0].Code == cause.InvalidPolicy {
			return o, fmt.Errorf("--group: %.100q is not one security group's id, its name, or tag:KEY=VALUE; repeat the flag for several", typed)
		}
		o.Groups[i] = group
	}
	return o, nil
}

// Inventory lists pods' branch ENIs with the security groups that they really
// have. The options must have been through Clean.
func (c Cluster) Inventory(ctx context.Context, options InventoryOptions) (Inventory, error) {
	holders, err := c.keptPods(ctx, options.Namespace, func(pod *corev1.Pod) bool { return len(branchesOf(pod)) > 0 })
	if err != nil {
		return Inventory{}, fmt.Errorf("listing pods: %w", err)
	}
	inventory := Inventory{Source: fromNowhere, ENIs: []podENI{}, Notes: []string{}, options: options}
	if len(holders) == 0 {
		return inventory, nil
	}
	var g gaps
	s := c.newSurvey(ctx, &g, options.Namespace, c.accountList(ctx, &g, options.Namespace), c.lazyLeader(ctx))
	s.read(ctx, &g, holders, cloud.Options{Region: options.Region})
	for _, pod := range holders {
		inventory.ENIs = append(inventory.ENIs, s.compare(pod, s.expected(ctx, pod))...)
	}
	if err := cmp.Or(ctx.Err(), g.err); err != nil {
		return Inventory{}, err
	}
	inventory.Source, inventory.Notes = s.source, append(inventory.Notes, slices.Concat(s.notes(), g.notes)...)
	if len(options.Groups) == 0 {
		return inventory, nil
	}
	ids, err := s.groupIDs(ctx, options.Groups)
	if err != nil {
		return Inventory{}, fmt.Errorf("--group: %w", err)
	}
	return inventory.having(ids), nil
}

// groupIDs resolves the --group values to ids. It fails if they or the ENIs'
// groups cannot be read, since an empty result would wrongly suggest that no
// pod has the group.
func (s *survey) groupIDs(ctx context.Context, groups []string) (ids []string, _ error) {
	if s.source == fromNowhere {
		return nil, fmt.Errorf("the ENIs' groups are not known from EC2 (%w), nor from the ledger (%w)", s.noEC2, s.noLedger)
	}
	for _, group := range groups {
		store := newPolicies(nil, policyOf(group)).store
		if id := vpc.CleanID(group); !vpc.IsGroupID(id) {
			if err := s.whyNoGroups(); err != nil {
				return nil, fmt.Errorf("give the group's id, since only EC2 knows names and tags and it cannot be read: %w", err)
			}
			_, _ = store.Resolve(ctx, s.ec2.listGroups) // The listing has just succeeded.
		}
		found := store.Summaries()[0]
		if found.Exists() {
			return nil, found.Problem
		}
		ids = append(ids, found.Groups...)
	}
	return ids, nil
}

// having keeps the ENIs that have one of these security groups.
func (i Inventory) having(ids []string) Inventory {
	unknown := 0
	i.ENIs = slices.DeleteFunc(i.ENIs, func(eni podENI) bool {
		if eni.SecurityGroups == nil {
			unknown++
		}
		return !slices.ContainsFunc(eni.SecurityGroups, func(id string) bool { return slices.Contains(ids, id) })
	})
	if unknown > 0 {
		i.Notes = append(i.Notes, fmt.Sprintf("the filter leaves out %s whose groups are not known", count(unknown, "ENI")))
	}
	return i
}

// JSON returns the inventory as one document.
func (i Inventory) JSON() string { return document(i) }

// Table returns the inventory for people.
func (i Inventory) Table() string {
	var p page
	header, from := "NAMESPACE,POD,NODE,ENI,ADDRESS,GROUPS,DIFFERS", 0
	if i.options.Namespace != "" {
		header, from = strings.TrimPrefix(header, "NAMESPACE,"), 1
	}
	differing := 0
	p.section(header, cells(i.ENIs, func(eni podENI) []string {
		differs := "no"
		if eni.Differs == nil {
			differs = "?: " + eni.Message
		} else if *eni.Differs {
			differs = "YES: " + eni.Message
			differing++
		}
		groups := cmp.Or(strings.Join(eni.SecurityGroups, ","), "?")
		return []string{eni.Namespace, eni.Pod, eni.Node, eni.ID, cmp.Or(eni.IPv4, eni.IPv6), groups, differs}[from:]
	}))
	p.gap()
	switch {
	case len(i.ENIs) == 0:
		p.line(i.nothingFound())
	case i.Source == fromNowhere:
		p.line(count(len(i.ENIs), "ENI") + ".")
	default:
		p.line(fmt.Sprintf("%s, %d with other groups than expected, according to %s.", count(len(i.ENIs), "ENI"), differing, i.Source))
	}
	p.notes(i.Notes)
	return p.String()
}

func (i Inventory) nothingFound() string {
	what := "a branch ENI"
	if len(i.options.Groups) > 0 {
		what += " with " + strings.Join(i.options.Groups, " or ")
	}
	if i.Source != fromNowhere {
		what += ", according to " + i.Source.String()
	}
	if i.options.Namespace == "" {
		return "No pod has " + what + "."
	}
	return fmt.Sprintf("No pod in namespace %s has %s; -A looks in every namespace.", i.options.Namespace, what)
}
