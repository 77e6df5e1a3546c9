package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	netnode "github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

const configMap = "ConfigMap " + vpc.Namespace + "/" + vpc.ConfigMapName

// obstacle is a reason why a node cannot give any pod an ENI or address, with
// its remedy.
type obstacle struct{ cause, remedy string }

// waiting diagnoses a pod that has requested an ENI or address and does not
// have it yet.
func (f podFacts) waiting(resource corev1.ResourceName) finding {
	held := f.heldBack(resource)
	switch {
	case f.pod.Spec.NodeName == "" && held.Exists():
		return f.unscheduled(resource).because("Even then a policy will hold it back: " + held.Message).remedy(remedyFor(held.Code))
	case f.pod.Spec.NodeName == "":
		return f.unscheduled(resource)
	}
	found := finding{state: "It waits for its " + noun(resource)}
	if f.nodes != nil && len(f.nodes) == 0 {
		return found.because("Its node does not exist").remedy(recreate + " on another node")
	}
	if held.Exists() && f.rival == "" {
		return f.withControllerState(found.because("A policy holds it back: " + held.Message).remedy(remedyFor(held.Code)))
	}
	// With no controller running, the pod's events are out of date, so skip them.
	if f.controller.State == stopped && f.rival == "" {
		return f.withControllerState(found)
	}
	if len(f.nodes) > 0 {
		if o, blocked := f.obstacleOn(&f.nodes[0], resource); blocked {
			return f.withControllerState(found.because("Its node cannot serve it: " + o.cause).remedy(o.remedy))
		}
	}
	if event, ok := f.latest(isObstacle); ok {
		return f.withControllerState(found.because("The controller last said: " + event.Message).remedy(remedyFor(causeOf(event))))
	}
	return f.withControllerState(found.because("The controller has reported no trouble, and usually needs a second or two").remedy("if this lasts, " + readTheLog))
}

// heldBack says why the current policies keep the pod from getting its ENI. It
// works that out from the policies, so it does not depend on an event.
func (f podFacts) heldBack(resource corev1.ResourceName) cause.Problem {
	switch {
	case resource != vpc.PodENI:
		return cause.Problem{}
	case f.expected.unselected && f.pod.Annotations[vpc.PolicyAnnotation] == vpc.PolicySelected:
		return cause.NoPolicy.Because("one selected it when it was created, and none does now")
	}
	return f.expected.problem
}

// withControllerState adds a detail if another controller runs pod network, or
// if no controller is running.
func (f podFacts) withControllerState(found finding) finding {
	switch {
	case f.rival != "":
		return found.because("Pod network is in the hands of another controller, " + f.rival + ", and Berth stands by")
	case f.controller.State == stopped:
		return found.because("No controller is running: " + f.controller.Message).remedy("start the controller; berth doctor checks its installation")
	}
	return found
}

// unscheduled diagnoses a pod that has no node yet. If the scheduler lacks pod
// network's resource, it says why each candidate node has none free.
func (f podFacts) unscheduled(resource corev1.ResourceName) finding {
	found := finding{state: "It waits for a node, and gets its " + noun(resource) + " once it has one"}
	says := schedulerSays(f.pod)
	if says == "" {
		return found.because("The scheduler has not looked at it yet").remedy("if this lasts, check that scheduler " + f.pod.Spec.SchedulerName + " runs")
	}
	found = found.because("The scheduler says: " + says)
	// The scheduler's message has no code, but it names each resource that is
	// short.
	if !strings.Contains(says, string(resource)) {
		return found.remedy("see to what the scheduler names; it is nothing that Berth hands out")
	}
	if f.nodes == nil {
		return found.remedy("add nodes with room for it, or have an administrator run this command to see why the present ones have none")
	}
	selector := nodeaffinity.GetRequiredNodeAffinity(f.pod)
	names := map[obstacle][]string{}
	for i := range f.nodes {
		node := &f.nodes[i]
		if selected, _ := selector.Match(node); !selected || resourceOf(node) != resource {
			continue
		}
		o, blocked := f.obstacleOn(node, resource)
		if !blocked {
			o = obstacle{fmt.Sprintf("all %d slots are taken, unless the scheduler has another objection", capacityOf(node)), "add nodes, or wait for a pod to end"}
		}
		names[o] = append(names[o], node.Name)
	}
	if len(names) == 0 {
		return found.because("None of the nodes that it selects has the right operating system").remedy("add such a node, or change the pod's node selector")
	}
	for _, o := range slices.SortedFunc(maps.Keys(names), func(a, b obstacle) int { return cmp.Compare(names[a][0], names[b][0]) }) {
		found = found.because("On " + some(names[o], 3) + ": " + o.cause).remedy(o.remedy)
	}
	return f.withControllerState(found)
}

func (f podFacts) ipamOff() (obstacle, bool) {
	switch {
	case f.settings == nil || f.settings.WindowsIPAM:
		return obstacle{}, false
	case f.settings.LegacyIPAM:
		return obstacle{
			"Windows IPAM is left to Deployment " + vpc.Namespace + "/" + vpc.LegacyDeployment,
			"delete that Deployment, and set enable-windows-ipam to \"true\" in " + configMap,
		}, true
	}
	return obstacle{"Windows IPAM is off", "set enable-windows-ipam to \"true\" in " + configMap}, true
}

// obstacleOn returns the reason why a node cannot provide the resource to any
// pod, if there is one.
func (f podFacts) obstacleOn(node *corev1.Node, resource corev1.ResourceName) (obstacle, bool) {
	managed, foreign := netnode.Manages(node, f.cniNodes[node.Name], true)
	ipam, off := f.ipamOff()
	switch {
	case resourceOf(node) != resource || vpc.NodeOS(node) == "":
		return obstacle{fmt.Sprintf("the node's label %s is %q", corev1.LabelOSStable, vpc.NodeOS(node)), elsewhere}, true
	case nodes.InstanceID(node) == "":
		return obstacle{"the node's provider id names no EC2 instance", elsewhere}, true
	case foreign:
		return obstacle{"another controller, such as EKS Auto Mode, looks after the node", elsewhere}, true
	case resource == vpc.IPv4Address && off:
		return ipam, true
	case !managed && f.cniNodes != nil:
		return obstacle{"the node has not asked for a trunk ENI", remedies[cause.NoTrunkRequested]}, true
	case capacityOf(node) > 0:
		return obstacle{}, false
	}
	if o, unsupported := f.unsupported(instanceType(node), resource); unsupported {
		return o, true
	}
	if event, ok := f.nodeWarnings[node.UID]; ok {
		return obstacle{event.Reason + ": " + event.Message, remedyFor(causeOf(event))}, true
	}
	return obstacle{"the controller has not set the node up", "if this lasts, " + readTheLog}, true
}

// unsupported returns an obstacle if Berth has no limit for the instance type,
// or the limit is zero.
func (f podFacts) unsupported(instanceType string, resource corev1.ResourceName) (obstacle, bool) {
	if f.settings == nil || instanceType == "" {
		return obstacle{}, false
	}
	limitOf, key := f.settings.BranchLimit, settings.BranchLimitPrefix
	if resource == vpc.IPv4Address {
		limitOf, key = f.settings.AddressLimit, settings.AddressLimitPrefix
	}
	limit, known := limitOf(instanceType)
	if !known {
		return obstacle{"instance type " + instanceType + " is not in Berth's table", "give its limit as " + key + instanceType + " in " + configMap}, true
	}
	return obstacle{"instance type " + instanceType + " takes no " + noun(resource), "use another instance type, such as m5.large"}, limit == 0
}
