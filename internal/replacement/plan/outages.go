package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/replacement/loadbalancer"
)

// Outage is a Service that would be left with no ready endpoint.
type Outage struct {
	Service *corev1.Service
	// PodPlans are the plans for all of its Ready pods.
	PodPlans []PodPlan
}

// Outages returns the Services whose Ready pods could all be gone at once,
// sorted by namespace and name. podPlans covers every pod on the nodes, and
// parallelism is how many nodes are drained at a time.
func (p *Planner) Outages(podPlans []PodPlan, newNodes bool, parallelism int) (outages []Outage) {
	// exposed holds the pods that stop before any other has taken their place.
	exposed, namespaces := map[string]PodPlan{}, map[string]bool{}
	for _, podPlan := range podPlans {
		// A new node has its own pod of each DaemonSet and Workload before any moves.
		if podPlan.Action != Surge && (!newNodes || p.Moves(podPlan.Pod) && podPlan.Action != Stay) {
			exposed[pods.Name(podPlan.Pod)], namespaces[podPlan.Pod.Namespace] = podPlan, true
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		ready := map[label][]*corev1.Pod{}
		for _, pod := range p.state.Pods.In(namespace) {
			if pods.Live(pod) && pods.Ready(pod) {
				for key, value := range pod.Labels {
					ready[label{key, value}] = append(ready[label{key, value}], pod)
				}
			}
		}
		for _, service := range p.state.Services.In(namespace) {
			if all := endpointPlans(service, ready, exposed); len(all) > 0 && p.downTogether(all, parallelism) {
				outages = append(outages, Outage{Service: service, PodPlans: all})
			}
		}
	}
	return outages
}

// endpointPlans returns the plans for a Service's Ready pods if all of them are
// in exposed, and otherwise nil.
func endpointPlans(service *corev1.Service, ready map[label][]*corev1.Pod, exposed map[string]PodPlan) (podPlans []PodPlan) {
	var candidates [][]*corev1.Pod
	for key, value := range service.Spec.Selector {
		candidates = append(candidates, ready[label{key, value}])
	}
	if len(candidates) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	for _, pod := range slices.MinFunc(candidates, func(a, b []*corev1.Pod) int { return cmp.Compare(len(a), len(b)) }) {
		if !loadbalancer.Selects(service, pod) {
			continue
		}
		podPlan, found := exposed[pods.Name(pod)]
		if !found {
			return nil
		}
		podPlans = append(podPlans, podPlan)
	}
	return podPlans
}

// downTogether reports whether these pods could all be down at once, because
// nothing makes one of them wait for another's successor.
func (p *Planner) downTogether(podPlans []PodPlan, parallelism int) bool {
	var returning []*corev1.Pod
	nodes, covered := map[string]bool{}, map[*budget]int32{}
	for _, podPlan := range podPlans {
		pod := podPlan.Pod
		for _, b := range p.budgetsIn(pod.Namespace).covering(pod) {
			// A budget helps only from its second pod on. One that protects a lone
			// pod is reported as a blocker, and the Service goes down once the user
			// has lifted that.
			if covered[b]++; covered[b] > 1 && podPlan.Action != Stay && b.object.Status.ExpectedPods-covered[b] < b.object.Status.DesiredHealthy {
				return false
			}
		}
		// A pod that gets no successor stays down while the later nodes are
		// drained, so it separates nothing.
		if podPlan.Last || !p.Moves(pod) || pods.Controller(pod) == "" {
			continue
		}
		// Drains evict the pods of one owner one at a time, even across nodes.
		waits := podPlan.Action != Wait && slices.ContainsFunc(returning, func(other *corev1.Pod) bool {
			return pods.Controller(other) == pods.Controller(pod) && !p.SameNode(other, pod)
		})
		if nodes[pod.Spec.NodeName] = true; waits || len(nodes) > parallelism {
			return false
		}
		returning = append(returning, pod)
	}
	return true
}
