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

// otherDaemonWait applies to DaemonSets of other API groups, whose templates
// Berth cannot read. If a new node has been Ready this long without such a
// DaemonSet's pod, Berth assumes that it will get none.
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

// AwaitsDaemon reports whether a pod on the old node is a serving DaemonSet pod
// whose counterpart on the new node should be waited for. An annotation on the
// pod or its DaemonSet turns that wait off.
func (p *Planner) AwaitsDaemon(pod *corev1.Pod, node *corev1.Node) bool {
	// On a dead node every pod is unready, but the new node needs the same
	// DaemonSets, so go by how the pod was before.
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

// Served reports whether a pod is Ready or, if its node has died, whether it
// was Ready until then. The node controller clears only the condition Ready, so
// ContainersReady still shows what the kubelet last reported.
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
		// A DaemonSet replaces each pod's node affinity with the name of its node,
		// so only the node selector and the tolerations can be tried on another
		// node.
		return fits(corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}) && p.now.Sub(nodes.ReadySince(node)) < otherDaemonWait
	}
	set := p.daemonSetOf(pod)
	return set != nil && set.DeletionTimestamp == nil && fits(set.Spec.Template.Spec)
}
