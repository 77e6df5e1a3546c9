package replacements

import (
	"slices"
	"strings"
	"time"

	berth "github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// deleteMargin is how long before the last possible start of a pod's grace
// period the controller may give up on evicting the pod, and delete it.
const deleteMargin = 20 * time.Second

// Interruptions holds the controllers' settings for interruption notices. The
// zero value means that they handle none.
type Interruptions struct {
	// Hook names Berth's termination hook. It is empty without --interruptions.
	Hook string
	// Queue is set if Spot warnings reach a controller.
	Queue bool
	// Lead is how long before a scheduled event a node may be drained whatever blocks that.
	Lead time.Duration
}

// noticesInForce returns the notices under which AWS was taking an instance
// away at a given time. It uses the simulator's records, and does not trust
// what a NodeReplacement says. A termination hook that follows the controller's
// own request to terminate does not count.
func (v *evaluation) noticesInForce(instance string, at time.Time) (notices []awssim.Notice) {
	for _, n := range v.Notices {
		from := n.Given
		if n.Hook == "" && n.Cause == awssim.CauseScheduledEvent {
			if from = later(from, n.Deadline.Add(-v.Interruptions.Lead)); !n.Ended.IsZero() && n.Ended.Before(from) {
				continue
			}
		}
		if n.InstanceID == instance && n.Cause != awssim.CauseRequest && !from.After(at) {
			notices = append(notices, n)
		}
	}
	return notices
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// beingTaken reports whether AWS was taking a pod's node when a request came.
func (v *evaluation) beingTaken(p *pod, revision uint64, r Request) bool {
	_, taken := v.deadline(v.nodeNamed(p.node, revision), r.Received)
	return taken
}

// outOfTime reports whether a pod that the controller deleted could have waited no longer, since AWS was about to take its node.
func (v *evaluation) outOfTime(name string, r Request) bool {
	for _, p := range v.pods {
		if p.name != name || !p.deleted.happened() || p.created.After(r.Received) {
			continue
		}
		node := v.nodeNamed(p.node, p.deleted.revision)
		if limit, taken := v.deadline(node, r.Received); taken && limit.Sub(r.Received) <= p.grace+deleteMargin {
			return true
		}
		// A pod whose instance is already shutting down has nothing left that a budget could keep.
		if node != nil && v.Interruptions.Hook != "" {
			if end, ended := v.end(node.instanceID); ended && end.Time.Before(r.Received) {
				return true
			}
		}
	}
	return false
}

// deadline returns the earliest time by which a node had to be empty, under the
// notices in force at a given time. A termination hook could hold an instance
// for two days, so for a hook the NodeReplacement's own deadline counts too.
func (v *evaluation) deadline(node *object, at time.Time) (limit time.Time, taken bool) {
	if node == nil {
		return limit, false
	}
	var limits []time.Time
	for _, n := range v.noticesInForce(node.instanceID, at) {
		limits = append(limits, n.Deadline)
		for _, a := range v.attempts {
			if n.Hook != "" && a.old == node.name && !a.hookDeadline.IsZero() {
				limits = append(limits, a.hookDeadline)
			}
		}
	}
	if limits == nil {
		return limit, false
	}
	return slices.MinFunc(limits, time.Time.Compare), true
}

// end returns the step at which an instance that had a node stopped running.
func (v *evaluation) end(instance string) (awssim.Event, bool) {
	i := slices.IndexFunc(v.History, func(e awssim.Event) bool {
		return e.InstanceID == instance && (e.Step == awssim.StepShuttingDown || e.Step == awssim.StepStopped && e.Cause != awssim.CauseWarmPool)
	})
	if i < 0 {
		return awssim.Event{}, false
	}
	return v.History[i], true
}

// checkNotices checks invariant 7 for each notice: the controller completed
// only its own hook, and left no pod on the node that it could have evicted in
// time.
func (v *evaluation) checkNotices() {
	nodes := v.nodesByInstance()
	for _, n := range v.Notices {
		ours := n.Hook != "" && n.Hook == v.Interruptions.Hook
		if n.Completed && !ours {
			v.report(ForeignHook, "the controller completed hook %s of group %s for %s", n.Hook, n.Group, n.InstanceID)
		}
		node := nodes[n.InstanceID]
		end, ended := v.end(n.InstanceID)
		switch {
		case node == nil || v.Interruptions.Hook == "":
		case ours && n.Completed && (!ended || !end.Time.Before(n.Ended)):
			limit, taken := v.deadline(node, n.Ended)
			if !taken {
				limit = n.Deadline
			}
			for _, p := range v.stranded(node, n.Given, n.Ended, limit) {
				v.report(EarlyCompletion, "hook %s was completed while node %s ran pod %s", n.Hook, node.name, p.name)
			}
		case ended && v.ranOut(n, end):
			for _, p := range v.stranded(node, n.Given, end.Time, end.Time) {
				v.report(PodStranded, "pod %s still ran on node %s when AWS took it (%s), %v after the notice",
					p.name, node.name, n.Cause, end.Time.Sub(n.Given).Round(time.Second))
			}
		}
	}
}

// ranOut reports whether an instance ended because a notice's deadline passed.
// Notices that the controller could not have received do not count.
func (v *evaluation) ranOut(n awssim.Notice, end awssim.Event) bool {
	if n.Hook != "" {
		return n.Hook == v.Interruptions.Hook && n.TimedOut && !end.Time.Before(n.Ended)
	}
	audible := n.Cause == awssim.CauseScheduledEvent || v.Interruptions.Queue
	return audible && end.Cause == n.Cause && !end.Time.Before(n.Deadline) && (n.Ended.IsZero() || !n.Ended.Before(end.Time))
}

// stranded returns the pods that were still running on a node at the time at,
// although the notice was given early enough to evict them and let their grace
// periods end before limit.
func (v *evaluation) stranded(node *object, given, at, limit time.Time) []*pod {
	return slices.DeleteFunc(v.running(node, at), func(p *pod) bool {
		// Allow one lag for the controller to see the notice and the pod, and one
		// for the kubelet to see the eviction.
		fits := later(given, p.bound.seen).Add(2*v.options.Lag + p.grace).Before(limit)
		// If a pod was evicted and its grace period was over, the delay is the
		// kubelet's and not the controller's.
		overdue := p.deleted.happened() && p.deleted.seen.Add(p.grace).Before(at)
		return !fits || overdue
	})
}

// groupLaunches reports whether it was up to the Auto Scaling group, and not
// the controller, to launch a new node. That is so if the old node waited in a
// termination hook, or had a Spot warning in a group with Capacity Rebalancing.
func (v *evaluation) groupLaunches(a *attempt) bool {
	node := v.nodeNamed(a.old, a.created.revision)
	rebalances := node != nil && slices.ContainsFunc(v.Notices, func(n awssim.Notice) bool {
		return n.InstanceID == node.instanceID && n.Cause == awssim.CauseInterruption && n.Rebalancing
	})
	return v.beganInHook(a) || a.cause == berth.CauseSpotWarning && rebalances
}

// beganInHook reports whether an attempt's old node was already waiting in a
// termination hook when the attempt was created.
func (v *evaluation) beganInHook(a *attempt) bool {
	node := v.nodeNamed(a.old, a.created.revision)
	return a.cause == berth.CauseTerminationHook ||
		node != nil && slices.ContainsFunc(v.noticesInForce(node.instanceID, a.created.seen.Add(-v.options.Lag)), func(n awssim.Notice) bool { return n.Hook != "" })
}

// takenByAWS reports whether AWS ended the named node of an attempt, or gave
// notice that it would, before the attempt was over.
func (v *evaluation) takenByAWS(a *attempt, name string) bool {
	revision, until := a.closed.revision, a.closed.seen
	if !a.closed.happened() {
		revision, until = latest, time.Now()
	}
	node := v.nodeNamed(name, revision)
	if node == nil {
		return false
	}
	end, ended := v.end(node.instanceID)
	if ended && end.Cause == awssim.CauseRequest && name == a.old {
		return false
	}
	return len(v.noticesInForce(node.instanceID, until)) > 0 || ended && end.Cause.External() && end.Cause != awssim.CauseOutside && end.Time.Before(until)
}

// checkResizes looks for a call that resized a group while its only replacements were for termination hooks.
func (v *evaluation) checkResizes() {
	for _, call := range v.Calls {
		resizes := call.Action == "LaunchInstances" || call.Action == "DetachInstances" ||
			slices.ContainsFunc([]string{"DesiredCapacity", "MinSize", "MaxSize"}, call.Params.Has)
		if !call.Applied || !resizes || call.Time.After(v.Watched) {
			continue
		}
		group, forHook, forOther := call.Params.Get("AutoScalingGroupName"), "", false
		for _, a := range v.attempts {
			switch {
			case !a.openBetween(call.Time.Add(-deleteMargin), call.Time.Add(v.options.Lag)) || v.groupOf(a) != group:
			case !v.beganInHook(a):
				forOther = true
			case a.openBetween(call.Time, call.Time):
				forHook = a.old
			}
		}
		if forHook != "" && !forOther {
			v.report(ResizedForHook, "the controller called %s on group %s for node %s, which waited in a termination hook", call.Action, group, forHook)
		}
	}
}

func (a *attempt) openBetween(from, until time.Time) bool {
	return !a.created.seen.After(until) && (!a.closed.happened() || !a.closed.seen.Before(from))
}

// checkDetached reports an instance that the controller detached from its group
// without an interruption warning. Nothing would ever terminate such an
// instance.
func (v *evaluation) checkDetached() {
	for _, call := range v.Calls {
		if call.Action != "DetachInstances" || !call.Applied || call.Time.After(v.Watched) {
			continue
		}
		for name, ids := range call.Params {
			warned := func(n awssim.Notice) bool { return n.Cause == awssim.CauseInterruption }
			if strings.HasPrefix(name, "InstanceIds.") && !slices.ContainsFunc(v.noticesInForce(ids[0], call.Time), warned) {
				v.report(Detached, "the controller detached %s from group %s, and it had no warning", ids[0], call.Params.Get("AutoScalingGroupName"))
			}
		}
	}
}
