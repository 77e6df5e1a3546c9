package drain

import (
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

// Turns makes all drains together evict an owner's pods one at a time, each
// only when the successor of the one before is Ready. It is built from the
// running drains' Records, which are stored, so a restart loses nothing. The
// zero value is ready for use.
type Turns struct {
	mu      sync.Mutex
	records map[string]Record
	// idleSince holds when an owner that is short of Ready pods was first seen to have none on the way.
	idleSince map[types.UID]time.Time
}

func (t *Turns) join(id string, record Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.records == nil {
		t.records, t.idleSince = map[string]Record{}, map[types.UID]time.Time{}
	}
	t.records[id] = record
}

// publish shares a drain's latest record with the other drains. It ignores a
// drain that has been closed: its last step may still be running, and its
// record would hold up the others for good.
func (t *Turns) publish(id string, record Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.publishLocked(id, record)
}

func (t *Turns) publishLocked(id string, record Record) {
	if _, joined := t.records[id]; joined {
		t.records[id] = record
	}
}

func (t *Turns) leave(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, owner := range t.records[id].Owners {
		delete(t.idleSince, owner.UID)
	}
	delete(t.records, id)
}

// obstacle says why it is not yet a pod's turn to be evicted, or returns "".
func (t *Turns) obstacle(v *nodeView, pod *corev1.Pod) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.obstacleLocked(v, pod)
}

func (t *Turns) obstacleLocked(v *nodeView, pod *corev1.Pod) string {
	owner := Owner{UID: pods.Controller(pod)}
	for _, record := range t.records {
		if known := record.owner(owner.UID); known != nil {
			owner.Ready = max(owner.Ready, known.Ready)
		}
	}
	if awaited, why := t.awaitedLocked(v, owner, t.evictingLocked); awaited != nil {
		return fmt.Sprintf("its owner's pods are evicted one at a time, and pod %s %s", awaited.Name, why)
	} else if why != "" {
		return "its owner's pods are evicted one at a time, and " + why
	}
	return ""
}

func (t *Turns) evictingLocked(pod *corev1.Pod) bool {
	for _, record := range t.records {
		if slices.Contains(record.Evicting, pod.UID) {
			return true
		}
	}
	return false
}

// awaitedLocked says why an owner does not yet have as many serving pods as it
// had, and returns the pod to wait for if there is one. An owner that creates
// no pod for a while is assumed to want fewer. The caller must hold the lock.
func (t *Turns) awaitedLocked(v *nodeView, owner Owner, leaving func(*corev1.Pod) bool) (awaited *corev1.Pod, why string) {
	siblings := v.state.Pods.ControlledBy(owner.UID)
	wanted := owner.Ready
	if len(siblings) > 0 {
		if set := v.state.ReplicaSetOf(siblings[0]); set != nil && set.Spec.Replicas != nil {
			wanted = min(wanted, int(*set.Spec.Replicas))
		}
	}
	if v.count(owner.UID, v.serving, leaving) >= wanted {
		delete(t.idleSince, owner.UID)
		return nil, ""
	}
	for _, pod := range siblings {
		if leaving(pod) && awaited == nil {
			awaited, why = pod, "has no successor yet"
		} else if unready := v.notServing(pod); unready != "" && pods.Live(pod) && !leaving(pod) {
			awaited, why = pod, unready
		}
	}
	if _, idle := t.idleSince[owner.UID]; awaited != nil || !idle {
		t.idleSince[owner.UID] = v.now
	}
	if awaited == nil && v.now.Sub(t.idleSince[owner.UID]) < otherOwnerWait {
		why = "the successor of an evicted pod has yet to be created"
	}
	return awaited, why
}

// intend adds an eviction to a drain's record, unless another drain has just taken its owner's turn.
func (t *Turns) intend(v *nodeView, record Record, e eviction) (_ Record, obstacle string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pod := e.podPlan.Pod
	if v.takesTurns(e.podPlan) && !v.overdue(pod) {
		if obstacle = t.obstacleLocked(v, pod); obstacle != "" {
			return record, obstacle
		}
	}
	ready := 0
	if v.needsReadySuccessor(pod) && e.podPlan.Action != plan.Surge && plan.Served(pod, v.request.Dead) {
		ready = v.count(pods.Controller(pod), pods.Ready, t.evictingLocked) + v.countDied(pod)
		delete(t.idleSince, pods.Controller(pod))
	}
	record = record.intending(v.state, pod, ready)
	t.publishLocked(v.id, record)
	return record, ""
}

