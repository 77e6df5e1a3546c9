// Package loadbalancer works out how long AWS's load balancers keep connections to a node after it is deregistered,
// and which pods they send to.
//
// It reads Services, Ingresses and TargetGroupBindings as three controllers do: the AWS Load Balancer Controller,
// the one in EKS Auto Mode, and the service controller of cloud-provider-aws. It does no I/O.
package loadbalancer

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
)

// AWS's default and maximum are the same for a target group's deregistration delay and a Classic Load Balancer's draining.
const (
	defaultDelay = 300 * time.Second
	longestDelay = 3600 * time.Second
)

const delayAttribute = "deregistration_delay.timeout_seconds"

// Delay returns the longest deregistration delay among the load balancers that send to nodes, and a phrase that names
// its object. One that declares no delay, or one that cannot be read, has AWS's default of 300 s. If no load balancer
// sends to nodes, the delay is 0 and why is "".
func Delay(services []corev1.Service, ingresses []networkingv1.Ingress, bindings ...Binding) (delay time.Duration, why string) {
	consider := func(kind, namespace, name string, settings []setting) {
		for _, s := range settings {
			if why != "" && s.delay < delay {
				continue
			}
			// Ties go by name, so that the phrase does not depend on the order of a listing.
			if phrase := fmt.Sprintf("%s %s/%s %s", kind, namespace, name, s); why == "" || s.delay > delay || phrase < why {
				delay, why = s.delay, phrase
			}
		}
	}
	byName := make(map[types.NamespacedName]*corev1.Service, len(services))
	for i := range services {
		service := &services[i]
		byName[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}] = service
		consider("Service", service.Namespace, service.Name, serviceSettings(service))
	}
	for i := range ingresses {
		consider("Ingress", ingresses[i].Namespace, ingresses[i].Name, ingressSettings(&ingresses[i], byName))
	}
	for i := range bindings {
		consider("TargetGroupBinding", bindings[i].Namespace, bindings[i].Name, bindingSettings(&bindings[i]))
	}
	return delay, why
}

// setting is the delay of one target group, or of a Classic Load Balancer.
type setting struct {
	delay  time.Duration
	source source
}

type source int

const (
	fromDefault source = iota
	fromAnnotation
	fromUnreadableAnnotation
)

var (
	undeclared = setting{defaultDelay, fromDefault}
	unreadable = setting{defaultDelay, fromUnreadableAnnotation}
)

func (s setting) String() string {
	switch s.source {
	case fromAnnotation:
		return fmt.Sprintf("has a deregistration delay of %d s", s.delay/time.Second)
	case fromUnreadableAnnotation:
		return "has a deregistration delay that cannot be read, which counts as AWS's default"
	default:
		return "has AWS's default deregistration delay"
	}
}

// fromAttributes reads the delay from a list of target group attributes, in the
// form key=value,key=value. If the key appears several times the last one
// counts, and if it is absent the result is otherwise.
func fromAttributes(list string, otherwise setting) setting {
	for _, pair := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if key, value, _ := strings.Cut(pair, "="); tidy(key) == delayAttribute {
			otherwise = fromSeconds(value)
		}
	}
	return otherwise
}

func fromSeconds(text string) setting {
	seconds, err := strconv.ParseUint(tidy(text), 10, 32)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return unreadable
	}
	return setting{min(time.Duration(seconds)*time.Second, longestDelay), fromAnnotation}
}

func tidy(text string) string { return strings.ToLower(strings.Trim(text, " \t\r\n\"'")) }
