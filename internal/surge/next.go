package surge

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/kube/state"
)

const (
	// deadlineGrace is how long a Surge is kept past its deadline, to finish a
	// handover or remove its stand-in, or for its requester to read the result.
	deadlineGrace = 5 * time.Minute
	// lingerTime is how long a finished Surge stays after its pod has gone, for whoever is watching it.
	lingerTime = 5 * time.Second
	// settleTime is the wait between leaving the phase Ready and evicting the
	// stand-in. The requester may have seen Ready just before, and be evicting
	// the pod.
	settleTime = 2 * time.Second
)

// action is the one write, besides the status, that a step makes.
type action int

const (
	noAction action = iota
	// setOwner makes the pod's ReplicaSet the Surge's controller.
	setOwner
	createStandIn
	// evict evicts the pod, or a stand-in that is Ready.
	evict
	// deleteStandIn deletes a stand-in that is not Ready. No budget counts such a
	// pod as healthy, yet a budget could refuse its eviction.
	deleteStandIn
	// handOver makes the ReplicaSet the stand-in's controller.
	handOver
	// release leaves the stand-in with no owner.
	release
	deleteSurge
)

// step is what to do now, and the status to report once that is done.
type step struct {
	action action
	// target is the pod on which the action is performed.
	target *corev1.Pod
	status v1alpha1.SurgeStatus
	// again is when another pass is due even if nothing in the cluster changes.
	// The Surge's deadline is tracked separately.
	again         time.Time
	waitsForQuota bool
}

func (s step) do(a action, target *corev1.Pod) step {
	s.action, s.target = a, target
	return s
}

func (s step) until(t time.Time) step {
	s.again = t
	return s
}

func (s step) withMessage(more string) step {
	s.status.Message += "; " + more
	return s
}

// newStep returns a step that has no action and reports this phase, reason and
// message.
func (f *facts) newStep(phase v1alpha1.SurgePhase, reason, format string, args ...any) step {
	return step{status: v1alpha1.SurgeStatus{Phase: phase, Reason: reason, Message: fmt.Sprintf(format, args...), StandIn: f.surge.Status.StandIn}}
}

// next decides the next step. It does no I/O and reads no clock.
func next(f facts) step {
	s := f.decide()
	if failed := f.history.failure; s.action != noAction && s.action == failed.action && f.now.Before(failed.retry) {
		return s.failed(failed)
	}
	return s
}

// failed turns a step whose action has failed into a wait for the retry, with
// the error in its message.
func (s step) failed(f failure) step {
	if !s.status.Phase.Finished() {
		s = s.withMessage(f.err.Error())
	}
	return s.do(noAction, nil).until(f.retry)
}

// decide returns the step that the facts call for, without regard to the
// back-off after a failure.
func (f *facts) decide() step {
	switch {
	case !f.now.Before(f.deleteAt()) && f.surge.DeletionTimestamp == nil && f.surge.Status.Phase != "":
		return step{action: deleteSurge, status: f.surge.Status}
	case f.surge.Status.Phase.Finished():
		return f.afterFinished()
	case f.pod == nil:
		return f.podHasGone()
	case f.waitsForHandOver():
		return f.newStep(v1alpha1.SurgePending, "", "waiting for Surge %s, whose stand-in the pod is, to hand it over", state.SurgeOfStandIn(f.pod).Name)
	}
	if reason, cause := f.whyGiveUp(); reason != "" {
		if s, busy := f.removeStandIns(f.newStep(v1alpha1.SurgeUndoing, reason, "%s", cause)); busy {
			return s
		}
		return f.newStep(v1alpha1.SurgeFailed, reason, "%s", cause)
	}
	if metav1.GetControllerOfNoCopy(f.surge) == nil && !ownedByPod(f.surge) {
		return f.newStep(cmp.Or(f.surge.Status.Phase, v1alpha1.SurgePending), "", "making the ReplicaSet its owner").do(setOwner, nil)
	}
	standIn := f.standIn()
	if standIn == nil {
		return f.start()
	}
	if why := f.whyReplace(standIn); why != "" {
		return f.remove(f.newStep(v1alpha1.SurgeStarting, "", "replacing stand-in %s: %s", standIn.Name, why), standIn)
	}
	s := f.await(standIn)
	s.status.StandIn = standIn.Name
	return s
}

