package plan

import (
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// JobConsent is how messages name the option that accepts the Job failures
// which FailsJob reports.
const JobConsent = "allowJobFailure (--allow-job-failure)"

// FailsJob says how a pod's eviction could make its Job fail for good, or returns "".
func (p *Planner) FailsJob(pod *corev1.Pod) string {
	if p.EndsWithNode(pod, pod.Spec.NodeName) {
		return "no other node could run it again"
	}
	owner := pods.JobOf(pod)
	if owner == nil {
		return ""
	}
	job := p.state.Jobs.Get(pod.Namespace, owner.Name)
	if job == nil || job.UID != owner.UID {
		return "nothing is known of Job " + owner.Name + ", so this may be its last attempt"
	}
	switch actionOnEviction(job) {
	case batchv1.PodFailurePolicyActionIgnore:
		return ""
	case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
		return "the podFailurePolicy of Job " + job.Name + " gives up on a pod that is stopped"
	}
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil {
		// The Job controller writes the annotation, and leaves it out only before the first failure.
		if failed, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]); failed >= int(*limit) {
			return "this is the last attempt of an index of Job " + job.Name
		}
	}
	const defaultBackoffLimit = 6
	if limit := ptr.Deref(job.Spec.BackoffLimit, defaultBackoffLimit); p.failuresAfter(job, pod) > int(limit) {
		return fmt.Sprintf("an eviction would use up the last attempt of Job %s, whose backoffLimit is %d", job.Name, limit)
	}
	return ""
}

// EndsWithNode reports whether a pod runs to completion, and can do so only on the named node.
func (p *Planner) EndsWithNode(pod *corev1.Pod, name string) bool {
	node := p.state.Nodes.Get("", name)
	return pods.RunsToCompletion(pod) && pods.Controller(pod) != "" && node != nil && p.whyPinned(node, pod) != ""
}

// failuresAfter returns how many failed pods a Job will have once this pod's
// node, and every other node that is being replaced, has been drained.
func (p *Planner) failuresAfter(job *batchv1.Job, leaving *corev1.Pod) int {
	uncounted := sets.New[types.UID](leaving.UID)
	if lately := job.Status.UncountedTerminatedPods; lately != nil {
		uncounted.Insert(lately.Failed...)
	}
	for _, pod := range p.state.Pods.ControlledBy(job.UID) {
		node := p.state.Nodes.Get("", pod.Spec.NodeName)
		leaves := pod.Spec.NodeName == leaving.Spec.NodeName || node != nil && node.Labels[v1alpha1.LeavingLabel] != ""
		// The Job controller takes its finalizer off a pod as it counts it.
		failing := !pods.Live(pod) && pod.Status.Phase != corev1.PodSucceeded && slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
		if pods.Live(pod) && leaves || failing {
			uncounted.Insert(pod.UID)
		}
	}
	return int(job.Status.Failed) + uncounted.Len()
}

// actionOnEviction returns the worst action that a Job's podFailurePolicy may
// take for an evicted pod. The Job controller applies the first rule that
// matches. A rule on the condition DisruptionTarget is certain to match, and
// one on exit codes only may.
func actionOnEviction(job *batchv1.Job) batchv1.PodFailurePolicyAction {
	mayCount := false
	for _, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		certain := slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
			return c.Type == corev1.DisruptionTarget && c.Status != corev1.ConditionFalse && c.Status != corev1.ConditionUnknown
		})
		switch {
		case !certain && !matchesSignal(rule.OnExitCodes):
		case rule.Action == batchv1.PodFailurePolicyActionFailJob, rule.Action == batchv1.PodFailurePolicyActionFailIndex:
			return rule.Action
		case certain && !mayCount:
			return rule.Action
		case certain:
			return batchv1.PodFailurePolicyActionCount
		default:
			mayCount = mayCount || rule.Action == batchv1.PodFailurePolicyActionCount
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// matchesSignal reports whether a rule covers a container that SIGKILL or SIGTERM has ended.
func matchesSignal(codes *batchv1.PodFailurePolicyOnExitCodesRequirement) bool {
	const killed, terminated = 137, 143
	return codes != nil && slices.ContainsFunc([]int32{killed, terminated}, func(code int32) bool {
		return slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
	})
}
