// Package pods answers questions about pods, and about the annotations that
// protect pods and nodes from disruption. It does no I/O.
package pods

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// Name returns namespace/name.
func Name(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// Live reports whether the pod has neither finished nor been deleted.
func Live(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp == nil }

// BelongsToNode reports whether the pod is a DaemonSet pod or a static pod.
// Such a pod is not moved by a drain, and runs until the instance stops.
func BelongsToNode(pod *corev1.Pod) bool { return Static(pod) || OfDaemonSet(pod) }

// OfDaemonSet reports whether the pod's controller is a DaemonSet of any API
// group, or a custom resource whose pods have cluster-autoscaler's
// daemonset-pod annotation. The annotation is ignored on the pods of built-in
// controllers such as ReplicaSets.
func OfDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || IsTrue(pod.Annotations[daemonSetPod]) && IsCustom(*owner))
}

// IsCustom reports whether an owner is a custom resource, other than Berth's.
func IsCustom(owner metav1.OwnerReference) bool {
	group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
	return !slices.Contains([]string{"", "apps", "batch", v1alpha1.GroupVersion.Group}, group)
}

// JobOf returns the pod's controller if that is a Job.
func JobOf(pod *corev1.Pod) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "Job" && !IsCustom(*owner) {
		return owner
	}
	return nil
}

// RunsToCompletion reports whether the pod is meant to finish by itself, as a Job's is.
func RunsToCompletion(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// Has reports whether one of the pod's conditions is true.
func Has(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition && c.Status == corev1.ConditionTrue })
}

// Static reports whether the pod is the mirror of a static pod.
func Static(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	return mirror && (owner == nil || owner.Kind == "Node")
}

// OwnedBy returns the object's controller if it is of the given kind in the apps group.
func OwnedBy(object metav1.Object, kind string) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == kind && strings.HasPrefix(owner.APIVersion, "apps/") {
		return owner
	}
	return nil
}

// Ready reports whether the pod is Ready.
func Ready(pod *corev1.Pod) bool { return Available(pod, 0, time.Time{}) }

// Available reports whether the pod has been Ready for at least minReady.
func Available(pod *corev1.Pod, minReady time.Duration, now time.Time) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue &&
			(minReady == 0 || !c.LastTransitionTime.IsZero() && !now.Before(c.LastTransitionTime.Add(minReady)))
	})
}

// Critical reports whether the pod has a system-critical priority class. Other
// pods depend on such pods, so a drain moves them last.
func Critical(pod *corev1.Pod) bool {
	return pod.Spec.PriorityClassName == "system-cluster-critical" || pod.Spec.PriorityClassName == "system-node-critical"
}

// UnreadySince returns when a pod that is not Ready stopped being Ready, or its
// creation time if its Ready condition has no transition time.
func UnreadySince(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	return pod.CreationTimestamp.Time
}

// Controller returns the UID of the pod's controller, or "".
func Controller(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

// Claims returns the names of the PersistentVolumeClaims that the pod mounts,
// which a pod that replaces it would mount too. It leaves out the claims of
// ephemeral volumes.
func Claims(pod *corev1.Pod) []string {
	var names []string
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}
