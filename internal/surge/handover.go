package surge

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// reactionTime bounds each wait for the ReplicaSet to create a pod before a handover, and to delete it afterwards.
const reactionTime = 5 * time.Second

// podHasGone decides the step once the pod is terminating, has finished or has gone.
func (f *facts) podHasGone() step {
	s, standIn := f.newStep(v1alpha1.SurgeHandingOver, "", "the pod has gone"), f.standIn()
	switch {
	case ownedByPod(f.surge) && f.setIsThere():
		return s.do(setOwner, nil)
	case standIn == nil:
		if cleared, busy := f.removeStandIns(s); busy {
			return cleared
		}
		return f.finish()
	case pods.Finished(standIn):
		return f.remove(s, standIn)
	case len(f.surge.OwnerReferences) == 0:
		// The Surge has lost its owner, so the ReplicaSet was deleted with
		// --cascade=orphan. Its pods should go on serving, and the stand-in is now
		// one of them. The stand-in's own owner references cannot show this,
		// because the garbage collector removes any deleted owner from a pod that
		// has another.
		return s.do(release, standIn)
	case f.set == nil:
		return f.remove(s.withMessage("its ReplicaSet has been deleted"), standIn)
	case !f.setIsThere():
		return s.withMessage("waiting for the garbage collector to finish with its ReplicaSet")
	}
	why := f.whyNotHandOver(standIn)
	if why == "" {
		return f.handOver(s, standIn)
	}
	s = s.withMessage("the ReplicaSet does not get the stand-in, since " + why)
	if !pods.Ready(standIn) {
		return f.remove(s, standIn)
	}
	own := f.ownPods()
	if len(own) < f.replicas() {
		return s.withMessage("waiting for it to create a pod of its own")
	}
	for _, pod := range own {
		if why, again := f.whyUnavailable(pod); why != "" && !pod.CreationTimestamp.Before(&standIn.CreationTimestamp) {
			return s.withMessage("waiting for pod " + pod.Name + " " + why).until(again)
		}
	}
	return f.remove(s, standIn)
}

// handOver returns the step that gives the stand-in to the ReplicaSet. It first
// waits briefly for the ReplicaSet to create its own replacement pod, so that
// this pod can be marked as the one to delete.
func (f *facts) handOver(s step, standIn *corev1.Pod) step {
	end := f.history.changed.Add(reactionTime)
	if f.surge.Status.Phase != v1alpha1.SurgeHandingOver {
		end = f.now.Add(reactionTime)
	}
	cannotCreate := slices.ContainsFunc(f.set.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool {
		return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue
	})
	if len(f.ownPods()) < f.replicas() && !cannotCreate && f.now.Before(end) {
		return s.withMessage("waiting for its ReplicaSet to notice").until(end)
	}
	return s.do(handOver, standIn)
}

// finish returns the final step once the pod has gone and the Surge controls no
// stand-in.
func (f *facts) finish() step {
	switch end := f.history.handedOver.Add(reactionTime); {
	case f.set == nil && metav1.GetControllerOfNoCopy(f.surge) == nil && f.surge.Status.StandIn == "":
		return f.newStep(v1alpha1.SurgeFailed, v1alpha1.SurgeNotNeeded, "no live pod has the name %s and the UID %s", f.surge.Spec.Pod.Name, f.surge.Spec.Pod.UID)
	case !f.setIsThere():
		return f.newStep(v1alpha1.SurgeFailed, v1alpha1.SurgeNotNeeded, "its ReplicaSet has been deleted")
	case f.replicas() == 0:
		return f.newStep(v1alpha1.SurgeFailed, v1alpha1.SurgeNotNeeded, "its ReplicaSet has been scaled to 0")
	case f.now.Before(end) && len(f.ownPods()) >= f.replicas() && f.standInIsLive():
		// Keep the Surge's slot until the ReplicaSet has deleted its extra pod.
		// That keeps within maxSurge, and stops the extra pod from affecting where
		// the next stand-in is scheduled.
		return f.newStep(v1alpha1.SurgeHandingOver, "", "waiting for the ReplicaSet to delete the pod that it has too many").until(end)
	case f.standInIsLive():
		return f.newStep(v1alpha1.SurgeSucceeded, "", "pod %s has taken the pod's place", f.surge.Status.StandIn)
	}
	return f.newStep(v1alpha1.SurgeSucceeded, "", "the pod has gone, and its ReplicaSet replaces it with a pod of its own")
}

