package surge

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

const (
	firstRetry, slowestRetry = 100 * time.Millisecond, 30 * time.Second
	// refusalTime is how long the API server must go on refusing before that counts as lasting. Admission reads
	// from caches, so it can refuse for a moment over a new service account or a quota that has just been freed.
	refusalTime = 3 * time.Second
)

// history is what this process has seen happen to a Surge.
type history struct {
	// phase is the latest one seen, and changed is when this process first saw it.
	phase   v1alpha1.SurgePhase
	changed time.Time
	// lastWait is the latest status message from before the Surge gave up. It
	// explains a missed deadline.
	lastWait string
	// created counts the stand-ins that this process has created, and lastCreated
	// is when it created the latest.
	created     int
	lastCreated time.Time
	// handedOver is when the ReplicaSet was given the stand-in.
	handedOver time.Time
	// handOverRefused stays true once the API server has refused a handover for
	// refusalTime.
	handOverRefused bool
	failure         failure
}

// failure is a run of failed tries at one action.
type failure struct {
	action action
	err    error
	count  int
	retry  time.Time
	// refusedSince is when an unbroken run of refusals began, and lasting says that it has reached refusalTime.
	refusedSince time.Time
	lasting      bool
}

func (h *history) note(status v1alpha1.SurgeStatus, now time.Time) {
	if status.Phase != h.phase || h.changed.IsZero() {
		h.phase, h.changed = status.Phase, now
	}
	if status.Reason == "" {
		h.lastWait = status.Message
	}
}

// fail records a failed try at an action, and sets the time of the next try.
func (h *history) fail(a action, err error, now time.Time) {
	f := &h.failure
	if f.action != a {
		*f = failure{action: a}
	}
	f.err, f.retry = err, now.Add(backOff(firstRetry, f.count))
	f.count++
	if !isRefusal(err) {
		f.refusedSince = time.Time{}
	} else if f.refusedSince.IsZero() {
		f.refusedSince = now
	}
	f.lasting = !f.refusedSince.IsZero() && now.Sub(f.refusedSince) >= refusalTime
	h.handOverRefused = h.handOverRefused || a == handOver && f.lasting
}

func backOff(first time.Duration, tries int) time.Duration {
	return min(first<<min(tries, 16), slowestRetry)
}

// isRefusal reports whether validation, admission or a quota rejected a
// request. A permission that Berth lacks does not count: it says nothing about
// the pod, and the requester would answer a refusal by evicting the pod without
// a stand-in.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !slices.Contains([]int32{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}, status.Status().Code) {
		return false
	}
	// For half a minute after the Surge kind is installed, admission cannot check the right to name one as an owner.
	if strings.Contains(err.Error(), "cannot find RESTMapping") {
		return false
	}
	// Only the text tells RBAC from admission, since both answer Forbidden.
	return !strings.Contains(err.Error(), `" cannot `) || !strings.Contains(err.Error(), " in API group ")
}

func isOverQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota: ")
}
