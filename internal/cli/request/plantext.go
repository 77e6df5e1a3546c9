package request

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/replacement/nodecall"
	"github.com/berth-k8s/berth/internal/replacement/plan"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
)

// These limits keep the plan for a large cluster to a few screens. With -o
// wide, none applies.
const (
	mostNodesInFull = 5
	mostOwners      = 5
	mostRows        = 20
	mostCommands    = 3
	mostInCell      = 3
)

// planPage is a plan as people read it.
type planPage struct {
	table
	spec v1alpha1.NodeReplacementSpec
	wide bool
	// shortened is set once something has been left out.
	shortened bool
}

func planText(whole Plan, plans []preflight.NodePlan, spec v1alpha1.NodeReplacementSpec, wide bool) string {
	var text strings.Builder
	p := &planPage{table: newTable(&text), spec: spec, wide: wide}
	p.summary(whole.Summary, plans[0].LoadBalancerDelay)
	for rest := whole.Causes; len(rest) > 0; {
		end := slices.IndexFunc(rest, func(c Cause) bool { return c.Reason != rest[0].Reason })
		if end < 0 {
			end = len(rest)
		}
		p.reason(rest[:end])
		rest = rest[end:]
	}
	p.outages(whole.Outages)
	p.jobs(whole.Jobs)
	if p.limit(len(plans), mostNodesInFull) == len(plans) {
		for _, n := range plans {
			p.node(n)
		}
	}
	if p.shortened {
		text.WriteString("For the whole plan, with each node and pod, add -o wide, -o json or -o yaml.\n")
	}
	return text.String() + "This was a dry run. Nothing has changed.\n"
}

// limit returns how many of the things to show, and records whether any are
// left out.
func (p *planPage) limit(things, most int) int {
	if p.wide || things <= most {
		return things
	}
	p.shortened = true
	return most
}

func (p *planPage) list(names []string) string { return some(names, p.limit(len(names), mostInCell)) }

func (p *planPage) more(indent string, hidden int, thing string) {
	if hidden > 0 {
		p.line(indent + "and " + count(hidden, "more "+thing))
	}
}

func (p *planPage) summary(s Summary, delay preflight.Delay) {
	defer p.end()
	verb := "replaced"
	if p.spec.NoReplacement {
		verb = "retired"
	}
	p.line(fmt.Sprintf("%d of %s can be %s.", s.Free, count(s.Nodes, "node"), verb))
	switch {
	case s.Blocked == 0:
	case p.spec.SkipBlocked:
		p.line(count(s.Blocked, "blocked node") + " would be skipped.")
	case s.Free > 0:
		p.line(count(s.Blocked, "blocked node") + " would keep all from starting, unless you give --skip-blocked.")
	}
	var fates []string
	for _, action := range slices.Sorted(maps.Keys(s.Pods)) {
		fates = append(fates, fmt.Sprintf("%s %d", action, s.Pods[action]))
	}
	if len(fates) > 0 {
		p.line("Pods by fate: " + strings.Join(fates, ", ") + ".")
	}
	if delay.Duration > 0 {
		p.line(fmt.Sprintf("Load balancers get %s to let go of each node, since %s.", delay.Duration, cmp.Or(delay.Why, "--load-balancer-delay says so")))
	}
}

// reason prints a group of causes that have the same reason.
func (p *planPage) reason(causes []Cause) {
	defer p.end()
	var (
		nodes          []string
		scratch, plain []Cause
	)
	for _, c := range causes {
		if nodes = append(nodes, c.Nodes...); len(c.Volumes) > 0 {
			scratch = append(scratch, c)
		} else {
			plain = append(plain, c)
		}
	}
	p.line(causes[0].Reason + " blocks " + count(len(distinct(nodes)), "node") + ":")
	shown := p.limit(len(plain), mostOwners)
	for _, c := range plain[:shown] {
		if c.Owner == "" {
			p.line("  " + p.list(c.Nodes))
		} else {
			p.line("  " + c.Owner + ", on " + p.list(c.Nodes))
		}
		p.line("    Cause: " + c.Message)
		p.line("    Remedy: " + c.Remedy)
		commands := p.limit(len(c.Commands), mostCommands)
		for _, command := range c.Commands[:commands] {
			p.line("      " + command)
		}
		p.more("      ", len(c.Commands)-commands, "command")
	}
	p.more("  ", len(plain)-shown, "owner")
	if len(scratch) > 0 {
		p.volumes(scratch)
	}
}

