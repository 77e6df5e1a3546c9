package asg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// EKS rolls a managed node group without an instance refresh. It gives the group a new version of its own launch
// template, raises the sizes, cordons and drains the old nodes, and lowers the sizes again.

// failedNodeGroupRead is how long EKS is not asked again after a failure. A private cluster may have no route to it.
const failedNodeGroupRead = time.Minute

// nodeGroupStatus returns the status of the group's EKS managed node group,
// from a shared read.
func (g *group) nodeGroupStatus(ctx context.Context, name cloud.NodeGroup, maxAge time.Duration) (cloud.NodeGroupStatus, error) {
	if g.nodeGroup.last.Load().value.err != nil {
		maxAge = failedNodeGroupRead
	}
	read, err := g.nodeGroup.get(ctx, time.Now().Add(-maxAge), nil, func(optional[cloud.NodeGroupStatus]) (read optional[cloud.NodeGroupStatus], _ error) {
		aws, err := g.cloud(ctx, g.zone)
		if err != nil {
			return read, err
		}
		read.value, read.err = aws.NodeGroupStatus(ctx, name)
		return read, ctx.Err()
	})
	return read.value, errors.Join(err, read.err)
}

// describeStatus returns a message if EKS drains the node group's nodes in this
// status, or "".
func describeStatus(name cloud.NodeGroup, status cloud.NodeGroupStatus) string {
	if !status.Draining() {
		return ""
	}
	return fmt.Sprintf("EKS is %s node group %s, and drains its nodes itself", strings.ToLower(string(status)), name.Name)
}

func describeSign(name cloud.NodeGroup, sign string, unanswered error) string {
	return fmt.Sprintf("EKS seems to be updating node group %s, since %s; eks:DescribeNodegroup would tell, but failed: %v", name.Name, sign, unanswered)
}

// nodeGroupUpdating says why no replacement may start because EKS is updating
// or deleting the node group, or returns "". If EKS does not answer, it looks
// for the signs of an update on the instances and Nodes.
func (g *group) nodeGroupUpdating(ctx context.Context, read cloud.Group) (string, error) {
	if read.NodeGroup.Name == "" {
		return "", nil
	}
	status, unanswered := g.nodeGroupStatus(ctx, read.NodeGroup, freshRead)
	if unanswered == nil {
		return describeStatus(read.NodeGroup, status), nil
	}
	sign, err := g.outdatedMember(ctx, read, freshRead)
	if sign == "" && err == nil {
		// Late in an update, while EKS lowers the sizes again, a cordoned node is
		// the only sign.
		sign, err = closedByEKS(ctx, g.cluster, read)
	}
	if sign == "" {
		return "", err
	}
	return describeSign(read.NodeGroup, sign, unanswered), nil
}

// ownerRolling returns a message if EKS has begun to drain the group's nodes
// while a command runs, or "". EKS also reports a mere change of sizes as an
// update. So it is asked only once the group has an outdated instance, or a
// desired capacity of 0.
func (g *group) ownerRolling(ctx context.Context, read cloud.Group) string {
	if read.NodeGroup.Name == "" {
		return ""
	}
	// An error is no reason to roll back, and the next look comes soon.
	sign, _ := g.outdatedMember(ctx, read, restingRead)
	if emptied := read.Desired == 0; sign == "" && !emptied {
		return ""
	}
	status, err := g.nodeGroupStatus(ctx, read.NodeGroup, restingRead)
	if sign != "" && err != nil && ctx.Err() == nil {
		return describeSign(read.NodeGroup, sign, err)
	}
	return describeStatus(read.NodeGroup, status)
}

// outdatedMember describes an instance whose launch template differs from the
// group's, or returns "". In a managed node group only EKS changes the
// template, so that is a sign of an update.
func (g *group) outdatedMember(ctx context.Context, read cloud.Group, maxAge time.Duration) (string, error) {
	drifted, err := g.drift(ctx, read, maxAge)
	for _, m := range read.Members {
		if drifted[m.ID] != "" {
			return "instance " + m.ID + " has an earlier launch template than the group", nil
		}
	}
	return "", err
}

// closedByEKS describes a node of the group that looks as if EKS were about to
// drain it, or returns "". EKS cordons such a node and excludes it from load
// balancers, and has also been known to taint it.
func closedByEKS(ctx context.Context, cluster client.Reader, read cloud.Group) (string, error) {
	var list corev1.NodeList
	if err := cluster.List(ctx, &list, client.MatchingLabels{cloud.NodeGroupLabel: read.NodeGroup.Name}); err != nil {
		return "", fmt.Errorf("listing the nodes of node group %s: %w", read.NodeGroup.Name, err)
	}
	for i := range list.Items {
		node := &list.Items[i]
		_, listed := read.Member(nodes.InstanceID(node))
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == cloud.NodeGroupLabel && t.Value == "unschedulable" })
		if listed && (tainted || node.Spec.Unschedulable && excluded && pods.MarksOn(node).Owner == "") {
			return "node " + node.Name + " is closed to pods in EKS's way", nil
		}
	}
	return "", nil
}
