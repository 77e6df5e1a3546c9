package loadbalancer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	typeAnnotation            = "service.beta.kubernetes.io/aws-load-balancer-type"
	targetTypeAnnotation      = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type"
	attributesAnnotation      = "service.beta.kubernetes.io/aws-load-balancer-target-group-attributes"
	drainingAnnotation        = "service.beta.kubernetes.io/aws-load-balancer-connection-draining-enabled"
	drainingTimeoutAnnotation = "service.beta.kubernetes.io/aws-load-balancer-connection-draining-timeout"

	controllerClass     = "service.k8s.aws/nlb"
	controllerFinalizer = "service.k8s.aws/resources"
	autoModeClass       = "eks.amazonaws.com/nlb"
)

// serviceSettings returns the delays of a Service's own load balancer, or
// nothing unless it has one that sends to nodes.
//
// The annotations for the type and the target type are compared
// case-sensitively, because the controllers do that without complaint: the
// target type "IP" gives instance targets, and the type "NLB" gives a Classic
// Load Balancer.
func serviceSettings(service *corev1.Service) []setting {
	kind, targetType := service.Annotations[typeAnnotation], service.Annotations[targetTypeAnnotation]
	switch class := service.Spec.LoadBalancerClass; {
	case !hasNodePorts(service):
		return nil
	case class != nil:
		// AWS documents IP targets as Auto Mode's default.
		if !isAWSClass(service) || *class == autoModeClass && targetType == "" {
			return nil
		}
	case kind == "external" || kind == "nlb-ip":
		// The AWS Load Balancer Controller also serves a NodePort Service that asks for it.
		if service.Spec.Type == corev1.ServiceTypeNodePort && targetType != "instance" {
			return nil
		}
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return nil
	case kind == "nlb":
		// cloud-provider-aws has only instance targets, and cannot set their delay.
		return []setting{undeclared}
	default:
		return []setting{connectionDraining(service)}
	}
	if kind == "nlb-ip" || targetType == "ip" {
		return nil
	}
	return targetGroups(service)
}

func hasNodePorts(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer || service.Spec.Type == corev1.ServiceTypeNodePort
}

// isAWSClass reports whether a Service's loadBalancerClass belongs to one of
// AWS's controllers. It also looks at the finalizer and the address, since the
// AWS Load Balancer Controller can be given any class.
func isAWSClass(service *corev1.Service) bool {
	class := *service.Spec.LoadBalancerClass
	return class == controllerClass || class == autoModeClass || slices.Contains(service.Finalizers, controllerFinalizer) ||
		slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(address corev1.LoadBalancerIngress) bool {
			return strings.Contains(address.Hostname, ".elb.") && strings.Contains(address.Hostname, ".amazonaws.")
		})
}

// targetGroups returns a setting for each port. An annotation that ends in a port's number overrides the general one.
func targetGroups(service *corev1.Service) []setting {
	general := fromAttributes(service.Annotations[attributesAnnotation], undeclared)
	if len(service.Spec.Ports) == 0 {
		return []setting{general}
	}
	var settings []setting
	for _, port := range service.Spec.Ports {
		settings = append(settings, fromAttributes(service.Annotations[fmt.Sprintf("%s.%d", attributesAnnotation, port.Port)], general))
	}
	return settings
}

// connectionDraining returns the delay of a Classic Load Balancer.
// cloud-provider-aws leaves draining off unless it is asked for. A Service with
// no annotation still gets the default delay, because the node receives new
// connections until it has been deregistered.
func connectionDraining(service *corev1.Service) setting {
	if enabled, err := strconv.ParseBool(tidy(service.Annotations[drainingAnnotation])); err == nil && !enabled {
		return setting{0, fromAnnotation}
	}
	if timeout := service.Annotations[drainingTimeoutAnnotation]; timeout != "" {
		return fromSeconds(timeout)
	}
	return undeclared
}
