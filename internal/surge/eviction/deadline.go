package eviction

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// The taints and the annotation that other programs set as they drain a node.
const (
	autoscalerTaint = "ToBeDeletedByClusterAutoscaler"
	karpenterTaint  = "karpenter.sh/disrupted"
	// terminationHandlerTaints is the prefix of aws-node-termination-handler's.
	terminationHandlerTaints = "aws-node-termination-handler/"
	// terminationAnnotation on a NodeClaim is when Karpenter ends its node, drained or not.
	terminationAnnotation = "karpenter.sh/nodeclaim-termination-timestamp"
)

// spotLabels have the value spot, in either case, on a Spot instance.
var spotLabels = []string{"karpenter.sh/capacity-type", "eks.amazonaws.com/capacityType", "node.kubernetes.io/lifecycle"}

const (
	// autoscalerEvictionTimeout is how long cluster-autoscaler retries an
	// eviction: the default of its --max-pod-eviction-time.
	autoscalerEvictionTimeout = 2 * time.Minute
	// noticeTime is what a Spot interruption leaves, and by default what aws-node-termination-handler gives a drain.
	noticeTime = 2 * time.Minute
	// retryMargin ends a hold early enough for the caller to retry once more
	// before its own deadline. The slowest callers retry every 10 s.
	retryMargin = 15 * time.Second
)

func hasTaint(node *corev1.Node, prefix string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return strings.HasPrefix(t.Key, prefix) })
}

// draining reports whether anybody has marked a node as one whose pods are to go.
func draining(node *corev1.Node) bool {
	return isLeaving(node) || node.Spec.Unschedulable || node.DeletionTimestamp != nil ||
		hasTaint(node, autoscalerTaint) || hasTaint(node, karpenterTaint) || hasTaint(node, terminationHandlerTaints)
}

// holdDeadline returns when a hold that begins now must end, so that the pod
// can still stop cleanly before the caller gives up or the instance is taken.
// The time may be in the past. termination is when Karpenter ends the node, or
// zero.
func holdDeadline(r request, pod *corev1.Pod, node *corev1.Node, termination, now time.Time, longest time.Duration) time.Time {
	ends := []time.Time{now.Add(longest)}
	// A grace period of centuries must not overflow.
	seconds := func(n *int64) time.Duration {
		return time.Duration(min(max(ptr.Deref(n, corev1.DefaultTerminationGracePeriodSeconds), 0), 1<<30)) * time.Second
	}
	grace := seconds(pod.Spec.TerminationGracePeriodSeconds)
	if !termination.IsZero() {
		// Karpenter deletes the pod early enough for the pod's own grace period.
		ends = append(ends, termination.Add(-grace-retryMargin))
	}
	if r.grace != nil {
		grace = seconds(r.grace)
	}
	if strings.Contains(r.user, "cluster-autoscaler") || hasTaint(node, autoscalerTaint) {
		ends = append(ends, now.Add(autoscalerEvictionTimeout-retryMargin))
	}
	// Treat every drain of a Spot instance as an interruption, since nothing
	// tells the two apart. Too long a hold would turn a clean stop into a kill.
	spot := slices.ContainsFunc(spotLabels, func(key string) bool { return strings.EqualFold(node.Labels[key], "spot") })
	if spot && draining(node) || strings.Contains(r.user, "node-termination-handler") || hasTaint(node, terminationHandlerTaints) {
		noticed := now
		if node.DeletionTimestamp != nil {
			// Karpenter deletes the Node at the notice, and evicts its pods in waves.
			noticed = node.DeletionTimestamp.Time
		}
		ends = append(ends, noticed.Add(noticeTime-grace-retryMargin))
	}
	return slices.MinFunc(ends, time.Time.Compare)
}
