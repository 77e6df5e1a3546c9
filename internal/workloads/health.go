package workloads

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

const pageSize = 100

// List returns Workloads without their templates. A typed list would fail, or hang, on one template that cannot be decoded.
func List(ctx context.Context, reader client.Reader, options ...client.ListOption) ([]*v1alpha1.Workload, error) {
	var all []*v1alpha1.Workload
	for token := ""; ; {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("WorkloadList"))
		if err := reader.List(ctx, page, append(slices.Clip(options), client.Limit(pageSize), client.Continue(token))...); err != nil {
			return nil, err
		}
		for i := range page.Items {
			w, err := decodeWithoutTemplate(&page.Items[i])
			if err != nil {
				return nil, err
			}
			all = append(all, w)
		}
		if token = page.GetContinue(); token == "" {
			return all, nil
		}
	}
}

// Unhealthy is a Workload that closes a health gate.
type Unhealthy struct {
	Name string
	// RollingOut says that it is not Degraded, but in the middle of a rollout.
	RollingOut bool
	// Nodes are the nodes whose pods are the cause. It is empty if any part of the cause lies elsewhere.
	Nodes []string
}

// ListUnhealthy returns those of the selected Workloads that are Degraded or rolling out, and how many are selected, less
// those that are being deleted. A rollout counts because replacing the node of a failing new pod restarts that pod's
// grace. A policy that replaced nodes quickly enough would keep a broken version from ever being Degraded.
func ListUnhealthy(ctx context.Context, reader client.Reader, namespace string, selector labels.Selector) (unhealthy []Unhealthy, selected int, err error) {
	all, err := List(ctx, reader, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
	if err != nil {
		return nil, 0, fmt.Errorf("list Workloads: %w", err)
	}
	all = slices.DeleteFunc(all, func(w *v1alpha1.Workload) bool { return w.DeletionTimestamp != nil })
	for _, w := range all {
		switch {
		case meta.IsStatusConditionTrue(w.Status.Conditions, v1alpha1.ConditionWorkloadDegraded):
			unhealthy = append(unhealthy, Unhealthy{Name: w.Name})
		case meta.IsStatusConditionTrue(w.Status.Conditions, v1alpha1.ConditionDeploymentDegraded):
			unhealthy = append(unhealthy, Unhealthy{Name: w.Name, Nodes: w.Status.DegradedNodes})
		case isRollingOut(w.Status.Conditions):
			unhealthy = append(unhealthy, Unhealthy{Name: w.Name, RollingOut: true})
		}
	}
	return unhealthy, len(all), nil
}
