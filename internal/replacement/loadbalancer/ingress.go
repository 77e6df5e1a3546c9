package loadbalancer

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const (
	albPrefix               = "alb.ingress.kubernetes.io/"
	albTargetTypeAnnotation = albPrefix + "target-type"
	albAttributesAnnotation = albPrefix + "target-group-attributes"
	albActionPrefix         = albPrefix + "actions."
)

// ingressSettings returns a setting for each backend that an Application Load Balancer reaches through nodes.
func ingressSettings(ingress *networkingv1.Ingress, services map[types.NamespacedName]*corev1.Service) []setting {
	if !isALB(ingress) {
		return nil
	}
	var settings []setting
	for _, name := range backends(ingress) {
		// Instance targets need node ports, so a Service without them must use IP
		// targets. This also catches IP targets that only IngressClassParams or a
		// flag of the controller asks for.
		service := services[types.NamespacedName{Namespace: ingress.Namespace, Name: name}]
		if service == nil || !hasNodePorts(service) {
			continue
		}
		annotation := func(key string) string {
			if value, overrides := service.Annotations[key]; overrides {
				return value
			}
			return ingress.Annotations[key]
		}
		if tidy(annotation(albTargetTypeAnnotation)) != "ip" {
			settings = append(settings, fromAttributes(annotation(albAttributesAnnotation), undeclared))
		}
	}
	return settings
}

// isALB reports whether an Ingress is served by an Application Load Balancer.
// It accepts any sign of one, since an IngressClass can have any name.
func isALB(ingress *networkingv1.Ingress) bool {
	for key := range ingress.Annotations {
		if strings.HasPrefix(key, albPrefix) {
			return true
		}
	}
	return tidy(ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations["kubernetes.io/ingress.class"])) == "alb" ||
		slices.ContainsFunc(ingress.Finalizers, func(name string) bool {
			return name == "ingress.k8s.aws/resources" || strings.HasPrefix(name, "group.ingress.k8s.aws/")
		}) ||
		slices.ContainsFunc(ingress.Status.LoadBalancer.Ingress, func(address networkingv1.IngressLoadBalancerIngress) bool {
			// An Ingress served by a proxy shows the address of the proxy's own load
			// balancer, which must not match. A Network Load Balancer's has the
			// region after "elb", and a Classic one's does not begin with "k8s-".
			return strings.HasPrefix(strings.TrimPrefix(address.Hostname, "internal-"), "k8s-") && strings.Contains(address.Hostname, ".elb.amazonaws.")
		})
}

// backends returns the names of the Services that an Ingress sends to.
func backends(ingress *networkingv1.Ingress) []string {
	var names []string
	add := func(backend *networkingv1.IngressBackend) {
		switch {
		case backend == nil || backend.Service == nil:
		case backend.Service.Port.Name == "use-annotation":
			names = append(names, forwardedTo(ingress.Annotations[albActionPrefix+backend.Service.Name])...)
		default:
			names = append(names, backend.Service.Name)
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			add(&path.Backend)
		}
	}
	return names
}

// forwardedTo returns the Services in an action, such as the stable and canary ones of Argo Rollouts.
func forwardedTo(action string) []string {
	var parsed struct {
		ForwardConfig struct {
			TargetGroups []struct{ ServiceName string }
		}
	}
	_ = json.Unmarshal([]byte(action), &parsed) // The controller makes no target group for an action that it cannot read.
	var names []string
	for _, group := range parsed.ForwardConfig.TargetGroups {
		names = append(names, group.ServiceName)
	}
	return names
}
