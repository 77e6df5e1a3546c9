package workloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/pkg/workload"
)

const maxSkippedNodes = 100

// Reasons of a Workload's conditions, besides those of package workload.
const (
	reasonRolledBack     = "RolledBack"
	reasonNoNode         = "NoNode"
	reasonNoRoom         = "NoRoom"
	reasonWaitingForPods = "WaitingForPods"
)

// nextStatus returns a managed Workload's status after a pass. d is the Deployment after the plan was applied, or nil.
func nextStatus(o *observation, p *plan, d *appsv1.Deployment, applyErr error, grace time.Duration, history workload.History) (v1alpha1.WorkloadStatus, workload.Verdict) {
	w, s := o.workload, p.survey
	status := v1alpha1.WorkloadStatus{ObservedGeneration: w.Generation, Version: w.Status.Version, Conditions: slices.Clone(w.Status.Conditions)}
	seen := workload.Observation{SyncErr: errors.Join(p.syncErr, applyErr), Grace: grace, Now: o.now, History: history}
	if o.preconditionErr != nil {
		seen.PreconditionErr = fmt.Errorf("%w: %w", workload.ErrPrecondition, o.preconditionErr)
	}
	if s != nil {
		listSkipped(s, &status)
	}
	if s != nil && d != nil {
		seen.Deployment, seen.Pods = progressOf(p, d)
		status.Replicas, status.UpdatedReplicas, status.AvailableReplicas = seen.Deployment.Desired, seen.Deployment.Updated, seen.Deployment.Available
	}

	verdict := workload.Judge(seen)
	if seen.PreconditionErr == nil && seen.Deployment != nil {
		status.DegradedNodes = keepDegraded(s, seen, &verdict)
		explainRollout(p, &verdict)
	}
	for _, c := range verdict.Conditions {
		c.ObservedGeneration = w.Generation
		meta.SetStatusCondition(&status.Conditions, c)
	}
	ready := summarize(&status, s, verdict.RolledOut)
	if ready.Status == metav1.ConditionTrue {
		status.Version = w.Spec.Version
	}
	setReady(&status, ready)
	return status, verdict
}

// listSkipped puts the nodes without room first, so that a long list of others cannot hide them.
func listSkipped(s *survey, status *v1alpha1.WorkloadStatus) {
	var withoutRoom, others []v1alpha1.SkippedNode
	for _, n := range s.nodes {
		switch entry := (v1alpha1.SkippedNode{Name: n.name, Reason: n.obstacle.reason, Message: n.obstacle.message}); {
		case n.obstacle.lackOfRoom():
			withoutRoom = append(withoutRoom, entry)
		case !n.obstacle.none():
			others = append(others, entry)
		}
	}
	all := slices.Concat(withoutRoom, others)
	status.Skipped, status.WithoutRoom, status.SkippedNodes = int32(len(all)), int32(len(withoutRoom)), all[:min(len(all), maxSkippedNodes)]
}

// progressOf counts by node, and returns the pods that were counted. The Deployment's own numbers would include
// the pods on nodes that are down, and during a rollout they show no new pod as available.
func progressOf(p *plan, d *appsv1.Deployment) (*workload.Progress, []*corev1.Pod) {
	s, progress := p.survey, workload.ProgressOf(d)
	progress.Desired, progress.Updated, progress.Available = 0, 0, 0
	counted := slices.Clone(s.unbound)
	for _, n := range s.nodes {
		if n.state == nodeSkipped || n.state == nodeDown {
			continue
		}
		own := slices.Concat(n.new, n.old)
		counted = append(counted, own...)
		progress.Desired++
		if len(n.new) > 0 {
			progress.Updated++
		}
		if slices.ContainsFunc(own, s.available) {
			progress.Available++
		}
	}
	progress.AllAvailable = progress.Available == progress.Desired && !slices.ContainsFunc(counted, func(pod *corev1.Pod) bool { return !s.available(pod) })

	// A rollout that only waits for room has done what it can. It is reported as NoRoom, and closes no health gate.
	onlyWaitsForRoom := s.count(nodeKeepsOld) > 0 && s.placedEverywhere() && s.count(nodeSurging, nodeLosesOld) == 0
	// The last old pod can be gone before its successor is available. The rollout lasts until then.
	finishing := isRollingOut(s.o.workload.Status.Conditions) && !progress.AllAvailable
	progress.Updating = s.rolling() && !onlyWaitsForRoom || p.record.Canary != nil || finishing
	if progress.Updating {
		// Berth changes the Deployment at several steps of a rollout, and the reason should not flicker.
		progress.PendingGeneration = 0
	}
	return progress, counted
}

