package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

// shortBy returns how many more of an owner's pods must get a node to make up for those that were evicted.
func (v *nodeView) shortBy(owner Owner) int { return owner.Placed - countPlaced(v.state, owner.UID) }

// countPlaced returns how many of an owner's pods have a node.
func countPlaced(s *state.State, owner types.UID) (count int) {
	for _, pod := range s.Pods.ControlledBy(owner) {
		if placed(pod) {
			count++
		}
	}
	for _, surge := range s.Surges.ControlledBy(owner) {
		// A stand-in whose pod has gone counts as that pod's successor, though it
		// has not been handed over yet.
		if old := s.Pods.Get(surge.Namespace, surge.Spec.Pod.Name); old == nil || !pods.Live(old) {
			if slices.ContainsFunc(s.Pods.ControlledBy(surge.UID), placed) {
				count++
			}
		}
	}
	return count
}

// unplacedSuccessors returns an owner's unscheduled pods, but only as many as
// it needs to make up for evicted ones. Pods that had no room before the drain
// therefore do not hold it up, and nor do pods with a scheduling gate.
func (v *nodeView) unplacedSuccessors(owner Owner) []*corev1.Pod {
	var unplaced []*corev1.Pod
	short := v.shortBy(owner)
	for _, pod := range v.state.Pods.ControlledBy(owner.UID) {
		// Also skip a Workload's pod, which may be the one meant for this very
		// node, and a Job's pod that is pinned to this node. Neither needs a place
		// elsewhere.
		if !pods.Live(pod) || pod.Spec.NodeName != "" || len(pod.Spec.SchedulingGates) > 0 || v.state.WorkloadOf(pod) != "" ||
			v.planner.EndsWithNode(pod, v.request.Move.Node.Name) {
			continue
		}
		if len(unplaced) < short || slices.Contains(owner.Names, pod.Name) {
			unplaced = append(unplaced, pod)
		}
	}
	return unplaced
}

// unscheduledSuccessors returns a blocker for each successor of an evicted pod
// that has no node. This is the safety net for the check for room, which is a
// model and can be wrong. While the instance runs, a rollback can still give
// those pods their old node back.
func (v *nodeView) unscheduledSuccessors() (blockers []v1alpha1.Blocker) {
	for _, owner := range v.request.Record.Owners {
		for _, pod := range v.unplacedSuccessors(owner) {
			why := "the scheduler has yet to place it"
			for _, c := range pod.Status.Conditions {
				if c.Type == corev1.PodScheduled && c.Message != "" {
					why = c.Message
				}
			}
			blockers = append(blockers, v.block(pod, reasonUnschedulable, "the pod succeeds one that was evicted, and has no node: %s", why))
		}
	}
	return blockers
}

const (
	// These are how long an owner gets to create the successors of its evicted
	// pods. The wait is bounded because it may want none. The longer one covers
	// the first back-off of a Job.
	replicaSetWait, otherOwnerWait = 3 * time.Second, 15 * time.Second
	// A StatefulSet may be waiting for one pod before it creates the next. That
	// is no longer assumed once the pod has been unready for startLimit, or Ready
	// for settleTime.
	startLimit, settleTime = 10 * time.Minute, time.Minute
)

// successorWait returns how long after the node has emptied an owner that is short of pods may still create them.
func (v *nodeView) successorWait() (wait time.Duration) {
	for _, owner := range v.request.Record.Owners {
		switch {
		case v.shortBy(owner) <= 0:
		case len(owner.Names) == 0:
			wait = max(wait, replicaSetWait)
		default:
			wait = otherOwnerWait
		}
	}
	return wait
}

// uncreatedSuccessors returns a blocker for each StatefulSet that has not yet
// recreated an evicted pod, and may be waiting for another pod first. By
// default it creates a pod only once those before it are available, which can
// take minutes.
func (v *nodeView) uncreatedSuccessors() (blockers []v1alpha1.Blocker) {
	for _, owner := range v.request.Record.Owners {
		siblings := v.state.Pods.ControlledBy(owner.UID)
		missing := slices.IndexFunc(owner.Names, func(name string) bool {
			return !slices.ContainsFunc(siblings, func(pod *corev1.Pod) bool { return pod.Name == name })
		})
		starting := slices.IndexFunc(siblings, func(pod *corev1.Pod) bool {
			age := v.now.Sub(pods.UnreadySince(pod))
			return pods.OwnedBy(pod, "StatefulSet") != nil && (age < settleTime || !pods.Ready(pod) && age < startLimit)
		})
		if missing >= 0 && starting >= 0 {
			blockers = append(blockers, v.block(siblings[starting], reasonSuccessor,
				"its StatefulSet may be waiting for the pod before it creates %s again, which must get a node first", owner.Names[missing]))
		}
	}
	return blockers
}

// overBudget returns a blocker for each pod that came back to the node after an
// eviction, if its budget does not allow it to stop with the instance.
func (v *nodeView) overBudget(back []*corev1.Pod) (blockers []v1alpha1.Blocker) {
	lost := map[types.UID]int32{}
	for _, pod := range back {
		if !pods.Ready(pod) {
			continue
		}
		for _, budget := range v.planner.Budgets(pod) {
			if lost[budget.UID]++; lost[budget.UID] > budget.Status.DisruptionsAllowed {
				blockers = append(blockers, v.block(pod, plan.ReasonBudget,
					"the pod came to the node despite its taint, and PodDisruptionBudget %s does not let it stop with the instance", budget.Name))
			}
		}
	}
	return blockers
}

// attachedVolumes returns a blocker for each volume that has yet to detach from
// the node. It ignores the volumes of the pods that stay, which never will.
func (v *nodeView) attachedVolumes() (blockers []v1alpha1.Blocker) {
	staying := map[string]bool{}
	for _, pod := range v.present {
		claims := pods.Claims(pod)
		for _, volume := range pod.Spec.Volumes {
			if volume.Ephemeral != nil {
				claims = append(claims, pod.Name+"-"+volume.Name)
			}
		}
		for _, name := range claims {
			if claim := v.state.Claims.Get(pod.Namespace, name); claim != nil {
				staying[claim.Spec.VolumeName] = true
			}
		}
	}
	for _, attachment := range v.state.AttachmentsOn(v.request.Move.Node.Name) {
		if volume := attachment.Spec.Source.PersistentVolumeName; volume == nil || !staying[*volume] {
			blockers = append(blockers, v.block(nil, reasonVolume, "VolumeAttachment %s has not gone", attachment.Name))
		}
	}
	return blockers
}

// remaining returns what still needs the instance once no pod is due to leave.
func (v *nodeView) remaining(back []*corev1.Pod) []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	// A node that AWS is taking cannot give pods their old place back.
	if !v.interrupted() {
		blockers = append(v.unscheduledSuccessors(), v.uncreatedSuccessors()...)
	}
	// On a dead node nothing serves, and nothing is there to unmount a volume.
	if !v.request.Dead {
		blockers = slices.Concat(blockers, v.overBudget(back), v.attachedVolumes())
	}
	return blockers
}
