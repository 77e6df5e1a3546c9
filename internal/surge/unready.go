package surge

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/kube/pods"
)

// whyUnavailable says what a pod lacks to be available, as a phrase such as "to
// be Ready" that follows "waiting for the pod". It returns "" once the pod has
// been Ready for minReadySeconds. again is set if only that time is missing.
func (f *facts) whyUnavailable(pod *corev1.Pod) (why string, again time.Time) {
	minReady := time.Duration(f.set.Spec.MinReadySeconds) * time.Second
	switch {
	case pods.Available(pod, minReady, f.now):
		return "", time.Time{}
	case pods.Ready(pod):
		return fmt.Sprintf("to stay Ready for %s (minReadySeconds)", minReady), condition(pod, corev1.PodReady).LastTransitionTime.Add(minReady)
	case unschedulable(pod) != nil:
		return "to be scheduled: " + unschedulable(pod).Message, time.Time{}
	}
	if why := whyUnready(pod); why != "" {
		return "to be Ready: " + why, time.Time{}
	}
	return "to be Ready", time.Time{}
}

// whyUnready names the first thing that keeps a pod from being Ready. It
// returns "" until a kubelet has reported on the pod.
func whyUnready(pod *corev1.Pod) string {
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	// Skip PodInitializing, which only means that an init container is still at
	// work. That container explains more.
	for _, c := range containers {
		if w := c.State.Waiting; w != nil && w.Reason != "" && w.Reason != "PodInitializing" {
			return fmt.Sprintf("container %s is in %s", c.Name, w.Reason)
		}
	}
	for _, c := range containers {
		switch ended := c.State.Terminated; {
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("container %s has exited with status %d (%s)", c.Name, ended.ExitCode, ended.Reason)
		case c.Ready || c.State.Running == nil:
		case runsToCompletion(pod, c.Name):
			return fmt.Sprintf("init container %s has not finished", c.Name)
		case c.Started != nil && !*c.Started:
			return fmt.Sprintf("container %s is not passing its startup probe", c.Name)
		default:
			return fmt.Sprintf("container %s is not passing its readiness probe", c.Name)
		}
	}
	for _, gate := range pod.Spec.ReadinessGates {
		if c := condition(pod, gate.ConditionType); c == nil || c.Status != corev1.ConditionTrue {
			return fmt.Sprintf("its readiness gate %s is not True", gate.ConditionType)
		}
	}
	return ""
}

// runsToCompletion reports whether a container is an init container, and no sidecar.
func runsToCompletion(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && (c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways)
	})
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}

func unschedulable(pod *corev1.Pod) *corev1.PodCondition {
	if c := condition(pod, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionFalse && pod.Spec.NodeName == "" {
		return c
	}
	return nil
}
