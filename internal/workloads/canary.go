package workloads

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/pkg/workload"
)

// planCanary starts, ends or continues a canary. If that has failed, it sets the plan's spec to the one that rolls back.
func (p *plan) planCanary() {
	s, o := p.survey, p.survey.o
	p.record.Canary = canaryOf(s, p.record.Canary)
	if p.record.Canary == nil || s.revision != o.applied {
		return
	}
	passed, failure, recheck := judgeCanary(s, p.canaryNodes())
	previous := find(o.sets, func(set *appsv1.ReplicaSet) bool { return set.Name == p.record.Canary.Previous })
	switch {
	case passed:
		p.record.Canary, p.canaryPassed = nil, true
	// If someone has deleted the previous ReplicaSet, the rollout just goes no further.
	case failure != "" && previous != nil:
		what := "the new template"
		if version := s.revision.template.Annotations[v1alpha1.VersionAnnotation]; version != "" {
			what = "version " + version
		}
		p.record = rolloutRecord{RolledBack: &rollbackRecord{
			Spec: o.specID, Message: fmt.Sprintf("%s failed its canary and was rolled back: %s. Change the spec to try again", what, failure),
		}}
		p.spec = o.deployment.Spec.DeepCopy()
		p.spec.Template = *templateOf(previous)
	default:
		p.recheck = sooner(p.recheck, recheck)
	}
}

// canaryOf returns the canary that the surveyed template is on or needs, or nil. stored is the Deployment's, and may be nil.
func canaryOf(s *survey, stored *canaryRecord) *canaryRecord {
	o, r := s.o, s.revision
	switch {
	case o.settings.canary == nil || o.applied == nil:
		return nil
	case stored != nil && stored.Template == hashOf(r.template):
		return stored
	// A template that is applied has had its canary, and one whose pods are serving is being returned to.
	case r == o.applied || r.set != nil && r.set.Status.ReadyReplicas > 0:
		return nil
	// The template that this one replaces was itself on trial, so it is nothing to go back to.
	case stored != nil && stored.Template == hashOf(o.applied.template):
		return &canaryRecord{Template: hashOf(r.template), Previous: stored.Previous}
	case len(s.oldSets) == 0:
		return nil
	}
	previous := slices.MaxFunc(s.oldSets, func(a, b *appsv1.ReplicaSet) int { return int(a.Status.ReadyReplicas - b.Status.ReadyReplicas) })
	return &canaryRecord{Template: hashOf(r.template), Previous: previous.Name}
}

// canaryNodes returns how many nodes the template must prove itself on, or 0 if it is not on trial.
func (p *plan) canaryNodes() int {
	if p.record.Canary == nil {
		return 0
	}
	return max(min(p.survey.o.settings.canary.nodes, p.survey.targets()), 1)
}

// judgeCanary says whether the template has passed on so many nodes, why it has failed, or how soon to ask again.
func judgeCanary(s *survey, nodes int) (passed bool, failure string, recheck time.Duration) {
	o, settings := s.o, s.o.settings.canary
	if s.revision.set == nil {
		return false, "", 0
	}
	for _, c := range s.revision.set.Status.Conditions {
		if c.Type != appsv1.ReplicaSetReplicaFailure || c.Status != corev1.ConditionTrue {
			continue
		}
		if recheck = c.LastTransitionTime.Add(settings.timeout).Sub(o.now); recheck <= 0 {
			return false, "its pods cannot be created: " + c.Message, 0
		}
	}

	// Nodes that join meanwhile get new pods too. Only the first pods are judged, since a booting node is slow to start any.
	trial := slices.DeleteFunc(slices.Clone(s.unbound), func(pod *corev1.Pod) bool { return !s.revision.owns(pod) })
	for _, n := range s.nodes {
		// A node that went down before the pod started says nothing about the template. One that went down afterwards may.
		if n.state != nodeDown || slices.ContainsFunc(n.new, hasStarted) {
			trial = append(trial, n.new...)
		}
	}
	slices.SortFunc(trial, func(a, b *corev1.Pod) int { return oldestFirst(a, b) })

	healthy, healthyFor := 0, max(settings.healthyFor, o.settings.minReady)
	for _, pod := range trial[:min(nodes, len(trial))] {
		for _, c := range containerStatuses(pod) {
			if c.RestartCount > 0 {
				return false, fmt.Sprintf("container %s of pod %s on node %s restarted", c.Name, pod.Name, pod.Spec.NodeName), 0
			}
		}
		switch left := pod.CreationTimestamp.Add(settings.timeout).Sub(o.now); {
		case pods.Available(pod, healthyFor, o.now):
			healthy++
		case pods.Ready(pod):
			recheck = sooner(recheck, readySince(pod).Add(healthyFor).Sub(o.now))
		case left > 0:
			recheck = sooner(recheck, left)
		default:
			return false, fmt.Sprintf("not Ready after %s: %s", v1alpha1.Duration{Duration: settings.timeout}, workload.DescribeUnready(pod)), 0
		}
	}
	return healthy == nodes, "", recheck
}
