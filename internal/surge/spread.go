package surge

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// breaksSpread reports whether keeping the stand-in on its node would violate a
// DoNotSchedule topology spread, once the pods and nodes that are leaving have
// gone. That can happen because the scheduler still counted the old pod, unless
// the stand-in's affinity excluded that pod's node.
func (f *facts) breaksSpread(standIn *corev1.Pod) bool {
	hard := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }
	if !slices.ContainsFunc(standIn.Spec.TopologySpreadConstraints, hard) {
		return false
	}
	after := fit.Empty(f.cluster)
	for _, node := range f.cluster.Nodes.All() {
		if !isLeaving(node) {
			after.SetNode(node, "")
		}
	}
	surplus := f.surplus(standIn)
	for _, pod := range f.cluster.Pods.In(standIn.Namespace) {
		if pod.Spec.NodeName != "" && !slices.Contains(surplus, pod) && f.stays(pod) && !f.onLeavingNode(pod) {
			after.Bind(pod, pod.Spec.NodeName)
		}
	}
	// Count only a refusal that the spread causes. The stand-in is already on the
	// node, so anything else, such as a cordon, does not matter.
	unspread := standIn.DeepCopy()
	unspread.Spec.TopologySpreadConstraints = nil
	return after.Check(standIn, standIn.Spec.NodeName).Answer == fit.Refused && after.Check(unspread, standIn.Spec.NodeName).Answer != fit.Refused
}

// stays reports whether a pod is live, and has no stand-in to count in its place.
func (f *facts) stays(pod *corev1.Pod) bool {
	return pods.Live(pod) && pod.UID != f.surge.Spec.Pod.UID && !slices.ContainsFunc(f.cluster.SurgesOf(pod.UID), func(s *v1alpha1.Surge) bool {
		return s.Status.Phase == v1alpha1.SurgeStarting || s.Status.Phase == v1alpha1.SurgeReady
	})
}
