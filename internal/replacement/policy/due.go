package policy

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// dueTimes remembers when each policy first found each node due. After a
// restart, the times are recovered for the nodes in status.dueNodes.
type dueTimes map[dueKey]time.Time

type dueKey struct{ policy, node types.UID }

// advance sets the since time of each due node, and returns the times to
// remember for the next pass.
func (known dueTimes) advance(snap *snapshot, decisions []*policyDecision) dueTimes {
	next := dueTimes{}
	for _, pd := range decisions {
		p := pd.policy
		written := map[string]time.Time{}
		for _, d := range p.Status.DueNodes {
			if node := snap.byName[d.Name]; node != nil && d.Since != nil && !d.Since.Before(&node.CreationTimestamp) {
				written[d.Name] = d.Since.Time
			}
		}
		// Keep the time of a node that is being replaced, in case the attempt
		// fails. Keep it also after a failed look-up, which can hide a node's
		// drift.
		unsure := snap.groups.awsErr != nil || snap.groups.claimErr != nil
		for _, node := range snap.nodes {
			key := dueKey{p.UID, node.UID}
			if since, found := known[key]; found && (unsure || snap.leaving[node.Name] != nil || pd.starting[node.Name]) {
				next[key] = since
			}
		}
		for _, d := range pd.due {
			key := dueKey{p.UID, d.UID}
			if d.since = known[key]; d.since.IsZero() {
				d.since = written[d.Name]
			}
			if d.since.IsZero() {
				d.since = wholeSeconds(snap.now).Time
			}
			next[key] = d.since
		}
	}
	return next
}

// maxNamesSize limits the bytes of node names in status.moreDueNodes. It is
// enough for 5,000 names as EC2 gives them.
const maxNamesSize = 256 << 10

// moreDueNodes builds status.moreDueNodes from the due nodes that do not fit in
// status.dueNodes. Nodes with the same reason and hold share one entry that
// lists only their names, so that a large cluster's status can still explain
// each node.
func moreDueNodes(due []*dueNode) (groups []v1alpha1.DueNodeGroup) {
	type key struct {
		reason v1alpha1.ReplacementReason
		detail string
		hold   hold
	}
	index, size := map[key]int{}, 0
	for _, d := range due {
		if size += len(d.Name); size > maxNamesSize {
			break
		}
		k := key{d.reason, clip(d.detail), hold{d.hold.reason, clip(d.hold.message)}}
		if _, found := index[k]; !found && len(groups) >= maxListed {
			k.detail, k.hold.message = "", ""
		}
		if _, found := index[k]; !found {
			index[k] = len(groups)
			groups = append(groups, v1alpha1.DueNodeGroup{Reason: k.reason, Detail: k.detail, WaitingFor: k.hold.reason, Message: k.hold.message})
		}
		groups[index[k]].Names = append(groups[index[k]].Names, d.Name)
	}
	return groups
}
