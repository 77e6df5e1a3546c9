package request

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cli/terminal"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/nodecall"
	"github.com/berth-k8s/berth/internal/replacement/plan"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// Preview reads the cluster, runs the controller's own preflight and prints the plan. It fails if the plan is blocked.
func Preview(ctx context.Context, out io.Writer, from preflight.Sources, nr *v1alpha1.NodeReplacement) (err error) {
	var plans []preflight.NodePlan
	if from.State, err = state.List(ctx, from.Client); err == nil {
		plans, err = preflight.Run(ctx, from, nr, nr.Spec.NodeNames)
	}
	if err != nil {
		return fmt.Errorf("cannot make the plan, which needs read access to the cluster and to Auto Scaling: %s", terminal.Line(err.Error()))
	}
	var (
		text    strings.Builder
		blocked []string
	)
	for _, p := range plans {
		if writePlan(newTable(&text), p, nr.Spec); len(p.Objections) > 0 {
			blocked = append(blocked, p.Name)
		}
	}
	writeVolumes(newTable(&text), plans, nr.Spec.ScratchVolumes)
	text.WriteString("This was a dry run. Nothing has changed.\n")
	if _, err := io.WriteString(out, text.String()); err != nil || len(blocked) == 0 {
		return err
	}
	return blockedOn(blocked)
}

func blockedOn(nodes []string) error {
	const most = 10
	if len(nodes) > most {
		nodes = append(slices.Clip(nodes[:most]), fmt.Sprintf("and %d more", len(nodes)-most))
	}
	return fmt.Errorf("blocked on %s", terminal.Line(strings.Join(nodes, ", ")))
}

// table aligns the cells of lines that follow each other, and keeps each cell plain text.
type table struct{ writer *tabwriter.Writer }

func newTable(text *strings.Builder) table { return table{tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)} }

func (t table) line(cells ...string) {
	for i := range cells {
		cells[i] = terminal.Line(cells[i])
	}
	_, _ = io.WriteString(t.writer, strings.Join(cells, "\t")+"\n") // A Builder takes every write.
}

func (t table) end() {
	t.line()
	_ = t.writer.Flush()
}

func writePlan(t table, p preflight.NodePlan, spec v1alpha1.NodeReplacementSpec) {
	defer t.end()
	t.line("Node " + p.Name)
	if p.Machine.Kind != "" {
		t.line("  Provider: " + providerName(p.Machine))
		t.line("  New node: " + newNode(p, spec))
		if delay := p.LoadBalancerDelay; delay.Duration > 0 {
			t.line(fmt.Sprintf("  Load balancers: get %s to let go, since %s", delay.Duration, cmp.Or(delay.Why, "--load-balancer-delay says so")))
		}
	}
	for _, check := range spec.HealthChecks {
		t.line("  Before any pod moves: " + nodecall.Describe(http.MethodGet, check) + " on the new node")
	}
	if call := spec.PreTerminationCall; call != nil {
		t.line("  Before the termination: " + nodecall.Describe(http.MethodPost, call.NodeCall))
	}
	if len(p.Fates) > 0 {
		t.line("  POD", "FATE", "WHY")
	}
	for _, fate := range p.Fates {
		t.line("  "+pods.Name(fate.Pod), string(fate.Action), fate.Why)
	}
	for _, o := range p.Objections {
		if len(o.Volumes) == 0 {
			t.line("  Blocked: " + describe(o.Blocker))
		}
	}
	if slices.ContainsFunc(p.Objections, func(o plan.Objection) bool { return len(o.Volumes) > 0 }) {
		t.line("  Blocked: LocalData: pods would lose what is in volumes that are listed at the end")
	}
}

// writeVolumes names each volume that blocks, once for each owner, and gives the flag that would allow them all.
func writeVolumes(t table, plans []preflight.NodePlan, allowed []string) {
	byOwner := map[string][]string{}
	for _, p := range plans {
		for _, o := range p.Objections {
			if len(o.Volumes) > 0 {
				byOwner[o.Owner] = append(byOwner[o.Owner], o.Volumes...)
			}
		}
	}
	if len(byOwner) == 0 {
		return
	}
	defer t.end()
	distinct := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	t.line("These volumes are on a node's disk, and what is in them would be lost:")
	t.line("  OWNER", "VOLUMES")
	all := slices.Clone(allowed)
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		t.line("  "+owner, strings.Join(distinct(byOwner[owner]), ", "))
		all = append(all, byOwner[owner]...)
	}
	list := strings.Join(distinct(all), ",")
	if strings.ContainsAny(list, "*?") {
		list = "'" + list + "'"
	}
	t.line("This flag allows that. First take out the name of any volume whose data you need:")
	t.line("  --scratch-volumes " + list)
}

func providerName(machine provider.Machine) string {
	if machine.Kind == provider.AutoScalingGroup {
		return "Auto Scaling group " + machine.Group
	}
	if machine.Group == "" {
		return "Karpenter NodeClaim " + machine.NodeClaim
	}
	return "Karpenter NodePool " + machine.Group
}

func newNode(p preflight.NodePlan, spec v1alpha1.NodeReplacementSpec) string {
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