func (f *facts) standInIsLive() bool {
	pod := f.cluster.Pods.Get(f.surge.Namespace, f.surge.Status.StandIn)
	return pod != nil && pods.Live(pod)
}

// whyNotHandOver says why the ReplicaSet should not get the stand-in, or
// returns "". Such a stand-in serves only until the ReplicaSet's own pod is
// available.
func (f *facts) whyNotHandOver(standIn *corev1.Pod) string {
	switch {
	case f.history.handOverRefused:
		return "the API server refuses that"
	case f.replicas() == 0 || !f.now.Before(f.deleteAt()):
		return ""
	case standIn.Annotations[temporaryAnnotation] != "":
		return "admission made it differ from the ReplicaSet's own pods"
	case !pods.Ready(standIn) && f.onLeavingNode(standIn):
		return "its node is leaving"
	case f.breaksSpread(standIn):
		return "it would break a topology spread"
	}
	return ""
}

func (f *facts) replicas() int { return int(ptr.Deref(f.set.Spec.Replicas, 1)) }

// ownPods returns the ReplicaSet's live pods, without the Surge's original pod
// and its stand-in. The watch may be late to show what has happened to those
// two.
func (f *facts) ownPods() []*corev1.Pod {
	return slices.DeleteFunc(f.cluster.Pods.ControlledBy(f.set.UID), func(pod *corev1.Pod) bool {
		return !pods.Live(pod) || pod.UID == f.surge.Spec.Pod.UID || pod.Name == f.surge.Status.StandIn
	})
}

// surplus returns the pods that the ReplicaSet has just created to replace pods
// which already have a stand-in. It counts every handover that is due for this
// ReplicaSet, since two that run at once would otherwise mark the same pod.
func (f *facts) surplus(standIn *corev1.Pod) []*corev1.Pod {
	due := 1
	for _, other := range surgesOfSets(f.cluster, f.set) {
		pod := f.cluster.Pods.Get(other.Namespace, other.Spec.Pod.Name)
		if other.UID != f.surge.UID && (pod == nil || !pods.Live(pod)) && slices.ContainsFunc(f.cluster.Pods.ControlledBy(other.UID), func(p *corev1.Pod) bool {
			return pods.Live(p) && p.Annotations[temporaryAnnotation] == ""
		}) {
			due++
		}
	}
	isNew := func(pod *corev1.Pod) bool {
		return pod.Annotations[standInAnnotation] == "" && !pod.CreationTimestamp.Before(&standIn.CreationTimestamp)
	}
	own := f.ownPods()
	excess := max(0, len(own)+due-f.replicas())
	own = slices.DeleteFunc(own, func(pod *corev1.Pod) bool { return !isNew(pod) })
	// First come those that are marked already, and then the newest. Creation times are whole seconds.
	slices.SortFunc(own, func(a, b *corev1.Pod) int {
		switch {
		case hasLowestCost(a) && !hasLowestCost(b):
			return -1
		case hasLowestCost(b) && !hasLowestCost(a):
			return 1
		}
		byVersion, _ := resourceversion.CompareResourceVersion(b.ResourceVersion, a.ResourceVersion) // An error gives 0.
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), byVersion)
	})
	return own[:min(excess, len(own))]
}

func hasLowestCost(pod *corev1.Pod) bool {
	return pod.Annotations[corev1.PodDeletionCost] == lowestCost
}
