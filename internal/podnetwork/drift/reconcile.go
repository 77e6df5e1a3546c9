package drift

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
)

// NotFollowing is the problem of a pod that Berth would fix if follow-security-group-policies were true.
var NotFollowing = cause.NotFollowing.Because("%s is false in the ConfigMap", settings.FollowKey)

var podsWithoutGroups = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "berth_pod_network_pods_missing_groups_total",
	Help: "Pods seen to match a SecurityGroupPolicy without having asked for an ENI.",
})

const (
	// pollInterval is how often a pod's Surge is read, and how often a waiting pod checks whether it may have one.
	pollInterval = 5 * time.Second
	// recheckInterval is how often a stuck pod is looked at, so that its warning is sent again before it expires.
	recheckInterval = 20 * time.Minute
)

// outcome is the result of checking one pod. The zero value means that the pod has its groups or has ended.
type outcome struct {
	state State
	// problem becomes the pod's warning.
	problem cause.Problem
	// transient means that a move which failed now may soon succeed.
	transient bool
}

func (t *Tracker) reconcile(ctx context.Context, k key) (again time.Duration, _ error) {
	t.mu.Lock()
	e := t.entries[k]
	idle := e == nil || e.state == Changing
	_, inherited := t.inherited[k.UID]
	waits := !idle && !inherited && e.state == Moving && !e.surging && !t.hasRoom(e.owner)
	t.mu.Unlock()
	switch {
	case idle:
		return 0, nil
	case waits:
		return pollInterval, nil
	}
	if err := t.limiter.Wait(ctx); err != nil {
		return 0, err
	}
	result, err := t.judge(ctx, k, e)
	if err != nil {
		return 0, err
	}
	return t.record(k, e, result), nil
}

func (t *Tracker) judge(ctx context.Context, k key, e *entry) (outcome, error) {
	pod := &corev1.Pod{}
	if err := t.config.Live.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: k.Name}, pod); client.IgnoreNotFound(err) != nil {
		return outcome{}, fmt.Errorf("reading pod %s/%s: %w", k.Namespace, k.Name, err)
	}
	switch {
	case pod.UID != k.UID || !Applies(pod):
		return outcome{}, nil
	case !e.move:
		return outcome{state: Stuck, problem: e.cause.Prefixed("The pod's ENI keeps the security groups that it had: ")}, nil
	}

	selection, err := t.config.Policies.MatchLive(ctx, pod)
	problem := events.ProblemOf(err)
	if _, unusable := errors.AsType[*sgpolicy.UnusableError](err); unusable || problem.Code == cause.NoServiceAccount {
		return outcome{state: Stuck, problem: problem.Prefixed("The pod may lack the security groups that it should have: ")}, nil
	} else if err != nil {
		return outcome{}, err
	}
	const lacks = "The pod lacks the security groups that it should have: "
	why := e.cause
	if k.Reason == events.GroupsMissing {
		if stray := OffFargate(pod, t.nodeOf(ctx, pod), selection.Groups); stray.Exists() {
			return outcome{state: Stuck, problem: stray.Prefixed(lacks)}, nil
		}
		if why = Missing(pod, selection.Groups); !why.Exists() {
			return outcome{}, t.withdraw(ctx, e, pod)
		}
	}
	result, err := t.move(ctx, k, e, pod, selection.Groups)
	if result.state == Moving {
		result.problem.Code = why.Code
	}
	result.problem = result.problem.Prefixed(lacks + why.Message + ". ")
	return result, err
}

// record returns when the pod should be looked at again.
func (t *Tracker) record(k key, e *entry, result outcome) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A newer report has replaced this entry, and has queued the pod again.
	if t.entries[k] != e {
		return 0
	}
	delete(t.inherited, k.UID)
	if result.state == "" {
		t.remove(k)
		return 0
	}
	if e.state == "" && k.Reason == events.GroupsMissing {
		podsWithoutGroups.Inc()
	}
	e.state, e.warning = result.state, result.problem
	t.config.Events.WarnOnce(k.Object(), k.Reason, result.problem)
	if result.state == Moving {
		return pollInterval
	}
	t.endSurge(e)
	if !result.transient {
		return recheckInterval
	}
	e.retry = min(max(2*e.retry, pollInterval), recheckInterval)
	return e.retry
}