// volumes lists the volumes whose data would be lost, and the --scratch-volumes
// flag that allows it. The flag adds only the volumes shown, so that nobody
// consents to losing one that they have not seen.
func (p *planPage) volumes(causes []Cause) {
	p.line("  These volumes are on a node's disk, and what is in them would be lost:")
	p.line("    OWNER", "VOLUMES", "NODES")
	names, shown := slices.Clone(p.spec.ScratchVolumes), p.limit(len(causes), mostRows)
	for _, c := range causes[:shown] {
		p.line("    "+c.Owner, strings.Join(c.Volumes, ", "), p.list(c.Nodes))
		names = append(names, c.Volumes...)
	}
	p.more("    ", len(causes)-shown, "owner")
	p.line("  Remedy: This flag allows the loss of those names, in any pod. First take out any whose data you need.")
	p.line("    --scratch-volumes " + plan.ShellWord(strings.Join(distinct(names), ",")))
}

func (p *planPage) outages(outages []Outage) {
	defer p.end()
	if len(outages) == 0 {
		p.line("No Service would lose every endpoint.")
		return
	}
	p.line(count(len(outages), "Service") + " would lose every endpoint:")
	p.line("  SERVICE", "PODS", "WHY NO STAND-IN COMES FIRST")
	shown := p.limit(len(outages), mostRows)
	for _, o := range outages[:shown] {
		if o.Blocked {
			o.Why += " (its node is blocked for now)"
		}
		p.line("  "+o.Service, p.list(o.Pods), o.Why)
	}
	p.more("  ", len(outages)-shown, "Service")
}

func (p *planPage) jobs(jobs []Job) {
	if len(jobs) == 0 {
		return
	}
	defer p.end()
	p.line(fmt.Sprintf("%s must finish within %s of the drain's start, or the roll stops, unless you consent with --allow-job-failure:", count(len(jobs), "pod"), v1alpha1.Duration{Duration: plan.DrainTimeout(p.spec)}))
	p.line("  POD", "NODE", "WHY")
	shown := p.limit(len(jobs), mostRows)
	for _, job := range jobs[:shown] {
		p.line("  "+job.Pod, job.Node, job.Why)
	}
	p.more("  ", len(jobs)-shown, "pod")
}

func (p *planPage) node(n preflight.NodePlan) {
	defer p.end()
	p.line("Node " + n.Name)
	if n.Machine.Kind != "" {
		p.line("  Provider: " + preflight.OwnerOf(n.Machine))
		p.line("  New node: " + describeLaunch(n, p.spec))
	}
	for _, check := range p.spec.HealthChecks {
		p.line("  Before any pod moves: " + nodecall.Describe(http.MethodGet, check) + " on the new node")
	}
	if call := p.spec.PreTerminationCall; call != nil {
		p.line("  Before the termination: " + nodecall.Describe(http.MethodPost, call.NodeCall))
	}
	if len(n.PodPlans) > 0 {
		p.line("  POD", "FATE", "WHY")
	}
	for _, fate := range n.PodPlans {
		p.line("  "+pods.Name(fate.Pod), string(fate.Action), fate.Why)
	}
	for _, o := range n.Objections {
		if len(o.Volumes) == 0 {
			p.line("  Blocked: " + describe(o.Blocker))
		}
	}
	if slices.ContainsFunc(n.Objections, func(o plan.Objection) bool { return len(o.Volumes) > 0 }) {
		p.line("  Blocked: LocalData: pods would lose what is in volumes that are listed above")
	}
}
