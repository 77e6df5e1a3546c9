package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/provider/karpenter"
)

// checkKarpenter looks for NodePools in which Karpenter would remove a node before a ReplacementPolicy could.
func (c Cluster) checkKarpenter(ctx context.Context, in installation) (results []result) {
	const check = "karpenter"
	if !in.runs(replacement) {
		return nil
	}
	var policies v1alpha1.ReplacementPolicyList
	if err := c.Client.List(ctx, &policies); err != nil && !absent(err) {
		return []result{readFailure(check, "ReplacementPolicies", err)}
	}
	var pooled []corev1.Node
	if len(policies.Items) > 0 {
		var err error
		if pooled, err = c.nodes(ctx, client.HasLabels{nodes.NodePoolLabel}); err != nil {
			return []result{readFailure(check, "nodes", err)}
		}
	}
	for _, policy := range policies.Items {
		for _, pool := range selectedPools(policy.Spec, pooled) {
			disruption, err := karpenter.ReadDisruption(ctx, c.Client, pool)
			if err != nil {
				return append(results, readFailure(check, "NodePools", err))
			}
			conflicts := disruption.Conflicts(policy.Spec)
			for _, conflict := range conflicts {
				results = append(results, result{warned, check, fmt.Sprintf("ReplacementPolicy %s: %s", policy.Name, conflict.Problem), conflict.Remedy})
			}
			if len(conflicts) == 0 {
				results = append(results, result{passed, check, fmt.Sprintf("NodePool %s does not conflict with ReplacementPolicy %s", pool, policy.Name), ""})
			}
		}
	}
	if len(results) == 0 && slices.Contains(in.Checks, check) {
		return []result{{passed, check, "no ReplacementPolicy selects a node of a NodePool", ""}}
	}
	return results
}

// selectedPools returns the NodePools of the nodes that a policy selects. It
// returns none for an invalid selector, which the policy's own status reports.
func selectedPools(spec v1alpha1.ReplacementPolicySpec, pooled []corev1.Node) []string {
	selector, err := metav1.LabelSelectorAsSelector(&spec.NodeSelector)
	pools := map[string]bool{}
	for _, node := range pooled {
		if pool := node.Labels[nodes.NodePoolLabel]; err == nil && pool != "" && selector.Matches(labels.Set(node.Labels)) {
			pools[pool] = true
		}
	}
	return slices.Sorted(maps.Keys(pools))
}
