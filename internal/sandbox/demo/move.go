package demo

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// move tracks the pod of a one-replica Deployment as Berth moves it to another
// node. Berth first creates a stand-in, which is a copy of the pod, and hands
// it to the ReplicaSet after the old pod is evicted.
type move struct {
	// old is the Deployment's first pod.
	old types.UID
	// live holds the last version of each pod that is not being deleted.
	live map[types.UID]*corev1.Pod
	// standIns counts the pods that Berth created, which a Surge owns at first.
	// extras counts those that the ReplicaSet created after the first pod.
	standIns, extras int
	oldEdited        bool
}

// observe takes in a pod's new version, and says what has happened to it if that is a step of the move.
func (m *move) observe(pod *corev1.Pod, deleted bool) string {
	if m.live == nil {
		m.old, m.live = pod.UID, map[types.UID]*corev1.Pod{pod.UID: pod}
	}
	before, leaving := m.live[pod.UID], deleted || pod.DeletionTimestamp != nil
	if m.live[pod.UID] = pod; leaving {
		delete(m.live, pod.UID)
	}
	if pod.UID == m.old && before != nil {
		m.oldEdited = m.oldEdited || !maps.Equal(before.Labels, pod.Labels) || !equality.Semantic.DeepEqual(before.OwnerReferences, pod.OwnerReferences)
	}
	switch {
	case leaving && before == nil:
	case leaving && pod.UID == m.old:
		return "the old pod is evicted"
	case leaving:
		return pod.Name + " is deleted"
	case before == nil && isStandIn(pod):
		m.standIns++
		return "Berth creates the stand-in " + pod.Name
	case before == nil:
		m.extras++
		return "the ReplicaSet creates " + pod.Name
	case isStandIn(before) && !isStandIn(pod):
		return "the ReplicaSet is given the stand-in"
	case isStandIn(pod) && pods.Ready(pod) && !pods.Ready(before):
		return "the stand-in is Ready"
	}
	return ""
}

func isStandIn(pod *corev1.Pod) bool { return state.SurgeOfStandIn(pod) != nil }

// done reports whether the ReplicaSet has one pod again, and that is not the old one.
func (m *move) done() bool {
	for uid, pod := range m.live {
		if uid == m.old || isStandIn(pod) {
			return false
		}
	}
	return len(m.live) == 1
}

// costs returns a table of what the move took.
func (m *move) costs() [][]string {
	return [][]string{
		{"Stand-ins", fmt.Sprint(m.standIns), "Berth needs the right to create pods, and the cluster room for one more."},
		{"Short-lived pods", fmt.Sprint(m.extras), "The ReplicaSet replaces the evicted pod before it is given the stand-in."},
	}
}
