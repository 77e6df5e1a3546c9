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

// decision is the outcome of a review, and the value of the metrics' label of
// that name. held, probe and borrowed refuse the eviction, and all others let
// it through.
type decision string

const (
	held  decision = "held"
	probe decision = "probe"
	// borrowed refuses an eviction that the pod's budget would allow only because
	// of a stand-in. See borrowedRoom.
	borrowed decision = "borrowed_room"

	dryRun   decision = "dry_run"
	optedOut decision = "opted_out"
	// notServing lets through the eviction of a pod that is missing, unready or
	// terminating, or whose node is not Ready.
	notServing     decision = "not_serving"
	cannotSurge    decision = "cannot_surge"
	enoughReplicas decision = "enough_replicas"
	// leftToBudget is for a pod that the eviction API will refuse anyway, for a
	// reason that a stand-in must not hide: it has two budgets, or other pods of
	// its budget are down.
	leftToBudget decision = "left_to_budget"
	standInReady decision = "stand_in_ready"
	holdOver     decision = "hold_over"
	// wrongSecret counts a call that the Gate has rejected.
	wrongSecret decision = "wrong_secret"
	failedOpen  decision = "error"
)

// answer is a decision, with what the response needs to explain it.
type answer struct {
	decision decision
	// pod and surge are set when the decision is held. surge is nil if the hold
	// has yet to begin.
	pod   *corev1.Pod
	surge *v1alpha1.Surge
	// why is the explanation from borrowedRoom, if any.
	why string
}

// decide chooses the answer to an eviction from watched state, with no I/O. The
// cheap checks come first, since most evictions end at one of them.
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

// decideServing decides for a Ready pod on a Ready node. borrows means that its
// budget has room only because of a stand-in, and so counts as full.
func decideServing(cluster *state.State, pod *corev1.Pod, borrows bool, gone *recentEvictions, now time.Time) answer {
	if hasStandIn(cluster, pod, now) {
		return answer{decision: standInReady}
	}
	if surge := cluster.Surges.Get(pod.Namespace, surgeName(pod)); surge != nil {
		return decideBySurge(surge, pod, now)
	}
	if owner := state.SurgeOfStandIn(pod); owner != nil {
		// This pod is a stand-in. Hold it unless its Surge has given up, since the
		// original pod may be evicted at any moment because this one is Ready.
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

// hasStandIn reports whether any of the pod's Surges has an available stand-in.
// It looks at the stand-ins and does not wait for the phase Ready, which only
// the leader writes.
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

// decideBySurge decides for a pod that already has a Surge from the webhook. A
// Surge that has failed can stay for some minutes, during which the pod is not
// held again.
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

// surgeName returns the name of the webhook's Surge for a pod. It is the same
// on every replica, so a pod gets one Surge however many callers ask, and
// however often.
func surgeName(pod *corev1.Pod) string { return "evict-" + string(pod.UID) }
