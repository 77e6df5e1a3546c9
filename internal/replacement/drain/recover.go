package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

// Successors reports on a node whose instance has ended. It is Done once the owners of the pods that were
// evicted, or that stopped with the instance, have as many Ready pods as before. It asks the API server nothing.
// The request's Started is when the Node was removed.
func (d *Drain) Successors(s *state.State, request Request) Progress {
	name := request.Move.Node.Name
	// Pods stay in the API for up to a minute after their Node. Any that is newer belongs to another node of that name.
	stopped := func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == name && !pod.CreationTimestamp.After(request.Started)
	}
	v := newNodeView(s, request, d.config.ID, nil, time.Now())
	progress := Progress{Record: request.Record, After: recheck}
	if left := slices.DeleteFunc(s.PodsOn(name), func(pod *corev1.Pod) bool { return !stopped(pod) || !v.stoppedWithInstance(pod) }); !progress.Record.Ended {
		progress.Record = progress.Record.ended(v.ownersOf(left, stopped))
	}
	turns := d.config.Turns
	turns.publish(d.config.ID, progress.Record)
	turns.mu.Lock()
	defer turns.mu.Unlock()
	for _, owner := range progress.Record.Owners {
		if slices.ContainsFunc(s.Pods.ControlledBy(owner.UID), v.bindsToNode) {
			continue
		}
		if awaited, why := turns.awaitedLocked(v, owner, stopped); awaited != nil {
			d.follow([]*corev1.Pod{awaited})
			progress.Blockers = append(progress.Blockers, v.block(awaited, reasonSuccessor, "it %s", why))
		} else if why != "" {
			progress.Blockers = append(progress.Blockers, v.block(nil, reasonSuccessor, "%s", why))
		}
	}
	progress.Message, progress.Done = plan.Explain(progress.Blockers), len(progress.Blockers) == 0
	return progress
}

// bindsToNode reports whether a pod's owner sets nodeName to the node that has
// gone. No successor of it can run, so none is waited for.
func (v *nodeView) bindsToNode(pod *corev1.Pod) bool {
	name := v.request.Move.Node.Name
	if set := v.state.ReplicaSetOf(pod); set != nil {
		return set.Spec.Template.Spec.NodeName == name
	}
	return pod.Spec.NodeName == name && pod.CreationTimestamp.After(v.request.Started) && v.state.Nodes.Get("", name) == nil
}

// stoppedWithInstance reports whether a pod was serving until its instance
// ended, and has no successor yet. A ReplicaSet has already created the
// successor of a terminating pod, whereas a StatefulSet waits until the pod has
// gone.
func (v *nodeView) stoppedWithInstance(pod *corev1.Pod) bool {
	return v.needsReadySuccessor(pod) && state.SurgeOfStandIn(pod) == nil && plan.Served(pod, true) &&
		(pods.Live(pod) || pods.OwnedBy(pod, "ReplicaSet") == nil)
}

// ownersOf returns the owners of the pods in left, which stopped with the
// instance. Each has the number of Ready pods that it had, including those.
func (v *nodeView) ownersOf(left []*corev1.Pod, stopped func(*corev1.Pod) bool) (owners []Owner) {
	for _, pod := range left {
		uid := pods.Controller(pod)
		at := slices.IndexFunc(owners, func(o Owner) bool { return o.UID == uid })
		if at < 0 {
			at, owners = len(owners), append(owners, Owner{UID: uid, Ready: v.count(uid, pods.Ready, stopped)})
		}
		owners[at].Ready++
	}
	return owners
}
