package eviction

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// decision is a value of the metrics' label of that name. All but the first three let the eviction through.
type decision string

const (
	held  decision = "held"
	probe decision = "probe"
	// borrowed is for a pod whose budget would refuse but for a stand-in that must not count for it.
	borrowed decision = "borrowed_room"

	dryRun   decision = "dry_run"
	optedOut decision = "opted_out"
	// notServing is for a pod that is missing, unready or on its way out, or whose node is dead.
	notServing     decision = "not_serving"
	cannotSurge    decision = "cannot_surge"
	enoughReplicas decision = "enough_replicas"
	// leftToBudget is for a pod whose budget refuses for a reason that a stand-in must not paper over.
	leftToBudget decision = "left_to_budget"
	standInReady decision = "stand_in_ready"
	holdOver     decision = "hold_over"
	// wrongSecret is for a call that the Gate has turned away.
	wrongSecret decision = "wrong_secret"
	failedOpen  decision = "error"
)

type answer struct {
	decision decision
	// pod and surge go with held. Without a Surge, the hold is yet to begin.
	pod   *corev1.Pod
	surge *v1alpha1.Surge
	// why is what borrowedRoom says.
	why string
}

// decide does no I/O. The cheap questions come first, since most evictions end at one of them.
func decide(cluster *state.State, r request, gone *recentEvictions, now time.Time) answer {
	pod := cluster.Pods.Get(r.namespace, r.pod)
	switch {
	case r.dryRun && pod == nil && r.pod == ProbePod:
		return answer{decision: probe}
	case r.dryRun:
		return answer{decision: dryRun}
	case r.optsOut:
		return answer{decision: optedOut}
	case pod == nil || ptr.Deref(r.preconditions.UID, pod.UID) != pod.UID || !serving(cluster, pod):
		return answer{decision: notServing}
	}
	why := borrowedRoom(cluster, pod)
	v := decideServing(cluster, pod, why != "", gone, now)
	if v.decision != held && why != "" {
		return answer{decision: borrowed, why: why}
	}
	v.why = why
	return v
}

// decideServing is for a pod that serves. borrows means that its budget's room is not its to use.
func decideServing(cluster *state.State, pod *corev1.Pod, borrows bool, gone *recentEvictions, now time.Time) answer {
	if hasStandIn(cluster, pod, now) {
		return answer{decision: standInReady}
	}
	if surge := cluster.Surges.Get(pod.Namespace, surgeName(pod)); surge != nil {
		return decideBySurge(surge, pod, now)
	}
	if owner := state.SurgeOfStandIn(pod); owner != nil {
		// The pod that it stands in for may be evicted at any moment, on the strength of this one.
		if surge := cluster.Surges.Get(pod.Namespace, owner.Name); surge != nil && givenUp(surge) {
			return answer{decision: notServing}
		}
		return answer{decision: held, pod: pod}
	}
	if set := cluster.ReplicaSetOf(pod); set == nil || ptr.Deref(set.Spec.Replicas, 1) == 0 || standin.Obstacle(cluster, pod) != "" {
		return answer{decision: cannotSurge}
	}
	budgets := cluster.BudgetsOf(pod)
	switch full := borrows || refuses(budgets); {
	// The eviction API refuses any pod that has two budgets.
	case len(budgets) > 1 || full && len(budgets) == 1 && standin.HealthOf(cluster, budgets[0]).Short():
		return answer{decision: leftToBudget}
	case !full && gone.admit(pod.UID, replicasElsewhere(cluster, pod, now), replicasNeeded(cluster, pod, budgets), now):
		return answer{decision: enoughReplicas}
	case standin.QuotaObstacle(cluster, pod) != "" && !standin.QuotaMayFree(cluster, pod), blocksItsStandIn(cluster, pod):
		return answer{decision: cannotSurge}
	}
	return answer{decision: held, pod: pod}
}

func serving(cluster *state.State, pod *corev1.Pod) bool {
	return pods.Live(pod) && pods.Ready(pod) && nodes.Ready(cluster.Nodes.Get("", pod.Spec.NodeName))
}

// hasStandIn looks at the stand-ins of any of the pod's Surges, and not at their phase, which needs a leader.
func hasStandIn(cluster *state.State, pod *corev1.Pod, now time.Time) bool {
	return slices.ContainsFunc(cluster.SurgesOf(pod.UID), func(surge *v1alpha1.Surge) bool {
		set := cluster.ReplicaSetOf(pod)
		return set != nil && surge.Namespace == pod.Namespace && !givenUp(surge) &&
			slices.ContainsFunc(cluster.Pods.ControlledBy(surge.UID), func(standIn *corev1.Pod) bool {
				// A stand-in on a node that Berth is draining is about to be replaced.
				return serving(cluster, standIn) && pods.Available(standIn, time.Duration(set.Spec.MinReadySeconds)*time.Second, now) &&
					!isLeaving(cluster.Nodes.Get("", standIn.Spec.NodeName))
			})
	})
}

func isLeaving(node *corev1.Node) bool {
	return node == nil || metav1.HasLabel(node.ObjectMeta, v1alpha1.LeavingLabel)
}

func givenUp(surge *v1alpha1.Surge) bool {
	return surge.DeletionTimestamp != nil || surge.Status.Phase == v1alpha1.SurgeUndoing || surge.Status.Phase.Finished()
}

// decideBySurge decides by the webhook's own Surge. One that has failed stays for some minutes, in which the pod is not held again.
func decideBySurge(surge *v1alpha1.Surge, pod *corev1.Pod, now time.Time) answer {
	if givenUp(surge) || surge.Spec.Pod.UID != pod.UID || !now.Before(holdEnd(surge)) {
		return answer{decision: holdOver}
	}
	return answer{decision: held, pod: pod, surge: surge}
}

func holdEnd(surge *v1alpha1.Surge) time.Time {
	if e := surge.Spec.Eviction; e != nil && e.HoldUntil.Before(&surge.Spec.Deadline) {
		return e.HoldUntil.Time
	}
	return surge.Spec.Deadline.Time
}

// surgeName is the same on every replica, so that a pod has one Surge however many ask, and however often.
func surgeName(pod *corev1.Pod) string { return "evict-" + string(pod.UID) }
