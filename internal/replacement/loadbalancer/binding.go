package loadbalancer

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// BindingList is the kind of a list of the AWS Load Balancer Controller's TargetGroupBindings.
var BindingList = schema.GroupVersionKind{Group: "elbv2.k8s.aws", Version: "v1beta1", Kind: "TargetGroupBindingList"}

// Binding is the part of a TargetGroupBinding that Berth reads. Users write one
// for a load balancer that they create outside the cluster, and the controller
// creates them for Gateways.
type Binding struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		TargetType string `json:"targetType"`
		ServiceRef struct {
			Name string `json:"name"`
		} `json:"serviceRef"`
	} `json:"spec"`
}

// stackLabels mark the bindings that the controller creates for Services and
// Ingresses. Their delay is read from those objects instead.
var stackLabels = []string{"service.k8s.aws/stack-name", "ingress.k8s.aws/stack-name", "ingress.k8s.aws/stack"}

// bindingSettings returns the delay for a binding that sends to nodes. That is
// AWS's default, since a binding does not show its target group's attributes.
func bindingSettings(b *Binding) []setting {
	if b.Spec.TargetType == "ip" || slices.ContainsFunc(stackLabels, func(key string) bool { return b.Labels[key] != "" }) {
		return nil
	}
	return []setting{undeclared}
}
