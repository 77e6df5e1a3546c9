package request

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cli/terminal"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/replacement/plan"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
)

// Plan is the output of berth replace --dry-run. Its JSON is the stable format
// described in docs/rolling.md. No list is null, and no string contains control
// characters.
type Plan struct {
	Summary Summary `json:"summary"`
	// Causes are sorted by reason, and then by how many nodes each blocks.
	Causes  []Cause  `json:"causes"`
	Outages []Outage `json:"outages"`
	Jobs    []Job    `json:"jobs"`
	Nodes   []Node   `json:"nodes"`
}

// Summary counts the nodes, and the pods on all of them by fate.
type Summary struct {
	Nodes   int                 `json:"nodes"`
	Free    int                 `json:"free"`
	Blocked int                 `json:"blocked"`
	Pods    map[plan.Action]int `json:"pods"`
}

// Cause joins the blockers that have the same reason, owner and remedy.
type Cause struct {
	Reason string `json:"reason"`
	Owner  string `json:"owner,omitempty"`
	// Message is that of the first blocker.
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy"`
	Flag     string   `json:"flag,omitempty"`
	Commands []string `json:"commands"`
	Volumes  []string `json:"volumes"`
	Nodes    []string `json:"nodes"`
}

// Outage is a Service that would lose every ready endpoint.
type Outage struct {
	Service string   `json:"service"`
	Pods    []string `json:"pods"`
	Nodes   []string `json:"nodes"`
	Why     string   `json:"why"`
	// Blocked means that one of the nodes is blocked, so the outage would happen
	// only once that is resolved.
	Blocked bool `json:"blocked"`
}

// Job is a Job's pod that must finish by itself, because evicting it would fail
// the Job. If it does not finish in time, its node's replacement is rolled
// back.
type Job struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	Why  string `json:"why"`
}

// Node is the plan for one node. If its provider is not known, the fields from
// Provider to LoadBalancerDelay are empty.
type Node struct {
	Name     string `json:"name"`
	Provider string `json:"provider,omitempty"`
	Group    string `json:"group,omitempty"`
	Zone     string `json:"zone,omitempty"`
	NewNode  string `json:"newNode,omitempty"`
	// LoadBalancerDelay is a Go duration.
	LoadBalancerDelay string    `json:"loadBalancerDelay,omitempty"`
	Blockers          []Blocker `json:"blockers"`
	Pods              []Pod     `json:"pods"`
}

// Blocker is one thing that forbids a node's replacement.
type Blocker struct {
	Reason  string `json:"reason"`
	Pod     string `json:"pod,omitempty"`
	Owner   string `json:"owner,omitempty"`
	Message string `json:"message"`
}

// Pod is what would happen to one pod.
type Pod struct {
	Name string      `json:"name"`
	Fate plan.Action `json:"fate"`
	Why  string      `json:"why"`
}

func newPlan(planner *plan.Planner, plans []preflight.NodePlan, spec v1alpha1.NodeReplacementSpec) Plan {
	p := Plan{Summary: Summary{Nodes: len(plans), Pods: map[plan.Action]int{}}, Causes: causes(plans), Outages: []Outage{}, Jobs: []Job{}}
	var fates []plan.PodPlan
	blocked := sets.New[string]()
	for _, n := range plans {
		if p.Nodes = append(p.Nodes, newNode(n, spec)); len(n.Objections) > 0 {
			blocked.Insert(n.Name)
		}
		fates = append(fates, n.PodPlans...)
	}
	p.Summary.Free, p.Summary.Blocked = len(plans)-blocked.Len(), blocked.Len()
	for _, fate := range fates {
		if p.Summary.Pods[fate.Action]++; fate.Action != plan.Wait || spec.AllowJobFailure {
			continue
		}
		if why := planner.FailsJob(fate.Pod); why != "" {
			p.Jobs = append(p.Jobs, Job{Pod: pods.Name(fate.Pod), Node: fate.Pod.Spec.NodeName, Why: terminal.Line(why)})
		}
	}
	for _, found := range planner.Outages(fates, !spec.NoReplacement, max(1, int(spec.Parallelism))) {
		outage := Outage{Service: found.Service.Namespace + "/" + found.Service.Name, Why: terminal.Line(found.PodPlans[0].Why)}
		for _, fate := range found.PodPlans {
			outage.Pods, outage.Nodes = append(outage.Pods, pods.Name(fate.Pod)), append(outage.Nodes, fate.Pod.Spec.NodeName)
		}
		outage.Nodes, outage.Blocked = distinct(outage.Nodes), blocked.HasAny(outage.Nodes...)
		p.Outages = append(p.Outages, outage)
	}
	return p
}

