package drain

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/replacement/loadbalancer"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

// LoadBalancers is what a drain must know of load balancers.
type LoadBalancers struct {
	Bindings []loadbalancer.Binding
	// RegistrationDelay is how long they need to start sending to a Ready pod, and Delay how long to stop sending to a node.
	RegistrationDelay, Delay time.Duration
	// ExcludedAt is when the node was labelled out of them. It is zero while the node is in them.
	ExcludedAt time.Time
}

// notServing says why a pod cannot be counted on to get traffic, as in "is not Ready", or returns "".
func (v *nodeView) notServing(pod *corev1.Pod) string {
	balancers := v.request.LoadBalancers
	if !pods.Ready(pod) {
		return "is not Ready"
	}
	if pods.Available(pod, balancers.RegistrationDelay, v.now) {
		return ""
	}
	if binding := loadbalancer.Ungated(v.state, balancers.Bindings, pod); binding != "" {
		return fmt.Sprintf("has no readiness gate, and so has %s to become a target of TargetGroupBinding %s", balancers.RegistrationDelay, binding)
	}
	return ""
}

// cover says how well other nodes can take over a Service's traffic from this
// one. A higher value is better.
type cover int

const (
	uncovered cover = iota
	// coveredSoon means that another node has an endpoint, but that the load
	// balancer's health checks may not have found it yet.
	coveredSoon
	covered
)

// localEndpoint describes a pod that is an endpoint of a Service whose
// externalTrafficPolicy is Local. A load balancer reaches such a pod only
// through the pod's own node.
type localEndpoint struct {
	service string
	cover   cover
}

// localEndpoints returns the node's Ready pods that are endpoints of such
// Services, by UID. For a pod in several Services it gives the one with the
// least cover.
func (v *nodeView) localEndpoints() map[types.UID]localEndpoint {
	if v.local != nil {
		return v.local
	}
	v.local = map[types.UID]localEndpoint{}
	node := v.request.Move.Node
	if excluded(node) && !slices.Contains(pods.MarksOn(node).Labels, corev1.LabelNodeExcludeBalancers) {
		return v.local // Somebody else keeps it out of load balancers.
	}
	serving := map[string][]*corev1.Pod{}
	for _, pod := range v.present {
		if pods.Live(pod) && pods.Ready(pod) {
			serving[pod.Namespace] = append(serving[pod.Namespace], pod)
		}
	}
	for namespace, here := range serving {
		for _, service := range v.state.Services.In(namespace) {
			selected := func(pod *corev1.Pod) bool { return loadbalancer.Selects(service, pod) }
			if !loadbalancer.IsLocal(service) || !slices.ContainsFunc(here, selected) {
				continue
			}
			endpoint := localEndpoint{service: service.Name, cover: v.coverOf(service)}
			for _, pod := range here {
				if known, twice := v.local[pod.UID]; selected(pod) && (!twice || endpoint.cover < known.cover) {
					v.local[pod.UID] = endpoint
				}
			}
		}
	}
	return v.local
}

// coverOf returns how well a Service is covered by Ready pods on other nodes
// that stay in its load balancer.
func (v *nodeView) coverOf(service *corev1.Service) (best cover) {
	// With no delay the user has said that no load balancer needs time.
	warmUp := min(v.request.LoadBalancers.RegistrationDelay, v.request.LoadBalancers.Delay)
	for _, pod := range v.state.Pods.In(service.Namespace) {
		node := v.state.Nodes.Get("", pod.Spec.NodeName)
		if node == nil || node.Name == v.request.Move.Node.Name || !pods.Live(pod) || !pods.Ready(pod) || !loadbalancer.Selects(service, pod) {
			continue
		}
		if excluded(node) || node.Labels[v1alpha1.LeavingLabel] != "" {
			continue
		}
		if best = coveredSoon; pods.Available(pod, warmUp, v.now) {
			return covered
		}
	}
	return best
}

// neededByLoadBalancer names a Service that needs the node to stay in its load
// balancers until another node can take the traffic, or returns "". A pod that
// is not due to leave gets no successor, so that is not waited for.
func (v *nodeView) neededByLoadBalancer(due []plan.PodPlan) string {
	for _, pod := range v.present {
		endpoint, local := v.localEndpoints()[pod.UID]
		leaves := func(podPlan plan.PodPlan) bool { return podPlan.Pod == pod }
		if local && (endpoint.cover == coveredSoon || endpoint.cover == uncovered && slices.ContainsFunc(due, leaves)) {
			return pod.Namespace + "/" + endpoint.service
		}
	}
	return ""
}

// awaitsLoadBalancer says why load balancers still need a pod that could otherwise be evicted, or returns "".
func (v *nodeView) awaitsLoadBalancer(e eviction) string {
	pod, balancers := e.podPlan.Pod, v.request.LoadBalancers
	standIn := v.state.Pods.Get(pod.Namespace, e.standIn)
	if standIn != nil && pods.Ready(standIn) && pods.Ready(pod) {
		if why := v.notServing(standIn); why != "" {
			return "its stand-in " + standIn.Name + " " + why
		}
	} else if e.standIn != "" && pods.Ready(pod) && len(balancers.Bindings) > 0 {
		return "its stand-in " + e.standIn + " is not Ready"
	}
	endpoint, local := v.localEndpoints()[pod.UID]
	switch until := balancers.ExcludedAt.Add(balancers.Delay); {
	case !local:
	case endpoint.cover == uncovered && e.podPlan.Action != plan.Surge:
		// Do not wait. The pod's successor starts only after the pod has gone, so
		// no other endpoint will appear first.
	case endpoint.cover == uncovered && standIn != nil && excluded(v.state.Nodes.Get("", standIn.Spec.NodeName)):
		return fmt.Sprintf("Service %s has the externalTrafficPolicy Local, and stand-in %s is on node %s, whose label %s keeps it out of the load balancer; keep the pods off that node",
			endpoint.service, standIn.Name, standIn.Spec.NodeName, corev1.LabelNodeExcludeBalancers)
	case endpoint.cover != covered:
		return "Service " + endpoint.service + " has the externalTrafficPolicy Local, and its load balancer has yet to find an endpoint on another node"
	case balancers.ExcludedAt.IsZero():
		return "Service " + endpoint.service + " has the externalTrafficPolicy Local, and the node is still in its load balancer"
	case v.now.Before(until):
		return "Service " + endpoint.service + " has the externalTrafficPolicy Local, and its load balancer has until " + clock(until) + " to let go of the node"
	}
	return ""
}

func excluded(node *corev1.Node) bool {
	return node != nil && metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
}

func clock(at time.Time) string { return at.UTC().Format(time.TimeOnly) + " UTC" }
