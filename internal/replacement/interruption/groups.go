package interruption

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
)

// longestLookupWait is the longest interval between asking Auto Scaling about a
// node that is in no group.
const longestLookupWait = 30 * time.Minute

// groupFinder tracks the cluster's Auto Scaling groups. A group counts if one
// of its instances is, or has been, a Node, which is better proof than any tag
// or name. Once the groups are known, reading them costs one call for every 50.
type groupFinder struct {
	names []string
	// joined holds the groups' instances that have had a Node.
	joined sets.Set[string]
	// ungrouped holds, by instance id, the nodes that were not found in any
	// group.
	ungrouped map[string]lookup
}

// lookup says when to ask about an ungrouped node again, since the first answer
// may have been stale. The wait doubles each time.
type lookup struct {
	at   time.Time
	wait time.Duration
}

// read describes the known groups, and looks up the groups of any nodes that
// are in none of them. If only the lookup fails, it returns both the known
// groups and the error.
func (g *groupFinder) read(ctx context.Context, aws *cloud.Client, f nodesByInstance, poll time.Duration) ([]cloud.Group, error) {
	groups, err := aws.Groups(ctx, g.names)
	if err != nil {
		return nil, err
	}
	grouped, ungrouped, now := sets.New[string](), map[string]lookup{}, time.Now()
	for _, group := range groups {
		for _, m := range group.Members {
			grouped.Insert(m.ID)
		}
	}
	var ask []string
	for id, node := range f {
		if grouped.Has(id) || node.Labels[nodes.NodePoolLabel] != "" {
			continue
		}
		if ungrouped[id] = g.ungrouped[id]; !now.Before(ungrouped[id].at) {
			wait := min(max(2*ungrouped[id].wait, poll), longestLookupWait)
			ungrouped[id], ask = lookup{now.Add(wait), wait}, append(ask, id)
		}
	}
	// If this fails, the known groups are still returned.
	more, err := g.others(ctx, aws, ask)
	if err == nil {
		g.ungrouped = ungrouped
	}
	return g.keepClusterGroups(append(groups, more...), f), err
}

// others reads the groups of these instances that are not known yet.
func (g *groupFinder) others(ctx context.Context, aws *cloud.Client, instanceIDs []string) ([]cloud.Group, error) {
	names, err := aws.GroupsOf(ctx, instanceIDs)
	if err != nil {
		return nil, err
	}
	return aws.Groups(ctx, sets.List(sets.New(slices.Collect(maps.Values(names))...).Delete(g.names...)))
}

// keepClusterGroups returns the groups with an instance that has, or has had, a
// Node. It remembers them for the next read.
func (g *groupFinder) keepClusterGroups(groups []cloud.Group, f nodesByInstance) (own []cloud.Group) {
	joined := sets.New[string]()
	g.names = nil
	for _, group := range groups {
		before := joined.Len()
		for _, m := range group.Members {
			if f[m.ID] != nil || g.joined.Has(m.ID) {
				joined.Insert(m.ID)
			}
		}
		if joined.Len() > before {
			own, g.names = append(own, group), append(g.names, group.Name)
		}
	}
	g.joined = joined
	return own
}
