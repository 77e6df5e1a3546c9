package inspect

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	workloadspart "github.com/berth-k8s/berth/internal/workloads"
)

const gatesCheck = "gates"

// checkGates reports on each ReplacementPolicy's health gate. A policy's status
// mentions a closed gate only once that holds a node back.
func (c Cluster) checkGates(ctx context.Context, in installation) (results []result) {
	if !in.runs(replacement) {
		return nil
	}
	var all v1alpha1.ReplacementPolicyList
	if err := c.Client.List(ctx, &all); err != nil && !absent(err) {
		return []result{readFailure(gatesCheck, "ReplacementPolicies", err)}
	}
	for _, p := range all.Items {
		if p.Spec.HealthGate != nil {
			results = append(results, c.checkGate(ctx, p.Name, *p.Spec.HealthGate))
		}
	}
	if len(results) == 0 && slices.Contains(in.Checks, gatesCheck) {
		return []result{{passed, gatesCheck, "no ReplacementPolicy has a health gate", ""}}
	}
	return results
}

func (c Cluster) checkGate(ctx context.Context, policy string, gate v1alpha1.HealthGate) result {
	closed := func(why, remedy string) result {
		return result{warned, gatesCheck, fmt.Sprintf("the health gate of ReplacementPolicy %s is closed: %s", policy, why), remedy}
	}
	correct := "correct its spec.healthGate, or remove that"
	selector, err := metav1.LabelSelectorAsSelector(&gate.Selector)
	if err != nil {
		return closed("its selector cannot be used: "+err.Error(), correct)
	}
	unhealthy, selected, err := workloadspart.ListUnhealthy(ctx, c.Client, gate.Namespace, selector)
	// A rollout closes the gate too, but it ends by itself or becomes Degraded.
	var degraded []string
	for _, w := range unhealthy {
		if !w.RollingOut {
			degraded = append(degraded, w.Name)
		}
	}
	switch {
	case err != nil && !absent(err):
		return readFailure(gatesCheck, "the Workloads in "+gate.Namespace, err)
	case selected == 0:
		return closed("it selects no Workload in namespace "+gate.Namespace, correct)
	case len(degraded) > 0:
		return closed(fmt.Sprintf("it selects %s in namespace %s: %s", count(len(degraded), "Degraded Workload"), gate.Namespace, some(degraded, 3)),
			"mend what kubectl get workloads -o wide -n "+shellWord(gate.Namespace)+" shows; until then only a node that is the cause can be replaced")
	}
	return result{passed, gatesCheck, fmt.Sprintf("the health gate of ReplacementPolicy %s is open, with %s", policy, count(selected, "Workload")), ""}
}