// standIn returns the Surge's stand-in that is not terminating, or nil. If
// there are several, it prefers the one that the status names.
func (f *facts) standIn() (found *corev1.Pod) {
	for _, pod := range f.standIns {
		if pod.DeletionTimestamp == nil && (found == nil || pod.Name == f.surge.Status.StandIn) {
			found = pod
		}
	}
	return found
}

// afterFinished returns the step for a Surge that has succeeded or failed: it
// disposes of any late stand-in, and deletes the Surge when nobody needs it any
// more.
func (f *facts) afterFinished() step {
	s := step{status: f.surge.Status}
	// A create whose response was lost can take effect after the Surge has
	// finished.
	if standIn := f.standIn(); standIn != nil {
		if f.setIsThere() && f.pod == nil {
			return s.do(handOver, standIn)
		}
		removal := f.remove(s, standIn)
		removal.status = s.status
		return removal
	}
	linger, retries := f.retryPause()
	if !retries {
		linger = lingerTime
	}
	if f.pod != nil && !retries || len(f.standIns) > 0 || f.surge.DeletionTimestamp != nil {
		return s
	}
	if end := f.history.changed.Add(linger); f.now.Before(end) {
		return s.until(end)
	}
	return s.do(deleteSurge, nil)
}

// whyGiveUp returns the reason and the cause if the Surge should fail, or ""
// for both. It must be called only while the pod is live.
func (f *facts) whyGiveUp() (reason, cause string) {
	switch {
	case f.surge.DeletionTimestamp != nil:
		return v1alpha1.SurgeNotNeeded, "the Surge has been deleted"
	case pods.OwnedBy(f.pod, "ReplicaSet") != nil && !f.setIsThere():
		return v1alpha1.SurgeNotNeeded, "its ReplicaSet has been deleted"
	}
	if obstacle := standin.Obstacle(f.cluster, f.pod); obstacle != "" {
		return v1alpha1.SurgeNotPossible, obstacle
	}
	owner, failed := metav1.GetControllerOfNoCopy(f.surge), f.history.failure
	mark, _ := pods.PodMark(f.pod, f.now)
	switch {
	case owner != nil && owner.UID != f.set.UID:
		return v1alpha1.SurgeNotPossible, fmt.Sprintf("the Surge's controller is %s %s, and not the pod's ReplicaSet", owner.Kind, owner.Name)
	case ptr.Deref(f.set.Spec.Replicas, 1) == 0:
		return v1alpha1.SurgeNotNeeded, "its ReplicaSet has been scaled to 0"
	case mark != "" && !f.requesterEvicts():
		return v1alpha1.SurgeNotPossible, "it may not be evicted: it has " + mark
	case failed.action == createStandIn && failed.lasting:
		return v1alpha1.SurgeNotPossible, failed.err.Error()
	case !f.now.Before(f.surge.Spec.Deadline.Time):
		if f.history.lastWait == "" {
			return v1alpha1.SurgeDeadlineExceeded, "the deadline has passed"
		}
		return v1alpha1.SurgeDeadlineExceeded, "the deadline passed while " + f.history.lastWait
	}
	return "", ""
}

// removeStandIns returns the next step towards a Surge that controls no pod. It
// returns false once the Surge controls none.
func (f *facts) removeStandIns(s step) (step, bool) {
	if standIn := f.standIn(); standIn != nil {
		return f.remove(s, standIn), true
	}
	if len(f.standIns) == 0 {
		return s, false
	}
	// Only terminating stand-ins are left. A budget allows no eviction while it
	// cannot find a pod's controller, and the Surge could be deleted before them.
	// So give them to the ReplicaSet, which ignores terminating pods.
	if f.setIsThere() && !f.history.handOverRefused {
		return s.do(handOver, f.standIns[0]), true
	}
	return s.withMessage("waiting for stand-in " + f.standIns[0].Name + " to terminate"), true
}

// remove returns the step that gets rid of a stand-in. One that is not Ready is
// deleted. One that is Ready is evicted within its budget, since another
// eviction may already have relied on it.
func (f *facts) remove(s step, standIn *corev1.Pod) step {
	if !pods.Ready(standIn) || pods.Finished(standIn) {
		return s.do(deleteStandIn, standIn)
	}
	if f.pod != nil {
		if f.surge.Status.Phase == v1alpha1.SurgeReady {
			return s
		}
		if settled := f.history.changed.Add(settleTime); f.now.Before(settled) {
			return s.until(settled)
		}
	}
	return f.evictWithinBudget(s, standIn)
}

