package workloads

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-k8s/berth/internal/kube/pods"
)

// obstacle is why a pod cannot go on a node. The zero value is none.
type obstacle struct{ reason, message string }

func (o obstacle) none() bool { return o.reason == "" }

// usage is what some pods take from a node.
type usage struct {
	requests corev1.ResourceList
	ports    []corev1.ContainerPort
}

func (u usage) plus(more ...*corev1.Pod) usage {
	sum := usage{requests: corev1.ResourceList{}, ports: slices.Clone(u.ports)}
	maps.Copy(sum.requests, u.requests)
	for _, pod := range more {
		pods.Charge(sum.requests, pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
		sum.ports = append(sum.ports, pods.HostPorts(&pod.Spec)...)
	}
	return sum
}

// podOf returns the pod that the API server would make of a template, as far as scheduling goes.
func podOf(template *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{Spec: *template.Spec.DeepCopy()}
	requestLimits := func(r *corev1.ResourceRequirements) {
		requests := corev1.ResourceList{}
		maps.Copy(requests, r.Limits)
		maps.Copy(requests, r.Requests)
		r.Requests = requests
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			requestLimits(&containers[i].Resources)
		}
	}
	return pod
}

// needs is what a pod asks of a node.
type needs struct {
	usage
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
}

func needsOf(pod *corev1.Pod) needs {
	return needs{usage: usage{}.plus(pod), affinity: nodeaffinity.GetRequiredNodeAffinity(pod), tolerations: pod.Spec.Tolerations}
}

// admittedBy checks all that does not depend on the node's other pods.
func (n needs) admittedBy(node *corev1.Node) obstacle {
	if matches, _ := n.affinity.Match(node); !matches { // A malformed term matches nothing, as in the scheduler.
		return obstacle{"NodeAffinity", "the template's node selector or affinity rules it out"}
	}
	tolerates := func(taint corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectPreferNoSchedule || scheduling.TolerationsTolerateTaint(logr.Discard(), n.tolerations, &taint, true)
	}
	if node.Spec.Unschedulable && !tolerates(corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return obstacle{"Cordoned", "it is cordoned"}
	}
	for _, taint := range node.Spec.Taints {
		if !tolerates(taint) {
			return obstacle{"Taint", "the pod does not tolerate " + taint.ToString()}
		}
	}
	return n.fitBeside(node, usage{})
}

// fitBeside checks for room on a node of which used is taken.
func (n needs) fitBeside(node *corev1.Node, used usage) obstacle {
	for _, name := range slices.Sorted(maps.Keys(n.requests)) {
		wanted, free := n.requests[name], node.Status.Allocatable[name].DeepCopy()
		free.Sub(used.requests[name])
		if !wanted.IsZero() && wanted.Cmp(free) > 0 {
			// Leaving out what is free keeps the status from changing with every pod.
			return obstacle{"InsufficientResources", fmt.Sprintf("it has less than %s of %s free", &wanted, name)}
		}
	}
	if port, taken := pods.HostPortConflict(n.ports, used.ports); taken {
		return obstacle{"HostPort", fmt.Sprintf("another pod has host port %d/%s", port.HostPort, port.Protocol)}
	}
	return obstacle{}
}
