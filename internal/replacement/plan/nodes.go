package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/nodes"
)

// transientTaints are the key prefixes of taints which show that a node is
// starting, unhealthy or leaving. Such a node is unusable even for pods that
// tolerate them. Users put permanent taints under node.kubernetes.io/ and
// karpenter.sh/ too, so the keys there are listed in full.
var transientTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeOutOfService,
	corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable,
	"karpenter.sh/unregistered", "karpenter.sh/disrupted", "karpenter.sh/disruption",
	"node.cloudprovider.kubernetes.io/", "readiness.k8s.io/", "ToBeDeletedByClusterAutoscaler", "berth.dev/",
}

func isTransient(taint corev1.Taint) bool {
	return slices.ContainsFunc(transientTaints, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

func repels(taint corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }

func hasKey(taints []corev1.Taint, key string) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == key })
}

// Unusable says why a node should get no pods for now, or returns "". startUp
// lists further taints that the node is known to start with, and must lose
// first.
func Unusable(node *corev1.Node, startUp []corev1.Taint) string {
	switch {
	case node.DeletionTimestamp != nil:
		return "is being deleted"
	case !nodes.Ready(node):
		return "is not Ready"
	case node.Spec.Unschedulable:
		return "is cordoned"
	}
	for _, taint := range node.Spec.Taints {
		if repels(taint) && isTransient(taint) || hasKey(startUp, taint.Key) {
			return "has the taint " + taint.ToString()
		}
	}
	return ""
}

// StartUpTaint returns a taint that the new node has and the old node does not,
// or "". It is presumably a start-up taint that has yet to be removed. Nothing
// marks a taint as temporary, so one that every moving pod tolerates is assumed
// to be permanent, and is ignored.
func StartUpTaint(move Move, movers []*corev1.Pod) string {
	for _, taint := range move.Target.Spec.Taints {
		meant := len(movers) > 0 && !slices.ContainsFunc(movers, func(pod *corev1.Pod) bool { return !fit.Tolerates(pod, taint) })
		if repels(taint) && !meant && !hasKey(move.Node.Spec.Taints, taint.Key) {
			return taint.ToString()
		}
	}
	return ""
}

// identities returns the values that identify a node: its name, host name and
// instance ID. Local storage drivers repeat them under label keys of their own.
func identities(node *corev1.Node) []string {
	return slices.DeleteFunc([]string{node.Name, node.Labels[corev1.LabelHostname], nodes.InstanceID(node)}, func(value string) bool { return value == "" })
}

// twinOf returns a copy of a node with another identity, and without its cordon
// and transient taints. A pod that matches the node but not this twin is pinned
// to the node.
func twinOf(node *corev1.Node) *corev1.Node {
	twin, own := node.DeepCopy(), identities(node)
	twin.Name, twin.UID, twin.Spec.Unschedulable = node.Name+"-twin", "", false
	twin.Spec.Taints = slices.DeleteFunc(twin.Spec.Taints, isTransient)
	delete(twin.Labels, v1alpha1.LeavingLabel)
	for key, value := range twin.Labels {
		if slices.Contains(own, value) {
			twin.Labels[key] = twin.Name
		}
	}
	return twin
}
