package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// checkBudgets lists the workloads whose PodDisruptionBudget allows no
// eviction. cluster-autoscaler and Karpenter read the budgets first and skip
// the nodes of such pods. They never request an eviction, so the eviction
// webhook cannot help.
func (c Cluster) checkBudgets(ctx context.Context, in installation) []result {
	const check = "budgets"
	byName := slices.Contains(in.Checks, check)
	if !in.runs(surgeEvictions) && !byName && len(in.Parts) > 0 {
		return nil
	}
	cluster, err := c.blockingBudgets(ctx)
	if err != nil {
		return []result{readFailure(check, "PodDisruptionBudgets, their pods, and those pods' owners and claims", err)}
	}
	w := in.evictions()
	items := blockedWorkloads(cluster, func(namespace string) bool {
		return slices.Contains(w.namespaces, namespace) || w.err != nil && in.runs(surgeEvictions)
	})
	if len(items) == 0 {
		return []result{{passed, check, "no PodDisruptionBudget keeps cluster-autoscaler or Karpenter from asking for an eviction", ""}}
	}
	results := []result{{
		warned, check,
		"a PodDisruptionBudget allows no eviction of " + count(len(items), "workload") + ", so cluster-autoscaler and Karpenter's consolidation never choose their nodes",
		"if you run either, make these changes",
	}}
	for i, item := range items {
		if i == shownRows && !byName {
			return append(results, result{text: fmt.Sprintf("and %d more, which --checks budgets lists", len(items)-i)})
		}
		results = append(results, result{text: item})
	}
	return results
}

// blockingBudgets reads the PodDisruptionBudgets that allow no disruption, and
// the objects in their namespaces that decide whether a pod can surge.
func (c Cluster) blockingBudgets(ctx context.Context) (*state.State, error) {
	var (
		objects    []state.Object
		namespaces []string
	)
	err := eachPage(ctx, c.Client, func(page *policyv1.PodDisruptionBudgetList) {
		for _, budget := range page.Items {
			if budget.Status.DisruptionsAllowed < 1 {
				objects, namespaces = append(objects, &budget), append(namespaces, budget.Namespace)
			}
		}
	})
	for _, namespace := range slices.Compact(namespaces) {
		if err != nil {
			break
		}
		there := client.InNamespace(namespace)
		err = errors.Join(
			eachPage(ctx, c.Client, func(page *corev1.PodList) { objects = appendAll(objects, page.Items) }, there),
			eachPage(ctx, c.Client, func(page *appsv1.ReplicaSetList) { objects = appendAll(objects, page.Items) }, there),
			eachPage(ctx, c.Client, func(page *appsv1.DeploymentList) { objects = appendAll(objects, page.Items) }, there),
			eachPage(ctx, c.Client, func(page *corev1.PersistentVolumeClaimList) { objects = appendAll(objects, page.Items) }, there))
	}
	return state.Of(objects...), err
}

// blockedWorkloads returns a sorted line of advice for each workload that one
// of the budgets covers. guarded reports whether the eviction webhook applies
// to a namespace.
func blockedWorkloads(cluster *state.State, guarded func(namespace string) bool) (items []string) {
	seen := map[string]bool{}
	for _, pod := range cluster.Pods.All() {
		// Skip the pods that an autoscaler would not have to evict.
		if !pods.Live(pod) || pod.Spec.NodeName == "" || pods.BelongsToNode(pod) || state.SurgeOfStandIn(pod) != nil {
			continue
		}
		for _, budget := range cluster.BudgetsOf(pod) {
			about := fmt.Sprintf("%s, budget %s", workloadOf(cluster, pod), budget.Name)
			if !seen[about] {
				seen[about], items = true, append(items, about+": "+budgetAdvice(cluster, pod, budget, guarded(pod.Namespace)))
			}
		}
	}
	slices.Sort(items)
	return items
}

func workloadOf(cluster *state.State, pod *corev1.Pod) string {
	kind, name := "Pod", pod.Name
	if d := cluster.DeploymentOf(cluster.ReplicaSetOf(pod)); d != nil {
		kind, name = "Deployment", d.Name
	} else if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		kind, name = owner.Kind, owner.Name
	}
	return kind + " " + pod.Namespace + "/" + name
}

// budgetAdvice says what to change so that an autoscaler can evict the pod
// safely.
func budgetAdvice(cluster *state.State, pod *corev1.Pod, budget *policyv1.PodDisruptionBudget, guarded bool) string {
	status, set := budget.Status, cluster.ReplicaSetOf(pod)
	if status.DesiredHealthy < status.ExpectedPods && status.CurrentHealthy < status.ExpectedPods {
		return fmt.Sprintf("only %d of its %d pods are healthy, and it allows an eviction once more are", status.CurrentHealthy, status.ExpectedPods)
	}
	if obstacle := standin.Obstacle(cluster, pod); obstacle != "" {
		return "it cannot surge, since " + obstacle + "; change that, or run more replicas than the budget needs"
	}
	advice := "give the budget maxUnavailable: 1, or delete it, and Berth starts the new pod first"
	// The webhook lets an eviction through with no stand-in if the Deployment has
	// enough other pods. This budget allows none to be missing, so the
	// Deployment's strategy must say the same.
	if d := cluster.DeploymentOf(set); d != nil && ptr.Deref(d.Spec.Replicas, 1) > 1 {
		advice = "give the Deployment's strategy maxUnavailable: 0, then " + advice
	}
	if !guarded {
		advice = "turn surge on eviction on for this namespace, then " + advice
	}
	return advice
}