// evictWithinBudget returns the step that evicts a pod, or a wait if a
// PodDisruptionBudget is known to refuse that now.
func (f *facts) evictWithinBudget(s step, pod *corev1.Pod) step {
	for _, budget := range f.cluster.BudgetsOf(pod) {
		if pods.Ready(pod) && budget.Status.DisruptionsAllowed < 1 {
			return s.withMessage(fmt.Sprintf("PodDisruptionBudget %s does not allow the eviction of %s yet", budget.Name, pod.Name))
		}
	}
	return s.do(evict, pod)
}

// start returns the step for a Surge that has no stand-in: it creates one, or
// waits for a slot, for room in a quota or for a back-off.
func (f *facts) start() step {
	phase := v1alpha1.SurgePending
	if f.surge.Status.StandIn != "" {
		phase = v1alpha1.SurgeStarting
	}
	if !f.queuePosition.hasSlot {
		return f.newStep(phase, "", "%s", f.queuePosition.message)
	}
	s := f.newStep(phase, "", "creating a stand-in")
	if cleared, busy := f.removeStandIns(s); busy && cleared.action != noAction {
		return cleared
	}
	if full := standin.QuotaObstacle(f.cluster, f.pod); full != "" && standin.QuotaMayFree(f.cluster, f.pod) {
		s = f.newStep(phase, "", "waiting for other stand-ins and terminating pods to go: %s", full)
		s.waitsForQuota = true
		return s
	}
	// Back off from the third stand-in on, since a kubelet can reject one pod
	// after another without delay.
	if h := f.history; h.created > 1 {
		if due := h.lastCreated.Add(backOff(time.Second, h.created-2)); f.now.Before(due) {
			return f.newStep(phase, "", "waiting before it creates stand-in number %d", h.created+1).until(due)
		}
	}
	return s.do(createStandIn, nil)
}

// whyReplace says why a stand-in is of no use and another must be created, or
// returns "".
func (f *facts) whyReplace(standIn *corev1.Pod) string {
	switch {
	case pods.Finished(standIn):
		return "it has stopped: " + cmp.Or(standIn.Status.Message, string(standIn.Status.Phase))
	case f.onLeavingNode(standIn):
		return "its node " + standIn.Spec.NodeName + " is leaving"
	case !isOwnedBy(standIn, f.set):
		return "the pod has a new ReplicaSet"
	case unschedulable(standIn) != nil && !standin.Steered(&standIn.Spec, standin.Leaving(f.cluster.Nodes.All())):
		// More nodes began to leave after the stand-in was made. Its affinity does
		// not exclude them, so a topology spread still counts them, which may be
		// all that keeps it from being scheduled.
		return "more nodes are leaving"
	}
	return ""
}

// await returns the step for a Surge that has a usable stand-in. It waits until
// the stand-in is available, and then evicts the pod unless the requester does
// that.
func (f *facts) await(standIn *corev1.Pod) step {
	if i := slices.IndexFunc(f.standIns, func(p *corev1.Pod) bool { return p != standIn && p.DeletionTimestamp == nil }); i >= 0 {
		return f.remove(f.newStep(v1alpha1.SurgeStarting, "", "removing a second stand-in"), f.standIns[i])
	}
	if why, again := f.whyUnavailable(standIn); why != "" {
		return f.newStep(v1alpha1.SurgeStarting, "", "waiting for stand-in %s %s", standIn.Name, why).until(again)
	}
	if f.requesterEvicts() {
		return f.newStep(v1alpha1.SurgeReady, "", "waiting for the requester to evict the pod")
	}
	s := f.newStep(v1alpha1.SurgeReady, "", "evicting the pod")
	if f.surge.Status.StandIn != standIn.Name {
		return s // The name comes first, since nothing else ties the two once the handover is done.
	}
	if budget := f.shortBudget(); budget != "" {
		return s.withMessage("PodDisruptionBudget " + budget + " has room only because of the stand-in, while others of its pods are not Ready").until(f.now.Add(reactionTime))
	}
	if s = f.evictWithinBudget(s, f.pod); s.action == evict && ownedByPod(f.surge) {
		return s.do(setOwner, nil)
	}
	return s
}

func isOwnedBy(object, owner metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
}
