package preflight

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/loadbalancer"
)

// Delay is how long load balancers get to drain their connections to a node.
// Why explains the value if Berth worked it out because the spec set none.
type Delay struct {
	Duration time.Duration
	Why      string
}

// LoadBalancerDelay returns the spec's delay, or else the longest
// deregistration delay of the load balancers that send to nodes.
func LoadBalancerDelay(ctx context.Context, reader client.Reader, spec v1alpha1.NodeReplacementSpec, bindings []loadbalancer.Binding) (delay Delay, _ error) {
	if spec.LoadBalancerDelay != nil && spec.LoadBalancerDelay.Err() == nil {
		return Delay{Duration: spec.LoadBalancerDelay.Duration}, nil
	}
	var (
		services  corev1.ServiceList
		ingresses networkingv1.IngressList
	)
	if err := reader.List(ctx, &services); err != nil {
		return delay, fmt.Errorf("listing Services: %w", err)
	}
	if err := reader.List(ctx, &ingresses); err != nil {
		return delay, fmt.Errorf("listing Ingresses: %w", err)
	}
	// A binding with instance targets sends to a node port, so the bindings do
	// not matter if no Service has one.
	if !slices.ContainsFunc(services.Items, func(s corev1.Service) bool {
		return slices.ContainsFunc(s.Spec.Ports, func(port corev1.ServicePort) bool { return port.NodePort != 0 })
	}) {
		bindings = nil
	}
	delay.Duration, delay.Why = loadbalancer.Delay(services.Items, ingresses.Items, bindings...)
	return delay, nil
}

// ListBindings lists all TargetGroupBindings. It returns none, and no error, if
// the AWS Load Balancer Controller is not installed.
func ListBindings(ctx context.Context, reader client.Reader) ([]loadbalancer.Binding, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(loadbalancer.BindingList)
	if err := reader.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("listing TargetGroupBindings: %w", err)
	}
	bindings := make([]loadbalancer.Binding, len(list.Items))
	for i, item := range list.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &bindings[i]); err != nil {
			return nil, fmt.Errorf("reading TargetGroupBinding %s/%s: %w", item.GetNamespace(), item.GetName(), err)
		}
	}
	return bindings, nil
}
