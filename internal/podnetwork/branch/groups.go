package branch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// A running pod's branches are updated in two steps when its policies change. checkGroups uses only caches, and runs
// whenever the pod, its policies or EC2's listing may have changed. changeGroups waits for room in EC2's rate limit,
// and reads the policies from the API server before it changes anything. Neither stores any state: after a restart,
// every pod is checked against what EC2 lists.

// cacheRetry is how soon a change is looked at again when the API server and the cache of policies disagree.
const cacheRetry = 5 * time.Second

func (p *provider) PodChanged(pod ledger.Pod) { p.manager.groupChecks.Submit(podJob{refOf(pod), p}) }

// outdated returns the groups that a pod should have, given those of its policies, and its branches that have others.
func (p *provider) outdated(uid types.UID, policyGroups []string) (want []string, branches []ledger.Branch) {
	p.node.Read(func() {
		if want = policyGroups; len(want) == 0 && p.node.SubnetKnown() {
			want = p.node.Placement().Groups
		}
		if len(want) > 0 && p.node.Spec.Present && !p.node.View.Instance.Gone {
			branches = slices.DeleteFunc(p.ledger.BranchesOf(uid), func(b ledger.Branch) bool { return slices.Equal(b.Groups, want) })
		}
	})
	return want, branches
}

// unselectedGraceLeft returns how much longer a pod that no policy selects keeps its groups. Without this delay,
// deleting a policy and creating it again, as kubectl replace --force does, would briefly give the pod the node's
// groups.
func (p *provider) unselectedGraceLeft(uid types.UID, unselected bool) (left time.Duration) {
	p.node.Read(func() {
		if !unselected {
			delete(p.unselectedAt, uid)
			return
		}
		if p.unselectedAt[uid].IsZero() {
			p.unselectedAt[uid] = time.Now()
		}
		left = time.Until(p.unselectedAt[uid].Add(p.Cooldown()))
	})
	return left
}

func (p *provider) checkGroups(ctx context.Context, ref drift.Ref) (again time.Duration, _ error) {
	var (
		groups   []string
		branches []ledger.Branch
	)
	if pod := p.config.LivePod(ref); pod != nil {
		var err error
		if groups, err = p.config.Policies.Match(ctx, pod); err != nil {
			return 0, p.cannotMatch(ref, err)
		}
		_, branches = p.outdated(ref.UID, groups)
	}
	left := p.unselectedGraceLeft(ref.UID, len(branches) > 0 && len(groups) == 0)
	switch {
	case len(branches) == 0:
		p.config.Drift.Resolved(ref)
	case !p.config.Settings.Current().Follow:
		p.config.Drift.Stuck(ref, drift.NotFollowing)
	case left > 0:
		p.config.Drift.Changing(ref)
		return left, nil
	default:
		p.config.Drift.Changing(ref)
		p.manager.groupChanges.Submit(podJob{ref, p})
	}
	return 0, nil
}

// cannotMatch handles a failure to determine a pod's groups, which stay as they are. It returns the error for a retry,
// unless the cause is a policy or a ServiceAccount. Fixing one of those triggers a new check anyway.
func (p *provider) cannotMatch(ref drift.Ref, err error) error {
	problem := events.ProblemOf(err)
	if _, unusable := errors.AsType[*sgpolicy.UnusableError](err); !unusable && problem.Code != cause.NoServiceAccount {
		return err
	}
	// The unusable policy may select the pod. Reset the grace period, so that it starts afresh if that policy is
	// deleted.
	p.unselectedGraceLeft(ref.UID, false)
	if problem.Code != cause.GroupLookUpPending {
		p.config.Drift.Stuck(ref, problem)
	}
	return nil
}