func isRollingOut(conditions []metav1.Condition) bool {
	return isTrueFor(conditions, v1alpha1.ConditionDeploymentProgressing, workload.ReasonPodsUpdating)
}

func isTrueFor(conditions []metav1.Condition, conditionType, reason string) bool {
	c := meta.FindStatusCondition(conditions, conditionType)
	return c != nil && c.Status == metav1.ConditionTrue && c.Reason == reason
}

// keepDegraded keeps DeploymentDegraded true until the Workload has really recovered, and returns status.degradedNodes.
//
// A health gate lets a node be replaced if it is the only cause. When the cause is in fact the version, the failing pod
// then moves to another node, where its grace starts again. If that cleared the condition, or made the next node the only
// cause, the gate would let the whole fleet go. So once a node that was named has lost its failing pod, no other is named.
func keepDegraded(s *survey, seen workload.Observation, v *workload.Verdict) []string {
	before, progress := s.o.workload.Status, seen.Deployment
	if !isTrueFor(before.Conditions, v1alpha1.ConditionDeploymentDegraded, workload.ReasonUnavailablePod) || progress.AllAvailable && !progress.Updating {
		return v.DegradedNodes
	}
	degraded := meta.FindStatusCondition(v.Conditions, workload.DeploymentDegraded)
	if degraded.Status == metav1.ConditionTrue && len(v.DegradedNodes) == 0 {
		return nil
	}
	if degraded.Status != metav1.ConditionTrue {
		cause := "it stays Degraded until every pod is available and no rollout is under way"
		if pod := find(seen.Pods, func(pod *corev1.Pod) bool { return !pods.Ready(pod) }); pod != nil {
			cause = workload.DescribeUnready(pod)
		}
		degraded.Status, degraded.Reason, degraded.Message = metav1.ConditionTrue, workload.ReasonUnavailablePod, "not recovered yet: "+cause
	}

	if len(before.DegradedNodes) == 0 {
		return nil
	}
	named := slices.Clone(v.DegradedNodes)
	for _, name := range before.DegradedNodes {
		n := find(s.nodes, func(n *surveyedNode) bool { return n.name == name })
		switch {
		case n == nil || !n.hasPod():
			return nil
		case slices.ContainsFunc(slices.Concat(n.new, n.old), func(pod *corev1.Pod) bool { return !s.available(pod) }):
			named = append(named, name)
		case progress.Updating:
			// The node did not recover. Its failing new pod has gone, and the old one is left.
			return nil
		}
	}
	slices.Sort(named)
	return slices.Compact(named)
}

// explainRollout adds to the conditions what package workload does not know of: canaries, rollbacks and lost nodes.
func explainRollout(p *plan, v *workload.Verdict) {
	progressing := meta.FindStatusCondition(v.Conditions, workload.DeploymentProgressing)
	if canary := p.canaryNodes(); canary > 0 {
		progressing.Message += fmt.Sprintf("; the canary must stay healthy on %s for %s", plural(canary, "node"), v1alpha1.Duration{Duration: p.survey.o.settings.canary.healthyFor})
	}
	if lost := p.survey.suspiciousLosses(); lost > 0 && p.survey.rolling() {
		progressing.Message += fmt.Sprintf("; %d nodes went down after their new pods started, and count against maxSurge and maxUnavailable", lost)
	}
	if degraded := meta.FindStatusCondition(v.Conditions, workload.WorkloadDegraded); p.record.RolledBack != nil && degraded.Status == metav1.ConditionFalse {
		degraded.Status, degraded.Reason, degraded.Message = metav1.ConditionTrue, reasonRolledBack, p.record.RolledBack.Message
	}
}

