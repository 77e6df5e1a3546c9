package branch

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// tokenReserve is how many calls of EC2's rate limit are kept free of work on spares, for pods that have yet to arrive.
const tokenReserve = 8

// provider is one Linux node. The node's lock guards its fields.
type provider struct {
	manager *Manager
	config  *Config
	node    *node.Node
	ledger  *ledger.Branches

	// trunkID stays set after the trunk has gone, because its branches are listed by a tag that holds this id.
	trunkID string
	// trunkSince is when the trunk that new branches are tagged with last changed.
	trunkSince time.Time
	setUp      trunkSetUp
	// settingUp means that a trunkJob is queued or running.
	settingUp bool
	// otherSubnets holds the subnets in which branches have been found, and searchVPC means that there may be more.
	otherSubnets []string
	searchVPC    bool

	// unassociated holds the client tokens of builds that began while the trunk was being attached, and now wait to be
	// associated with it.
	unassociated                   []string
	buildsForPods, buildsForSpares int
	// unselectedAt is when each running pod was first seen to have lost its last policy.
	unselectedAt map[types.UID]time.Time
	// These are as they were at the last plan.
	cooldown  time.Duration
	placement node.Placement
}

func (p *provider) Ledger() node.Ledger     { return p.ledger }
func (p *provider) Cooldown() time.Duration { return p.config.Settings.Current().BranchCooldown }
func (p *provider) Close()                  { p.countBuilds(0, 0) }

func (p *provider) RetryNow() {
	p.ledger.RetryNow()
	p.setUp.backoff.Until = time.Time{}
}

func (p *provider) Request(ctx context.Context, pod *corev1.Pod, admitted bool) (request ledger.Pod, err error) {
	request = node.Request(pod, node.BranchENI)
	match := p.config.Policies.Match
	if admitted {
		match = p.config.Policies.MatchAdmitted
	}
	request.Groups, err = match(ctx, pod)
	request.Blocked = events.ProblemOf(err)
	if err == nil && len(request.Groups) == 0 && pod.Annotations[vpc.PolicyAnnotation] == vpc.PolicySelected {
		request.Blocked = cause.NoPolicy.Because("a SecurityGroupPolicy selected the pod when it was created, and none does now; restore the policy, or recreate the pod to give it the node's groups")
	}
	// An unusable policy is not retried. The pod is matched again when the policy changes.
	if _, unusable := errors.AsType[*sgpolicy.UnusableError](err); unusable {
		err = nil
	}
	return request, err
}

func (p *provider) Plan(now time.Time) node.Plan {
	n, m, current := p.node, p.manager, p.config.Settings.Current()
	if p.cooldown != current.BranchCooldown && n.Spec.Managed {
		p.config.Events.Normal(n.Spec.Ref, events.CooldownUpdated, fmt.Sprintf("Branch ENIs now cool down for %s", current.BranchCooldown))
	}
	// Retry at once after the ENIConfig changes, because the change may fix what EC2 refused.
	if !p.placement.Equal(n.Spec.Placement) {
		p.setUp.backoff = ledger.Backoff{}
	}
	p.cooldown, p.placement = current.BranchCooldown, n.Spec.Placement

	limit, obstacle := p.planTrunk(now)
	usable, attaching := limit > 0, p.buildsDuringAttach()
	if attaching {
		limit, _ = p.branchLimit()
	}
	subnet, spares := n.View.Subnet, int(m.buildsForSpares.Load())
	plan := p.ledger.Plan(ledger.BranchConditions{
		Usable: usable, TrunkAttaching: attaching, Obstacle: obstacle, Limit: limit,
		Subnet: subnet.ID, SubnetCIDR: cidr(subnet.IPv4), SubnetV6CIDR: cidr(subnet.IPv6), NodeGroups: n.Placement().Groups,
		Cooldown: current.BranchCooldown, Warm: current.Warm, PodTags: current.PodTags,
		Retiring:   n.Retiring(),
		SubnetFull: p.config.Subnets.IsFull(subnet.ID, now),
		Wanted:     p.config.Policies.Produces,
		Headroom:   min(m.spareTokens()-spares-tokenReserve, spareWorkers-spares),
	}, now)
	p.countBuilds(p.ledger.Builds())
	if !attaching {
		plan.BuildSpares, p.unassociated = append(plan.BuildSpares, p.unassociated...), nil
	}
	p.submit(plan)
	return node.Plan{
		Plan: plan.Plan, Serving: usable, UrgentRead: p.needsUrgentRead(),
		NothingLeft: p.ledger.Empty() && p.setUp.eni.ID == "" && !p.settingUp,
	}
}

func (p *provider) submit(plan ledger.BranchPlan) {
	m := p.manager
	for _, pod := range plan.BuildFor {
		m.podBuilds.Submit(podJob{refOf(pod), p})
	}
	for _, token := range plan.BuildSpares {
		m.spareBuilds.Submit(spareJob{token, p})
	}
	for _, id := range plan.DeleteNow {
		m.urgentDeletes.Submit(eniJob{id, p})
	}
	for _, id := range plan.Delete {
		m.deletes.Submit(eniJob{id, p})
	}
	for _, id := range plan.Tag {
		m.tags.Submit(eniJob{id, p})
	}
}

func (p *provider) countBuilds(forPods, forSpares int) {
	p.manager.buildsForPods.Add(int64(forPods - p.buildsForPods))
	p.manager.buildsForSpares.Add(int64(forSpares - p.buildsForSpares))
	p.buildsForPods, p.buildsForSpares = forPods, forSpares
}

func (p *provider) Annotated(pending ledger.PendingAnnotation, began time.Time, err error) {
	if err != nil {
		annotateFailures.Inc()
		return
	}
	observeAnnotation(pending, began)
	if pod := refOf(pending.Pod).Object(); len(pending.Pod.Groups) == 0 {
		p.config.Events.Warn(pod, events.Groups, cause.NoPolicy.Because("No SecurityGroupPolicy matches the pod, so it gets the node's security groups"))
	} else {
		p.config.Events.Normal(pod, events.Groups, fmt.Sprintf("The pod gets security groups %v", pending.Pod.Groups))
	}
}

func refOf(pod ledger.Pod) drift.Ref {
	return drift.Ref{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

func cidr(prefix netip.Prefix) string {
	if !prefix.IsValid() {
		return ""
	}
	return prefix.String()
}
