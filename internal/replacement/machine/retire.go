package machine

import (
	"slices"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/marks"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// retire drains every old node, and only then terminates them, one at a time.
func (d *decision) retire() {
	s := d.s
	if !d.all(s.oldRefs(), d.resolveOrder) || d.showCommitment() {
		return
	}
	left := slices.DeleteFunc(s.oldRefs(), func(ref Ref) bool { return !notTerminating(*s.Node(ref)) })
	switch {
	case len(left) == 0:
		if s.Forced() && s.Old[0].RemovedAt.IsZero() {
			d.all(s.newRefs(), d.identifyNew)
		}
		if (!s.Old[0].RemovedAt.IsZero() || d.cleanUp()) && d.all(s.oldRefs(), d.awaitSuccessors) {
			s.Phase = v1alpha1.PhaseSucceeded
		}
	case s.Forced():
		if d.retireInterrupted(left[0]); s.Phase != v1alpha1.PhaseRollingBack {
			d.showCommitment()
		}
	case d.facts.Cancelled && !s.Committed():
		d.fail(Cancellation)
	case !s.PausedSince.IsZero():
		d.drainWhilePaused(left)
	case d.all(s.newRefs(), d.checkNew) && d.all(left, d.drainOld) && d.all(left, d.callOld):
		if d.terminate(left[0]) {
			d.reached(d.now.Add(atOnce))
			d.waitFor(ForProvider, "%s is being terminated", describe(s.Node(left[0]).Machine))
		}
		if s.Phase != v1alpha1.PhaseRollingBack {
			d.showCommitment()
		}
	}
}

// rest lets the pods that are moving finish their moves, and takes no step beyond the drain.
func (d *decision) drainWhilePaused(left []Ref) {
	_ = d.all(d.s.newRefs(), d.checkNew) && d.all(left, d.drainOld)
	if slices.ContainsFunc(left, func(ref Ref) bool { progress := d.of(ref).Drain; return progress != nil && progress.Moving }) {
		d.wait.Message = "pausing, once the pods that are moving have moved: " + d.wait.Message
	} else {
		d.wait = Wait{Reason: ForResume, Message: "paused", After: d.wait.After}
	}
}

// showCommitment makes the phase Terminating exactly while an order stands, and reports whether it changed.
func (d *decision) showCommitment() bool {
	phase := v1alpha1.PhaseDraining
	if d.s.Committed() || slices.ContainsFunc(d.s.Old, inDoubt) {
		phase = v1alpha1.PhaseTerminating
	}
	if d.s.Phase == phase {
		return false
	}
	d.s.Phase, d.s.Since = phase, d.now
	return true
}

func (d *decision) drainOld(ref Ref) bool {
	if !d.closeOld(ref, d.drainMarks(ref)) || d.ownerRolls(d.readInstance(ref)) {
		return false
	}
	protected := d.protect(ref)
	drained := d.drain(ref)
	if progress := d.of(ref).Drain; !drained && progress != nil && progress.Hopeless {
		return d.fail("%s", progress.Message)
	}
	return drained && protected
}

// drainMarks returns the marks for a node that is being drained. It leaves its load balancers only once the drain has said that it may.
func (d *decision) drainMarks(ref Ref) marks.Set {
	n := d.s.Node(ref)
	excluded := !n.ExcludedAt().IsZero()
	if progress := d.of(ref).Drain; progress != nil {
		// The record is kept before any mark can fail, since it may hold an eviction that was made.
		n.Drain, excluded = n.Drain.Newer(progress.Record), !progress.KeepInLoadBalancers
		// The label is about to go, whether or not this process lives to see that.
		n.InLoadBalancers = n.InLoadBalancers || !excluded
	}
	if excluded {
		return marks.Draining
	}
	return marks.Closed
}

// drain reports whether nothing on a node, which has the marks that drainMarks gives, needs its machine any more.
// A node that AWS is taking is drained even while its marks cannot be set, or AWS does not answer.
func (d *decision) drain(ref Ref) bool {
	n, f := d.s.Node(ref), d.of(ref)
	if n.DrainStartedAt.IsZero() {
		n.DrainStartedAt, n.InLoadBalancers = d.now, true
	}
	// The clock starts after the label is on, so that load balancers get their whole delay.
	if n.InLoadBalancers && f.Marked != nil && f.Marked.Marks == marks.Draining {
		n.InLoadBalancers, n.ExcludedAfter = false, d.now.Sub(n.DrainStartedAt)
	}
	if !n.Mode.Forced() && d.readInstance(ref) == nil {
		return false
	}
	if f.Instance != nil && f.Instance.Lifecycle == provider.Terminated {
		return true
	}
	dead := d.dead(f.Node) || n.Mode.Cause == v1alpha1.CauseStateChange
	if !d.need(f.Drain != nil, Action{Verb: Drain, Node: ref, Dead: dead}) {
		return false
	}
	if !f.Drain.Done {
		d.wait.Blockers = append(d.wait.Blockers, f.Drain.Blockers...)
		d.reached(d.now.Add(f.Drain.After))
		return d.waitFor(ForPods, "%s", f.Drain.Message)
	}
	// Load balancers have found a dead node dead.
	if !dead && (n.InLoadBalancers || !d.reached(n.ExcludedAt().Add(d.s.LoadBalancerDelay))) {
		return d.waitFor(ForTime, "load balancers have %s to let go of the node", d.s.LoadBalancerDelay)
	}
	return d.reached(n.TaintedAt.Add(d.limits.SettlingTime)) || d.waitFor(ForTime, "the scheduler has %s to notice the node's taint", d.limits.SettlingTime)
}

// awaitSuccessors reports whether the pods of a node that has gone serve again. Until they do, no other node should be started.
func (d *decision) awaitSuccessors(ref Ref) bool {
	n, progress := d.s.Node(ref), d.of(ref).Successors
	if n.RemovedAt.IsZero() {
		n.RemovedAt = d.now
	}
	if d.facts.Cancelled {
		return true
	}
	if d.need(progress != nil, Action{Verb: AwaitSuccessors, Node: ref}) {
		if n.Drain = n.Drain.Newer(progress.Record); progress.Done {
			return true
		}
		d.wait.Blockers = append(d.wait.Blockers, progress.Blockers...)
		d.waitFor(ForPods, "the node has gone, and its pods' successors are waited for: %s", progress.Message)
	}
	return false
}

// cleanUp ends the command's hold on its machines, once each has been told to terminate or is to stay.
func (d *decision) cleanUp() bool {
	if release := d.facts.Release; !d.s.Released {
		if !d.need(release != nil, Action{Verb: Release}) {
			return false
		}
		if !release.Done {
			d.all(d.s.Refs(), d.completeHook)
			return d.waitFor(ForProvider, "%s", release.Message)
		}
		d.s.Released = true
		for _, text := range release.Notes {
			d.note(text)
		}
	}
	// The marks go last, so that nothing else takes a node while the command still runs.
	return d.all(d.s.Refs(), d.removeNode) && d.all(d.s.Refs(), func(ref Ref) bool {
		n := d.s.Node(ref)
		return n.Name == "" || !notTerminating(*n) || d.mark(ref, marks.None)
	})
}

// completeHook reports whether Berth's termination hook is known not to hold a machine that is to end.
// The hook fires for Berth's own terminations too.
func (d *decision) completeHook(ref Ref) bool {
	t := &d.s.Node(ref).Termination
	if t.State != Accepted {
		return true
	}
	status := d.readInstance(ref)
	if status != nil && status.InHook && !t.HookCompleted {
		t.HookCompleted = d.need(d.of(ref).HookCompleted, Action{Verb: CompleteHook, Node: ref})
		return t.HookCompleted
	}
	return status != nil
}

// removeNode deletes the Node of a machine that was told to terminate, once it has. Any sooner, and
// Kubernetes would force-delete pods that may be running, which a StatefulSet cannot survive.
func (d *decision) removeNode(ref Ref) bool {
	n := d.s.Node(ref)
	if n.Termination.State != Accepted {
		return true
	}
	if !d.completeHook(ref) {
		return false
	}
	status := d.of(ref).Instance
	if status.NeedsPerson {
		d.abandon(status.Message)
		return false
	}
	if status.Lifecycle == provider.Terminating && status.Message != "" {
		return d.waitFor(ForProvider, "%s", status.Message)
	}
	if status.Lifecycle != provider.Terminated {
		return d.waitFor(ForProvider, "%s has not finished terminating", describe(n.Machine))
	}
	if !d.need(d.of(ref).Deleted, Action{Verb: DeleteNode, Node: ref}) {
		return false
	}
	n.Termination.State = Gone
	return true
}
