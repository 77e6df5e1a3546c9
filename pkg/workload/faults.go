package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// fault is one reason why a Deployment is not fully available: an unready pod, or pods that do not exist.
type fault struct {
	// id is the pod's name and UID, or missingPods.
	id, node, cause string
	since           time.Time
}

// missingPods is the id of the fault that some pods do not exist, or could not be listed.
const missingPods = ""

func faults(o Observation) []fault {
	d := o.Deployment
	if d.AllAvailable {
		return nil
	}
	var found []fault
	var live int32
	for _, pod := range o.Pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			continue
		}
		live++
		if ready := condition(pod, corev1.PodReady); ready.Status != corev1.ConditionTrue {
			found = append(found, fault{
				id: pod.Name + "/" + string(pod.UID), node: pod.Spec.NodeName, cause: DescribeUnready(pod),
				since: cmp.Or(ready.LastTransitionTime.Time, pod.CreationTimestamp.Time, o.Now),
			})
		}
	}
	slices.SortFunc(found, func(a, b fault) int { return strings.Compare(a.id, b.id) })

	switch failure := d.ReplicaFailure; {
	case failure != nil:
		found = append(found, fault{id: missingPods, cause: explain(failure.Reason, failure.Message), since: cmp.Or(failure.LastTransitionTime.Time, o.Now)})
	case o.PodsErr != nil:
		found = append(found, fault{id: missingPods, cause: o.PodsErr.Error(), since: o.Now})
	case live < d.Desired:
		found = append(found, fault{id: missingPods, cause: fmt.Sprintf("%d of %d pods do not exist", d.Desired-live, d.Desired), since: o.Now})
	}
	return found
}

// DescribeUnready names a pod that is not Ready, with its node and the cause, as the message of [DeploymentDegraded] does.
func DescribeUnready(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		return fmt.Sprintf("pod %s: %s", pod.Name, causeOf(pod))
	}
	return fmt.Sprintf("pod %s on node %s: %s", pod.Name, pod.Spec.NodeName, causeOf(pod))
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func causeOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		scheduled := condition(pod, corev1.PodScheduled)
		return explain(cmp.Or(scheduled.Reason, "not scheduled"), scheduled.Message)
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch waiting, ended := c.State.Waiting, c.State.Terminated; {
		case waiting != nil:
			return fmt.Sprintf("container %s is waiting: %s", c.Name, explain(waiting.Reason, waiting.Message))
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("container %s exited with code %d: %s", c.Name, ended.ExitCode, ended.Reason)
		case ended == nil && !c.Ready:
			return fmt.Sprintf("container %s is not ready", c.Name)
		}
	}
	if ready := condition(pod, corev1.PodReady); ready.Reason != "" {
		return explain(ready.Reason, ready.Message)
	}
	return "its node does not report it ready"
}

func explain(reason, message string) string {
	if message == "" {
		return reason
	}
	return reason + " (" + message + ")"
}

// History carries, from one call of [Judge] to the next, the time at which each pod became unready. The pod's own
// status is not enough: a pod that crashes in a loop is Ready for a moment at each start, which resets its
// timestamp. The zero value is an empty History.
type History struct{ outages map[string]outage }

// outage is a period during which a fault was seen. While it lasts, ended is zero.
type outage struct{ began, ended time.Time }

// sameOutageWithin is how soon a pod must be unready again for that to count as the same outage.
const sameOutageWithin = time.Minute

// advance returns the History as of now, the faults that have outlasted the grace, and the time until the next one will.
func (h History) advance(current []fault, now time.Time, grace time.Duration) (next History, overdue []fault, recheck time.Duration) {
	next.outages = map[string]outage{}
	stillMissing := slices.ContainsFunc(current, func(f fault) bool { return f.id == missingPods })
	for id, o := range h.outages {
		o.ended = cmp.Or(o.ended, now)
		// A pod is missing for a moment at each step of a rollout. Those moments must not add up to one long outage.
		if now.Sub(o.ended) < min(grace, sameOutageWithin) && (id != missingPods || stillMissing) {
			next.outages[id] = o
		}
	}
	for _, f := range current {
		began := f.since
		if o, known := next.outages[f.id]; known && o.began.Before(began) {
			began = o.began
		}
		next.outages[f.id] = outage{began: began}
		if left := began.Add(grace).Sub(now); left <= 0 {
			overdue = append(overdue, f)
		} else if recheck == 0 || left < recheck {
			recheck = left
		}
	}
	return next, overdue, recheck
}