func newNode(n preflight.NodePlan, spec v1alpha1.NodeReplacementSpec) Node {
	node := Node{Name: n.Name, Blockers: []Blocker{}, Pods: make([]Pod, len(n.PodPlans))}
	if m := n.Machine; m.Kind != "" {
		node.Provider, node.Group, node.Zone = string(m.Kind), terminal.Line(m.Group), terminal.Line(m.Zone)
		node.NewNode, node.LoadBalancerDelay = terminal.Line(describeLaunch(n, spec)), n.LoadBalancerDelay.Duration.String()
	}
	for _, o := range n.Objections {
		node.Blockers = append(node.Blockers, Blocker{Reason: o.Blocker.Reason, Pod: o.Blocker.Pod, Owner: terminal.Line(o.Owner), Message: terminal.Line(o.Blocker.Message)})
	}
	for i, fate := range n.PodPlans {
		node.Pods[i] = Pod{Name: pods.Name(fate.Pod), Fate: fate.Action, Why: terminal.Line(fate.Why)}
	}
	return node
}

func describeLaunch(p preflight.NodePlan, spec v1alpha1.NodeReplacementSpec) string {
	switch {
	case spec.NoReplacement:
		return "none"
	case p.Kept != nil:
		return p.Kept.Node + ", kept from an earlier attempt"
	case p.Elsewhere:
		return "by " + p.Method
	}
	return fmt.Sprintf("in %s, by %s", p.Machine.Zone, p.Method)
}

// causes groups the blockers of all nodes by reason, owner and remedy.
func causes(plans []preflight.NodePlan) []Cause {
	type key struct{ reason, owner, remedy string }
	alike := map[key][]plan.Objection{}
	for _, n := range plans {
		for _, o := range n.Objections {
			k := key{o.Blocker.Reason, o.Owner, o.Remedy.Text}
			alike[k] = append(alike[k], o)
		}
	}
	all := []Cause{}
	for group := range maps.Values(alike) {
		first := group[0]
		cause := Cause{
			Reason: first.Blocker.Reason, Owner: terminal.Line(first.Owner), Message: terminal.Line(plan.Explain([]v1alpha1.Blocker{first.Blocker})),
			Remedy: terminal.Line(first.Remedy.Text), Flag: first.Remedy.Flag, Commands: commands(group), Volumes: append([]string{}, first.Volumes...),
		}
		for _, o := range group {
			cause.Nodes = append(cause.Nodes, o.Blocker.Node)
		}
		cause.Nodes = slices.Compact(cause.Nodes)
		all = append(all, cause)
	}
	slices.SortFunc(all, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(len(b.Nodes), len(a.Nodes)), cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Remedy, b.Remedy))
	})
	return all
}

// commands returns the remedies' shell commands. Commands that differ only in
// their object are merged, with up to ten objects on a line.
func commands(objections []plan.Objection) []string {
	const perLine = 10
	objects := map[plan.Command][]string{}
	for _, o := range objections {
		if c := o.Remedy.Command; c != (plan.Command{}) {
			shape := plan.Command{Before: c.Before, After: c.After}
			objects[shape] = append(objects[shape], c.Object)
		}
	}
	lines := []string{}
	for command, all := range objects {
		for some := range slices.Chunk(distinct(all), perLine) {
			command.Object = strings.Join(some, " ")
			lines = append(lines, terminal.Line(command.String()))
		}
	}
	slices.Sort(lines)
	return lines
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
