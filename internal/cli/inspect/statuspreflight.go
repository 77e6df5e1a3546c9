package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/plan"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// mostPodsChecked is the size of the largest cluster in which status runs
// preflight. That reads the whole cluster again, and takes as long as a dry run.
const mostPodsChecked = 10_000

// checkDueNodes runs preflight on the nodes that wait their turn, so that a
// blocker shows before the window opens. A policy whose nodes it cannot check
// gets the reason in Unchecked. use is nil if pods cannot be listed.
func (c Cluster) checkDueNodes(ctx context.Context, policies []policyStatus, use *usage) {
	from := preflight.Sources{Client: c.Client, Groups: unasked{}, Claims: unasked{}, DeadAfter: plan.DefaultDeadAfter}
	var err error
	if use != nil && use.pods > mostPodsChecked {
		err = fmt.Errorf("the cluster has over %d pods", mostPodsChecked)
	}
	for i := range policies {
		s := &policies[i]
		if len(s.waiting()) == 0 {
			continue
		}
		if from.State == nil && err == nil {
			from.State, err = state.List(ctx, c.Client)
		}
		if err == nil {
			err = s.check(ctx, from)
		}
		if err != nil {
			s.Unchecked = err.Error()
		}
	}
}

// check marks the waiting nodes that preflight would block, with the policy's options.
func (s *policyStatus) check(ctx context.Context, from preflight.Sources) error {
	byReason := map[v1alpha1.ReplacementReason][]string{}
	for _, d := range s.waiting() {
		byReason[d.Reason] = append(byReason[d.Reason], d.Name)
	}
	found := map[string]string{}
	for reason, names := range byReason {
		spec := v1alpha1.NodeReplacementSpec{NodeNames: names, Reason: reason, NoReplacement: reason == v1alpha1.ReasonEmpty, ReplacementOptions: s.spec.ReplacementOptions}
		plans, err := preflight.Run(ctx, from, &v1alpha1.NodeReplacement{Spec: spec}, names)
		if err != nil {
			return err
		}
		for _, n := range plans {
			found[n.Name] = plan.Explain(slices.DeleteFunc(n.Blockers(), needsNobody))
		}
	}
	for i, d := range s.DueNodes {
		if why := found[d.Name]; why != "" {
			s.DueNodes[i].Blocked, s.DueNodes[i].Preflight = true, why
		}
	}
	return nil
}

// needsNobody reports whether a blocker only means that the node is going
// anyway, or will no longer be due.
func needsNobody(b v1alpha1.Blocker) bool {
	return slices.Contains([]string{"NodeNotFound", "AlreadyDisrupting", preflight.ReasonTaken, plan.ReasonNotEmpty}, b.Reason)
}

// unasked leaves Auto Scaling groups and NodePools out of preflight, since
// status must work without AWS credentials.
type unasked struct{}

func (unasked) Inspect(_ context.Context, request provider.InspectRequest) ([]provider.Inspection, error) {
	return make([]provider.Inspection, len(request.Nodes)), nil
}

// whatIsUnchecked says what is not known of a policy's waiting nodes, and how to find out.
func (p *page) whatIsUnchecked(s policyStatus) {
	waiting := s.waiting()
	if len(waiting) == 0 {
		return
	}
	if s.Unchecked != "" {
		p.line(fmt.Sprintf("Policy %s has %s not checked for blockers, so BLOCKED may be too low: %s", s.Name, count(len(waiting), "due node"), sentence(brief(s.Unchecked))))
	} else {
		p.line(fmt.Sprintf("Policy %s has %s not checked against Auto Scaling groups and NodePools.", s.Name, count(len(waiting), "due node")))
	}
	p.line("  To check: " + dryRunOf(s.spec, waiting))
}

// dryRunOf returns the command that plans these nodes with a policy's consents.
// For many nodes it uses the policy's selector.
func dryRunOf(spec v1alpha1.ReplacementPolicySpec, due []dueNode) string {
	const mostNamed = 5
	words := []string{"berth replace --dry-run"}
	if selector, err := metav1.LabelSelectorAsSelector(&spec.NodeSelector); err == nil && len(due) > mostNamed {
		words = append(words, "-l", shellWord(selectorText(selector)))
	} else {
		for _, d := range due {
			words = append(words, shellWord(d.Name))
		}
	}
	if len(spec.ScratchVolumes) > 0 {
		words = append(words, scratchFlag+shellWord(strings.Join(spec.ScratchVolumes, ",")))
	}
	var flags []string
	for flag, set := range map[string]bool{
		"--allow-unmanaged-pods": spec.AllowUnmanagedPods, "--allow-local-data-loss": spec.AllowLocalDataLoss,
		"--allow-control-plane": spec.AllowControlPlane, "--allow-max-size-increase": spec.AllowMaxSizeIncrease,
		"--allow-job-failure": spec.AllowJobFailure, "--wait-for-budgets": spec.WaitForBudgets,
		"--no-replacement": !slices.ContainsFunc(due, func(d dueNode) bool { return d.Reason != v1alpha1.ReasonEmpty }),
	} {
		if set {
			flags = append(flags, flag)
		}
	}
	return strings.Join(append(words, distinct(flags)...), " ")
}

// selectorText writes a selector for -l, which takes no empty one. Every node has a hostname label.
func selectorText(selector labels.Selector) string {
	if selector.Empty() {
		return corev1.LabelHostname
	}
	return selector.String()
}
