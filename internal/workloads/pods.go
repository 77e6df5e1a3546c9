package workloads

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func podCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return corev1.PodCondition{}
}

// isUnschedulable reports whether the scheduler has found no node for the pod. One that is preempting others has found one.
func isUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" && podCondition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// hasStarted reports whether any of the pod's containers has ever run.
func hasStarted(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(containerStatuses(pod), func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil || c.RestartCount > 0
	})
}

// placementOf returns the parts of a pod's spec that say which nodes it may run on, and what it takes from one.
func placementOf(spec *corev1.PodSpec) corev1.PodSpec {
	containers := func(all []corev1.Container) (slim []corev1.Container) {
		for _, c := range all {
			slim = append(slim, corev1.Container{Name: c.Name, Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
		}
		return slim
	}
	slim := corev1.PodSpec{
		NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations, Priority: spec.Priority, PreemptionPolicy: spec.PreemptionPolicy,
		HostNetwork: spec.HostNetwork, Overhead: spec.Overhead, Resources: spec.Resources,
		InitContainers: containers(spec.InitContainers), Containers: containers(spec.Containers),
	}
	if spec.Affinity != nil {
		slim.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}
	return slim
}

// slimPod keeps of a Workload's pod what bears on where it fits, on why it is unavailable, and on Berth's own annotations.
func slimPod(pod *corev1.Pod) *corev1.Pod {
	statuses := func(all []corev1.ContainerStatus) (slim []corev1.ContainerStatus) {
		for _, c := range all {
			slim = append(slim, corev1.ContainerStatus{Name: c.Name, State: c.State, Ready: c.Ready, RestartCount: c.RestartCount})
		}
		return slim
	}
	slim := &corev1.Pod{
		ObjectMeta: pod.ObjectMeta,
		Spec:       placementOf(&pod.Spec),
		Status: corev1.PodStatus{
			Phase: pod.Status.Phase, Conditions: pod.Status.Conditions, NominatedNodeName: pod.Status.NominatedNodeName,
			InitContainerStatuses: statuses(pod.Status.InitContainerStatuses), ContainerStatuses: statuses(pod.Status.ContainerStatuses),
		},
	}
	slim.Spec.NodeName, slim.Annotations, slim.ManagedFields = pod.Spec.NodeName, map[string]string{}, nil
	for _, key := range []string{daemonSetPodAnnotation, corev1.PodDeletionCost} {
		if value, set := pod.Annotations[key]; set {
			slim.Annotations[key] = value
		}
	}
	return slim
}
