package surge

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// This file holds the logic for Surges that the eviction webhook creates. Such
// a Surge records a hold: the webhook answers 429 to somebody's eviction of the
// pod until the stand-in is Ready or the hold times out.

var (
	holds = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "berth_eviction_holds_total",
		Help: "Holds on evictions that have ended, by outcome: StandInReady, TimedOut, NotPossible or NotNeeded.",
	}, []string{"outcome"})
	holdDuration = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "berth_eviction_hold_duration_seconds", Help: "How long evictions were held, by outcome.",
		Buckets: []float64{2, 5, 10, 20, 40, 75, 100, 180, 300, 600},
	}, []string{"outcome"})
)

func init() {
	for _, outcome := range []v1alpha1.SurgeHold{v1alpha1.HoldStandInReady, v1alpha1.HoldTimedOut, v1alpha1.HoldNotPossible, v1alpha1.HoldNotNeeded} {
		holds.WithLabelValues(string(outcome))
		holdDuration.WithLabelValues(string(outcome))
	}
}

// ownedByPod reports whether a Surge still has the owner that the webhook gave
// it, which is its pod.
//
// While Berth is down the webhook fails open, and the caller evicts the pod.
// The garbage collector then deletes the Surge, and the ReplicaSet adopts the
// stand-in and deletes its extra pod. So the ReplicaSet becomes the Surge's
// owner only when Berth is running and can hand over: just before Berth evicts
// the pod, or when it sees the pod go.
func ownedByPod(surge *v1alpha1.Surge) bool {
	return surge.Spec.Eviction != nil && metav1.GetControllerOfNoCopy(surge) == nil
}

// waitsForHandOver reports whether a held pod is itself another Surge's
// stand-in. It can get a stand-in of its own only after it has been handed to
// its ReplicaSet.
func (f *facts) waitsForHandOver() bool {
	return f.surge.Spec.Eviction != nil && state.SurgeOfStandIn(f.pod) != nil &&
		f.surge.DeletionTimestamp == nil && f.now.Before(f.surge.Spec.Deadline.Time)
}

// requesterEvicts reports whether Berth leaves the pod's eviction to whoever
// asked for the Surge. Besides the spec's field, that covers a held eviction of
// a pod with a do-not-disrupt annotation. Berth never evicts such a pod, but
// the caller may, so it still gets a stand-in.
func (f *facts) requesterEvicts() bool {
	mark, _ := pods.PodMark(f.pod, f.now)
	return f.surge.Spec.RequesterEvicts || f.surge.Spec.Eviction != nil && mark != ""
}

// shortBudget names a PodDisruptionBudget that allows a held pod's eviction
// only because it counts the stand-in, while some of its other pods are down.
// Without Berth it would refuse, so the eviction must wait. It returns "" if
// there is none.
func (f *facts) shortBudget() string {
	if f.surge.Spec.Eviction == nil || !pods.Ready(f.pod) {
		return ""
	}
	for _, budget := range f.cluster.BudgetsOf(f.pod) {
		if h := standin.HealthOf(f.cluster, budget); h.Refuses() && h.Short() {
			return budget.Name
		}
	}
	return ""
}

// retryPause returns how long to keep the webhook's Surge after it has failed
// as NotPossible, while its pod still runs. The webhook lets the pod's
// evictions through while that Surge exists, and can begin a new hold once it
// is deleted. If retries is false, the Surge is not deleted early.
func (f *facts) retryPause() (_ time.Duration, retries bool) {
	switch {
	case f.pod == nil || f.surge.Spec.Eviction == nil || f.surge.Status.Reason != v1alpha1.SurgeNotPossible:
		return 0, false
	case f.history.failure.lasting:
		// Admission refused the stand-in, which the webhook cannot foresee, so a
		// new hold would probably fail too. Keep the Surge, so that a caller who
		// asks seldom, like the descheduler, gets through. Try again only if a
		// budget would stop the caller anyway, and then after more than the minute
		// between two of the VPA's requests.
		return 75 * time.Second, slices.ContainsFunc(f.cluster.BudgetsOf(f.pod), func(budget *policyv1.PodDisruptionBudget) bool {
			return budget.Status.DisruptionsAllowed == 0
		})
	}
	return lingerTime, true
}

// holdEnd returns when the hold times out. It is zero if the Surge holds no
// eviction.
func (f *facts) holdEnd() time.Time {
	if held := f.surge.Spec.Eviction; held != nil {
		return held.HoldUntil.Time
	}
	return time.Time{}
}

// hold returns the value of status.hold that goes with the rest of a new
// status. The value is only informative. The webhook makes its own decision, so
// that a hold also ends when there is no leader.
func (f *facts) hold(status v1alpha1.SurgeStatus) v1alpha1.SurgeHold {
	standIn := f.standIn()
	switch before := f.surge.Status.Hold; {
	case f.surge.Spec.Eviction == nil || before != "" && before != v1alpha1.HoldHolding:
		return before
	case !f.now.Before(f.holdEnd()) || status.Reason == v1alpha1.SurgeDeadlineExceeded:
		return v1alpha1.HoldTimedOut
	case status.Phase == v1alpha1.SurgeReady || f.pod == nil && standIn != nil && pods.Ready(standIn):
		return v1alpha1.HoldStandInReady
	case status.Reason == v1alpha1.SurgeNotPossible:
		return v1alpha1.HoldNotPossible
	case status.Reason != "" || f.pod == nil:
		return v1alpha1.HoldNotNeeded
	}
	return v1alpha1.HoldHolding
}

// announceHold records the metrics for a hold that has just ended, and an event
// if it timed out.
func (r *reconciler) announceHold(f *facts, status v1alpha1.SurgeStatus) {
	began := f.surge.CreationTimestamp.Time
	countHold(status.Hold, min(f.now.Sub(began), f.holdEnd().Sub(began)))
	if status.Hold == v1alpha1.HoldTimedOut {
		r.recordEvent(f, corev1.EventTypeWarning, "EvictionHoldTimedOut", "the eviction is held no longer, and only a PodDisruptionBudget can refuse it now; "+status.Message)
	}
}

func countHold(outcome v1alpha1.SurgeHold, length time.Duration) {
	holds.WithLabelValues(string(outcome)).Inc()
	holdDuration.WithLabelValues(string(outcome)).Observe(max(length, 0).Seconds())
}
