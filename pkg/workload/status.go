package workload

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/retry"
)

func (c *Controller) updateStatus(edit func(*OperatorStatus)) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		_, old, resourceVersion, err := c.operator.GetOperatorState()
		if err != nil {
			return err
		}
		if old == nil {
			old = &OperatorStatus{}
		}
		status := &OperatorStatus{
			Conditions: slices.Clone(old.Conditions), Generations: slices.Clone(old.Generations), DegradedNodes: maps.Clone(old.DegradedNodes),
		}
		edit(status)
		if equality.Semantic.DeepEqual(old, status) {
			return nil
		}
		_, err = c.operator.UpdateOperatorStatus(resourceVersion, status)
		return err
	})
	if err != nil {
		return fmt.Errorf("update the operator's status: %w", err)
	}
	return nil
}

func (c *Controller) record(status *OperatorStatus, v Verdict, d *appsv1.Deployment, generation int64) {
	for _, condition := range v.Conditions {
		condition.Type, condition.ObservedGeneration = c.conditionsPrefix+condition.Type, generation
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	c.setDegradedNodes(status, v.DegradedNodes)
	if d == nil {
		return
	}
	entry := GenerationStatus{Group: appsv1.GroupName, Resource: "deployments", Namespace: d.Namespace, Name: d.Name, LastGeneration: d.Generation}
	i := slices.IndexFunc(status.Generations, func(g GenerationStatus) bool {
		g.LastGeneration = entry.LastGeneration
		return g == entry
	})
	if i < 0 {
		status.Generations = append(status.Generations, entry)
	} else {
		status.Generations[i] = entry
	}
}

func (c *Controller) setDegradedNodes(status *OperatorStatus, nodes []string) {
	key := c.conditionsPrefix + DeploymentDegraded
	switch {
	case len(nodes) == 0:
		delete(status.DegradedNodes, key)
	case status.DegradedNodes == nil:
		status.DegradedNodes = map[string][]string{key: nodes}
	default:
		status.DegradedNodes[key] = nodes
	}
}

func (c *Controller) erase(status *OperatorStatus) {
	for _, kind := range []string{DeploymentAvailable, DeploymentProgressing, DeploymentDegraded, WorkloadDegraded} {
		meta.RemoveStatusCondition(&status.Conditions, c.conditionsPrefix+kind)
	}
	c.setDegradedNodes(status, nil)
}
