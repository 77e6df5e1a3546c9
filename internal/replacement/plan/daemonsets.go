package plan

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// otherDaemonWait is how long a new node has been Ready before a DaemonSet of
// another API group, whose template Berth cannot read, is taken not to belong there.
const otherDaemonWait = 30 * time.Second

// MissingDaemon names a DaemonSet that is Ready on the old node, belongs on the new one and is not Ready there, or returns "".
func (p *Planner) MissingDaemon(move Move) string {
	there := p.state.PodsOn(move.Target.Name)
	for _, pod := range p.state.PodsOn(move.Node.Name) {
		if !p.AwaitsDaemon(pod, move.Node) {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(there), func(other *corev1.Pod) bool { return !pods.Live(other) || !p.SameDaemon(pod, other) })
		if slices.ContainsFunc(own, pods.Ready) || len(own) == 0 && !p.belongsOn(pod, move.Target) {
			continue
		}
		return fmt.Sprintf("%s has no Ready pod on the new node %s; the annotation %s: \"false\" on it ends this wait",
			p.ownerOf(pod), move.Target.Name, v1alpha1.WaitForDaemonSetAnnotation)
	}
	return ""
}

// AwaitsDaemon reports whether a pod is a DaemonSet's whose like a new node must have, if it belongs there.
func (p *Planner) AwaitsDaemon(pod *corev1.Pod, node *corev1.Node) bool {
	// A node that has died makes all its pods unready, and its agents are needed all the same.
	if !pods.OfDaemonSet(pod) || !pods.Live(pod) || !Served(pod, !nodes.Ready(node)) || pods.IsFalse(pod.Annotations[v1alpha1.WaitForDaemonSetAnnotation]) {
		return false
	}
	set := p.daemonSetOf(pod)
	return set == nil || !pods.IsFalse(set.Annotations[v1alpha1.WaitForDaemonSetAnnotation])
}

func (p *Planner) daemonSetOf(pod *corev1.Pod) *appsv1.DaemonSet {
	if owner := pods.OwnedBy(pod, "DaemonSet"); owner != nil {
		if set := p.state.DaemonSets.Get(pod.Namespace, owner.Name); set != nil && set.UID == owner.UID {
			return set
		}
	}
	return nil
}

// Served reports whether a pod is Ready, or on a node that has died, whether it was until then.
// The node controller takes back only the condition Ready, and leaves what the kubelet last said of the containers.
func Served(pod *corev1.Pod, nodeDied bool) bool {
	return pods.Ready(pod) || nodeDied && pods.Has(pod, corev1.ContainersReady)
}

// belongsOn reports whether a pod's DaemonSet is expected to put one on a node.
func (p *Planner) belongsOn(pod *corev1.Pod, node *corev1.Node) bool {
	fits := func(spec corev1.PodSpec) bool {
		like := &corev1.Pod{Spec: spec}
		return (spec.NodeName == "" || spec.NodeName == node.Name) && fit.NodeMatches(like, node) && fit.UntoleratedTaint(like, node) == nil
	}
	if pods.OwnedBy(pod, "DaemonSet") == nil {
		// A DaemonSet replaces each pod's affinity with its node's name, so only the selector can be tried.
		return fits(corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}) && p.now.Sub(nodes.ReadySince(node)) < otherDaemonWait
	}
	set := p.daemonSetOf(pod)
	return set != nil && set.DeletionTimestamp == nil && fits(set.Spec.Template.Spec)
}
