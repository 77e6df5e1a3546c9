package pods

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Finished reports whether the pod's containers have stopped for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Charge adds the pod's resource requests, and 1 for the resource "pods", to
// total.
func Charge(total corev1.ResourceList, pod *corev1.Pod, opts resourcehelper.PodResourcesOptions) {
	requests := resourcehelper.PodRequests(pod, opts)
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	for name, quantity := range requests {
		sum := total[name].DeepCopy()
		sum.Add(quantity)
		total[name] = sum
	}
}

// Requests returns the sum of the pods' resource requests, with the number of
// pods as the resource "pods".
func Requests(list ...*corev1.Pod) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, pod := range list {
		Charge(total, pod, resourcehelper.PodResourcesOptions{})
	}
	return total
}

// HostPorts returns the node's ports that a pod holds. It applies the API server's defaults, which a template lacks.
func HostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for i := range spec.InitContainers {
		// A sidecar keeps its ports for the pod's life.
		if c := &spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			ports = append(ports, c.Ports...)
		}
	}
	for i := range spec.Containers {
		ports = append(ports, spec.Containers[i].Ports...)
	}
	for i := range ports {
		if spec.HostNetwork {
			ports[i].HostPort = ports[i].ContainerPort
		}
		ports[i].Protocol = cmp.Or(ports[i].Protocol, corev1.ProtocolTCP)
	}
	return slices.DeleteFunc(ports, func(port corev1.ContainerPort) bool { return port.HostPort <= 0 })
}

// HostPortConflict returns the first of the wanted host ports that is taken.
func HostPortConflict(wanted, taken []corev1.ContainerPort) (corev1.ContainerPort, bool) {
	everywhere := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	for _, a := range wanted {
		if slices.ContainsFunc(taken, func(b corev1.ContainerPort) bool {
			return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || everywhere(a.HostIP) || everywhere(b.HostIP))
		}) {
			return a, true
		}
	}
	return corev1.ContainerPort{}, false
}
