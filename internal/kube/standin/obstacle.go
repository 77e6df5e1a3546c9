// Package standin decides whether a pod can have a stand-in, and where the
// stand-in may run. A stand-in is an extra pod that a Surge starts from the
// same ReplicaSet template, so that it is Ready before the original is evicted.
//
// The Surge controller and the code that creates Surges both use this package,
// so that plans match what then happens. It does no I/O.
package standin

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// Obstacle says why a pod's owner or volumes forbid a second pod beside it, or returns "".
// Quotas and the scheduler may still have no room for one.
func Obstacle(s *state.State, pod *corev1.Pod) string {
	owner, set := metav1.GetControllerOfNoCopy(pod), s.ReplicaSetOf(pod)
	switch {
	case owner == nil:
		return "it has no controller"
	case pods.OwnedBy(pod, "ReplicaSet") == nil:
		return "it belongs to a " + owner.Kind + ", not a ReplicaSet"
	case set == nil || set.DeletionTimestamp != nil:
		return "its ReplicaSet has been deleted"
	case s.WorkloadOf(pod) != "":
		return "it belongs to a Workload, whose pods follow the nodes"
	case optsOut(pod):
		return optOut
	case optsOut(set):
		// Name the ReplicaSet, because a Deployment copies its annotations there
		// and does not remove the copy when its own is removed.
		return optOut + " on ReplicaSet " + set.Name
	case set.Spec.Template.Spec.NodeName != "":
		return "its ReplicaSet names the node"
	}
	switch d := s.DeploymentOf(set); {
	case d == nil:
	case optsOut(d):
		return optOut + " on Deployment " + d.Name
	case d.Spec.Strategy.Type != appsv1.RollingUpdateDeploymentStrategyType:
		return "its Deployment's strategy is " + string(d.Spec.Strategy.Type)
	case MaxSurge(s, set) == 0:
		return "its Deployment's maxSurge is 0"
	}
	return exclusiveVolume(s, pod)
}

const optOut = "it opts out with " + v1alpha1.SurgeAnnotation

func optsOut(object metav1.Object) bool {
	return pods.IsFalse(object.GetAnnotations()[v1alpha1.SurgeAnnotation])
}

// MaxSurge returns how many stand-ins a ReplicaSet may have at once, which is
// its Deployment's maxSurge. With no Deployment it uses the default of 25%.
func MaxSurge(s *state.State, set *appsv1.ReplicaSet) int {
	limit, replicas := new(intstr.FromString("25%")), set.Spec.Replicas
	if d := s.DeploymentOf(set); d != nil {
		limit, replicas = ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}).MaxSurge, d.Spec.Replicas
	}
	n, _ := intstr.GetScaledValueFromIntOrPercent(limit, max(1, int(ptr.Deref(replicas, 1))), true) // A missing one is 0.
	return n
}

// exclusiveVolume describes a volume of the pod that a second pod on another
// node could not mount, or returns "".
func exclusiveVolume(s *state.State, pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.AWSElasticBlockStore != nil {
			return "volume " + volume.Name + " is an EBS volume, which only one node can mount"
		}
	}
	for _, name := range pods.Claims(pod) {
		claim := s.Claims.Get(pod.Namespace, name)
		if claim == nil {
			continue
		}
		for _, mode := range claim.Spec.AccessModes {
			if mode == corev1.ReadWriteOnce || mode == corev1.ReadWriteOncePod {
				return fmt.Sprintf("its claim %s is %s", claim.Name, mode)
			}
		}
	}
	return ""
}
