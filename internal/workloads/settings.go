package workloads

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

const (
	defaultMinReadySeconds = 5
	defaultMaxSurge        = "10%"
	defaultHealthyFor      = time.Minute
	defaultCanaryTimeout   = 5 * time.Minute
)

// settings are the fields of a Workload that govern its rollouts, with the defaults filled in.
type settings struct {
	minReady                 time.Duration
	maxSurge, maxUnavailable intstr.IntOrString
	// canary is nil unless the Workload asks for one.
	canary *canarySettings
}

type canarySettings struct {
	nodes               int
	healthyFor, timeout time.Duration
}

func settingsOf(spec *v1alpha1.WorkloadSpec) settings {
	r := spec.Rollout
	s := settings{
		minReady:       time.Duration(ptr.Deref(spec.MinReadySeconds, defaultMinReadySeconds)) * time.Second,
		maxSurge:       ptr.Deref(r.MaxSurge, intstr.FromString(defaultMaxSurge)),
		maxUnavailable: ptr.Deref(r.MaxUnavailable, intstr.FromInt32(1)),
	}
	// As for a DaemonSet, setting only maxUnavailable asks for a rollout without surge.
	if r.MaxSurge == nil && r.MaxUnavailable != nil && s.mayStopFirst() {
		s.maxSurge = intstr.FromInt32(0)
	}
	if c := r.Canary; c != nil {
		s.canary = &canarySettings{
			nodes:      int(cmp.Or(c.Nodes, 1)),
			healthyFor: ptr.Deref(c.HealthyFor, v1alpha1.Duration{Duration: defaultHealthyFor}).Duration,
			timeout:    cmp.Or(ptr.Deref(c.Timeout, v1alpha1.Duration{}).Duration, defaultCanaryTimeout),
		}
	}
	return s
}

// maySurge reports whether a new pod may start beside the old one.
func (s settings) maySurge() bool { return scaled(s.maxSurge, 1) > 0 }

// mayStopFirst reports whether an old pod may stop before its successor is available.
func (s settings) mayStopFirst() bool { return scaled(s.maxUnavailable, 1) > 0 }

// scaled turns a number or a percentage into a number of nodes. It rounds up, as a DaemonSet does.
func scaled(value intstr.IntOrString, nodes int) int {
	value = intstr.Parse(value.String())                               // A number may be in quotes.
	n, _ := intstr.GetScaledValueFromIntOrPercent(&value, nodes, true) // The CRD allows no other text than a percentage.
	return n
}