// needsReadySuccessor reports whether a pod's owner will want another to serve in its place.
func (v *nodeView) needsReadySuccessor(pod *corev1.Pod) bool {
	return pods.Controller(pod) != "" && pods.JobOf(pod) == nil && !pods.BelongsToNode(pod) && v.state.WorkloadOf(pod) == ""
}

// takesTurns reports whether an eviction costs an owner a serving pod, whose successor can start while the others run.
func (v *nodeView) takesTurns(podPlan plan.PodPlan) bool {
	pod := podPlan.Pod
	return podPlan.Action != plan.Surge && pods.Ready(pod) && v.needsReadySuccessor(pod) && !slices.Contains(v.request.Record.Evicting, pod.UID) && !v.goesWithSiblings(pod)
}

// goesWithSiblings reports whether a pod must share a node with another pod of
// its owner, so that they cannot move one at a time.
func (v *nodeView) goesWithSiblings(pod *corev1.Pod) bool {
	return slices.ContainsFunc(v.state.Pods.ControlledBy(pods.Controller(pod)), func(other *corev1.Pod) bool {
		return other.UID != pod.UID && v.planner.SameNode(pod, other)
	})
}

// unreadyPredecessor names a pod that must be Ready before this pod's
// StatefulSet would recreate it, or returns "". Pods that must share a node
// have to move together, so they do not wait for each other.
func (v *nodeView) unreadyPredecessor(pod *corev1.Pod) string {
	if pods.OwnedBy(pod, "StatefulSet") == nil || v.goesWithSiblings(pod) {
		return ""
	}
	var names []string
	if owner := v.request.Record.owner(pods.Controller(pod)); owner != nil {
		names = slices.Clone(owner.Names)
	}
	for _, other := range v.state.Pods.ControlledBy(pods.Controller(pod)) {
		names = append(names, other.Name)
	}
	for _, name := range names {
		if other := v.state.Pods.Get(pod.Namespace, name); (other == nil || !pods.Live(other) || !pods.Ready(other)) && v.planner.Precedes(name, pod) {
			return name
		}
	}
	return ""
}

func (v *nodeView) serving(pod *corev1.Pod) bool { return v.notServing(pod) == "" }

// count returns how many of an owner's pods are up and not leaving. Callers
// count what an owner had with pods.Ready, and what it has now with the
// stricter serving, so that any doubt about a pod makes a drain wait.
func (v *nodeView) count(owner types.UID, up, leaving func(*corev1.Pod) bool) (count int) {
	serves := func(pod *corev1.Pod) bool { return pods.Live(pod) && !leaving(pod) && up(pod) }
	for _, pod := range v.state.Pods.ControlledBy(owner) {
		if serves(pod) {
			count++
		}
	}
	for _, surge := range v.state.Surges.ControlledBy(owner) {
		// A stand-in whose pod is leaving counts as that pod's successor, though it
		// has not been handed over yet.
		if old := v.state.Pods.Get(surge.Namespace, surge.Spec.Pod.Name); (old == nil || !pods.Live(old) || leaving(old)) &&
			slices.ContainsFunc(v.state.Pods.ControlledBy(surge.UID), serves) {
			count++
		}
	}
	return count
}

// countDied returns how many pods of this one's owner served until their node died, and have yet to be evicted.
func (v *nodeView) countDied(like *corev1.Pod) (count int) {
	for _, pod := range v.present {
		if v.request.Dead && pods.Live(pod) && pods.Controller(pod) == pods.Controller(like) && !pods.Ready(pod) && plan.Served(pod, true) {
			count++
		}
	}
	return count
}

// dueTurns filters out the evictions that must wait for another pod of the same
// owner, and adds a blocker for each.
func (d *Drain) dueTurns(v *nodeView, wanted []eviction, blockers []v1alpha1.Blocker) ([]eviction, []v1alpha1.Blocker) {
	// At most one pod of each owner can go, so all the others share one message.
	obstacles := map[types.UID]string{}
	wanted = slices.DeleteFunc(wanted, func(e eviction) bool {
		pod, owner := e.podPlan.Pod, pods.Controller(e.podPlan.Pod)
		if !v.takesTurns(e.podPlan) {
			return false
		}
		if obstacles[owner] == "" {
			if obstacles[owner] = d.config.Turns.obstacle(v, pod); obstacles[owner] == "" {
				obstacles[owner] = "its owner's pods are evicted one at a time, and pod " + pod.Name + " has no successor yet"
				return false
			}
		}
		blockers = append(blockers, v.block(pod, reasonTurn, "%s", obstacles[owner]))
		return true
	})
	return wanted, blockers
}