// summarize returns the condition Ready, with the reason of the gravest thing that is wrong.
func summarize(status *v1alpha1.WorkloadStatus, s *survey, rolledOut bool) metav1.Condition {
	notReady := func(reason, message string) metav1.Condition {
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
	}
	// One of these is true whenever there is no survey.
	for _, conditionType := range []string{v1alpha1.ConditionWorkloadDegraded, v1alpha1.ConditionDeploymentDegraded, v1alpha1.ConditionDeploymentProgressing} {
		if c := meta.FindStatusCondition(status.Conditions, conditionType); c.Status == metav1.ConditionTrue {
			return notReady(c.Reason, c.Message)
		}
	}
	counts := fmt.Sprintf("%d of %d pods are available", status.AvailableReplicas, status.Replicas)
	switch {
	case status.Replicas == 0:
		return notReady(reasonNoNode, fmt.Sprintf("%d nodes match, and none can take the pod", status.Skipped))
	case status.WithoutRoom > 0:
		return notReady(reasonNoRoom, describeLackOfRoom(status))
	case s.rolling():
		return notReady(workload.ReasonPodsUpdating, "pods of an earlier template are left; see status.skippedNodes")
	case !rolledOut || s.count(nodeLeft) > 0:
		return notReady(reasonWaitingForPods, counts)
	}
	if down := s.in(nodeDown); len(down) > 0 {
		counts += fmt.Sprintf("; skipped as not Ready: %s", andOthers(down[0].name, len(down)))
	}
	return metav1.Condition{Status: metav1.ConditionTrue, Reason: workload.ReasonAsExpected, Message: counts}
}

func describeLackOfRoom(status *v1alpha1.WorkloadStatus) string {
	first := status.SkippedNodes[0]
	return fmt.Sprintf("there is no room for the pod on %s: %s", andOthers(first.Name, int(status.WithoutRoom)), first.Message)
}

// andOthers names the first of several nodes.
func andOthers(first string, count int) string {
	if count == 1 {
		return "node " + first
	}
	return fmt.Sprintf("node %s and %s", first, plural(count-1, "other"))
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// unmanagedStatus returns the status of a Workload that is Unmanaged or Removed. d is its Deployment, or nil.
func unmanagedStatus(w *v1alpha1.Workload, d *appsv1.Deployment) v1alpha1.WorkloadStatus {
	// Only Ready is kept. Nothing would update the others, and an old Degraded would close a health gate for ever.
	status := v1alpha1.WorkloadStatus{ObservedGeneration: w.Generation, Conditions: slices.DeleteFunc(slices.Clone(w.Status.Conditions), func(c metav1.Condition) bool {
		return c.Type != v1alpha1.ConditionWorkloadReady
	})}
	if w.Spec.ManagementState == v1alpha1.Removed {
		setReady(&status, metav1.Condition{Status: metav1.ConditionFalse, Reason: string(v1alpha1.Removed), Message: "the Deployment is deleted"})
		return status
	}
	progress := cmp.Or(workload.ProgressOf(d), &workload.Progress{})
	status.Version, status.Replicas, status.UpdatedReplicas, status.AvailableReplicas = w.Status.Version, progress.Desired, progress.Updated, progress.Available
	setReady(&status, metav1.Condition{Status: metav1.ConditionUnknown, Reason: string(v1alpha1.Unmanaged), Message: "the Deployment is left as it is"})
	return status
}

func setReady(status *v1alpha1.WorkloadStatus, ready metav1.Condition) {
	ready.Type, ready.ObservedGeneration = v1alpha1.ConditionWorkloadReady, status.ObservedGeneration
	meta.SetStatusCondition(&status.Conditions, ready)
}

// writeStatus writes the status if it has changed, and then sends an event for each transition.
func (c *Controller) writeStatus(ctx context.Context, w *v1alpha1.Workload, status v1alpha1.WorkloadStatus) error {
	if equality.Semantic.DeepEqual(status, w.Status) {
		return nil
	}
	// The API server ignores the spec in a write of the status.
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.Workload{TypeMeta: w.TypeMeta, ObjectMeta: w.ObjectMeta, Status: status})
	if err == nil {
		delete(content, "spec")
		_, err = c.Dynamic.Resource(Resource).Namespace(w.Namespace).UpdateStatus(ctx, &unstructured.Unstructured{Object: content}, metav1.UpdateOptions{})
	}
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		// The watch is about to bring the newer Workload, and with it another pass.
	case err != nil:
		return fmt.Errorf("write the status: %w", err)
	case w.Spec.ManagementState == v1alpha1.Managed:
		for _, e := range transitions(&w.Status, &status) {
			c.report(w, e)
		}
	}
	return nil
}
