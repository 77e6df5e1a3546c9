package drain

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

const (
	// watchLag is how long a successful request is not repeated, which gives the
	// watches time to show its effect.
	watchLag = 5 * time.Second
	// retryPause is the least time between two retries of refused requests, over
	// all of a drain's pods together.
	retryPause = 3 * time.Second
)

// requestKey identifies one kind of request about one object.
type requestKey struct {
	uid  types.UID
	kind requestKind
}

type requestKind int

const (
	surging requestKind = iota
	evicting
)

// refusedRequest is the last refusal of a request about a pod.
type refusedRequest struct {
	blocker v1alpha1.Blocker
	at      time.Time
	// versions holds the resourceVersions of the pod and its budgets at that
	// time, to tell whether they have changed since.
	versions string
}

func versionsOf(v *nodeView, pod *corev1.Pod) string {
	versions := pod.ResourceVersion
	for _, budget := range v.planner.Budgets(pod) {
		versions += " " + budget.ResourceVersion
	}
	return versions
}

// noteRefusal records that a request about a pod was refused, and returns the
// blocker to show for it.
func (d *Drain) noteRefusal(v *nodeView, pod *corev1.Pod, reason, message string) v1alpha1.Blocker {
	blocker := v.block(pod, reason, "%s", message)
	d.refusals[pod.UID] = refusedRequest{blocker: blocker, at: time.Now(), versions: versionsOf(v, pod)}
	return blocker
}

// heldBack reports whether a request about a pod must wait, and returns the blocker if it was refused before.
// A refused request is repeated once the pod or its budget has changed, and otherwise in turn with the others.
func (d *Drain) heldBack(v *nodeView, pod *corev1.Pod, kind requestKind) (v1alpha1.Blocker, bool) {
	if v.now.Sub(d.sent[requestKey{pod.UID, kind}]) < watchLag {
		return v1alpha1.Blocker{}, true
	}
	last, refused := d.refusals[pod.UID]
	if !refused || last.versions != versionsOf(v, pod) {
		return v1alpha1.Blocker{}, false
	}
	// Each pod waits for as long as it takes to retry them all, so that no pod
	// can keep the others from their turn.
	if v.now.Sub(d.lastRetry) < retryPause || v.now.Sub(last.at) < retryPause*time.Duration(d.refusedPods(v)) {
		return last.blocker, true
	}
	d.lastRetry = v.now
	return v1alpha1.Blocker{}, false
}

func (d *Drain) refusedPods(v *nodeView) (count int) {
	for _, pod := range v.present {
		if _, refused := d.refusals[pod.UID]; refused {
			count++
		}
	}
	return count
}
