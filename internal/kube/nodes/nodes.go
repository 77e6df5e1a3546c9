// Package nodes reads Nodes and extracts facts from them, such as the EC2
// instance id, the zone and readiness.
package nodes

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// NodePoolLabel names the Karpenter NodePool of a node or a NodeClaim.
const NodePoolLabel = "karpenter.sh/nodepool"

var instanceID = regexp.MustCompile(`^i-[0-9a-z-]{1,126}$`)

// IsInstanceID reports whether id is safe to put in an EC2 filter, where * and ? would be wildcards.
func IsInstanceID(id string) bool { return instanceID.MatchString(id) }

// InstanceID returns the node's EC2 instance id, or "" if it is not an instance.
func InstanceID(node *corev1.Node) string { return InstanceOf(node.Spec.ProviderID) }

// InstanceOf returns the EC2 instance id in a provider id, or "" if there is none.
func InstanceOf(providerID string) string {
	if id := providerID[strings.LastIndex(providerID, "/")+1:]; IsInstanceID(id) {
		return id
	}
	return ""
}

// Zone returns the node's availability zone from its label or, failing that,
// from its EC2 provider id. It returns "" if neither has one.
func Zone(node *corev1.Node) string {
	if parts := strings.Split(node.Spec.ProviderID, "/"); node.Labels[corev1.LabelTopologyZone] == "" && len(parts) > 1 && InstanceID(node) != "" {
		return parts[len(parts)-2]
	}
	return node.Labels[corev1.LabelTopologyZone]
}

// NodeClaim returns the name of the Karpenter NodeClaim that owns the node, or "".
func NodeClaim(node *corev1.Node) string {
	for _, owner := range node.OwnerReferences {
		if owner.Kind == "NodeClaim" && strings.HasPrefix(owner.APIVersion, "karpenter.sh/") {
			return owner.Name
		}
	}
	return ""
}

// ClusterAutoscaler is the name that Disruptor returns for cluster-autoscaler.
const ClusterAutoscaler = "cluster-autoscaler"

// Disruptor names the controller that has begun to remove the node, or returns "".
func Disruptor(node *corev1.Node) string {
	const handler = "aws-node-termination-handler"
	if node.DeletionTimestamp != nil && NodeClaim(node) != "" {
		return "Karpenter"
	}
	for _, taint := range node.Spec.Taints {
		switch taint.Key {
		case "karpenter.sh/disrupted", "karpenter.sh/disruption":
			return "Karpenter"
		case "ToBeDeletedByClusterAutoscaler":
			return ClusterAutoscaler
		// The handler's taint for a rebalance recommendation is not listed, because
		// the handler may then only cordon the node.
		case handler + "/spot-itn", handler + "/scheduled-maintenance", handler + "/asg-lifecycle-termination":
			return handler
		}
	}
	return ""
}

// Ready reports whether the node exists and is Ready.
func Ready(node *corev1.Node) bool {
	return node != nil && readyCondition(node).Status == corev1.ConditionTrue
}

// NotReadySince returns when the node stopped being Ready. It is zero if the node is Ready or does not say.
func NotReadySince(node *corev1.Node) time.Time {
	if c := readyCondition(node); c.Status != corev1.ConditionTrue {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// ReadySince returns when the node became Ready. It is zero if the node is not Ready or does not say.
func ReadySince(node *corev1.Node) time.Time {
	if c := readyCondition(node); c.Status == corev1.ConditionTrue {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

func readyCondition(node *corev1.Node) corev1.NodeCondition {
	at := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	if at < 0 {
		return corev1.NodeCondition{}
	}
	return node.Status.Conditions[at]
}