func (p *provider) changeGroups(ctx context.Context, ref drift.Ref) (again time.Duration, _ error) {
	if err := p.config.EC2.WaitToSetGroups(ctx); err != nil {
		return 0, err
	}
	// The wait can be long, so check everything again. It is safe to give up here, because any change meanwhile has
	// queued a new check.
	pod := p.config.LivePod(ref)
	if pod == nil || !p.config.Settings.Current().Follow {
		return 0, nil
	}
	groups, err := p.config.Policies.Match(ctx, pod)
	if err != nil {
		return 0, p.cannotMatch(ref, err)
	}
	want, branches := p.outdated(ref.UID, groups)
	if len(branches) == 0 || p.unselectedGraceLeft(ref.UID, len(groups) == 0) > 0 {
		return 0, nil
	}
	if rejection, lasts := p.manager.rejections.of(want); lasts {
		p.warnPolicies(p.config.Policies.WithGroups(want), rejection.Problem)
		p.config.Drift.Stuck(ref, rejection.Problem)
		return time.Until(rejection.Until), nil
	}
	live, err := p.config.Policies.MatchLive(ctx, pod)
	if err != nil {
		return cacheRetry, p.cannotMatch(ref, err)
	}
	if live.NoCRD {
		// Deleting the CRD deletes every policy. That is probably a mistake, so pods keep their groups rather than get
		// their node's.
		p.config.Drift.Stuck(ref, cause.NoPolicy.Because("the SecurityGroupPolicy CRD is not installed"))
		p.unselectedGraceLeft(ref.UID, false)
		return 0, nil
	}
	if !slices.Equal(live.Groups, groups) {
		return cacheRetry, nil
	}

	for _, branch := range branches {
		if err := p.setGroups(ctx, ref, branch, want); err != nil {
			return p.changeFailed(ref, live, want, err)
		}
	}
	if len(groups) == 0 && pod.Annotations[vpc.PolicyAnnotation] == vpc.PolicySelected {
		p.config.Events.Warn(ref.Object(), events.GroupsChanged, cause.NoPolicy.Because("No SecurityGroupPolicy selects the pod any more, so it now has the node's security groups"))
	}
	p.manager.rejections.forget(want)
	p.manager.groupChecks.Submit(podJob{ref, p})
	return 0, nil
}

func (p *provider) setGroups(ctx context.Context, ref drift.Ref, branch ledger.Branch, groups []string) error {
	var allowed bool
	p.node.Read(func() { allowed = p.ledger.ChangingGroups(ref.UID, branch.ID, time.Now()) })
	if !allowed {
		return nil
	}
	err := p.config.EC2.SetGroups(ctx, branch.ID, groups)
	p.node.Read(func() {
		switch {
		case err == nil:
			p.ledger.SetGroups(branch.ID, groups, time.Now())
		case errors.Is(err, cloud.ErrUncertain):
			p.ledger.SetGroups(branch.ID, nil, time.Now())
		default:
			p.ledger.SetGroups(branch.ID, branch.Groups, time.Now())
		}
	})
	if err == nil {
		groupChanges.Inc()
		p.config.Events.Normal(ref.Object(), events.GroupsChanged, fmt.Sprintf("Branch ENI %s now has security groups %v", branch.ID, groups))
	}
	return err
}

func (p *provider) changeFailed(ref drift.Ref, selection sgpolicy.Selection, want []string, err error) (again time.Duration, _ error) {
	problem := events.ProblemOf(err)
	switch {
	case errors.Is(err, cloud.ErrGroupsRejected):
		problem = rejected(want, err)
		p.warnPolicies(selection.Policies, problem)
		p.config.Drift.Stuck(ref, problem)
		return time.Until(p.manager.rejections.record(want, problem)), nil
	case errors.Is(err, cloud.ErrRefused) && problem.Code != cause.Credentials:
		// EC2 will not change this ENI, but a new pod gets a new one.
		p.config.Drift.Move(ref, problem)
		return events.RepeatInterval, nil
	case !errors.Is(err, cloud.ErrThrottled):
		p.config.Drift.Stuck(ref, problem)
	}
	return 0, err
}

func rejected(groups []string, err error) cause.Problem {
	return events.ProblemOf(err).Prefixed(fmt.Sprintf("EC2 rejects security groups %v: ", groups))
}

func (p *provider) warnPolicies(policies []*corev1.ObjectReference, rejection cause.Problem) {
	for _, policy := range policies {
		p.config.Events.WarnOnce(policy, events.GroupsRejected, rejection.Prefixed("Running pods keep the groups that they had, and new ones wait. "))
	}
}

// rejections holds the sets of groups that EC2 has rejected, so that a thousand pods do not each ask it again.
type rejections struct {
	mu       sync.Mutex
	byGroups map[string]ledger.Backoff
}

func (r *rejections) of(groups []string) (rejection ledger.Backoff, lasts bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rejection = r.byGroups[strings.Join(groups, ",")]
	return rejection, time.Now().Before(rejection.Until)
}

// record returns when the groups may be tried again.
func (r *rejections) record(groups []string, problem cause.Problem) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := strings.Join(groups, ",")
	rejection := r.byGroups[key]
	rejection.Record(problem, time.Now())
	r.byGroups[key] = rejection
	return rejection.Until
}

func (r *rejections) forget(groups []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byGroups, strings.Join(groups, ","))
}
