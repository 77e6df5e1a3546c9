package branch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sleep"
)

// sparePause is how long work on a half-made spare pauses when pods need EC2's tokens.
const sparePause = time.Second

func (p *provider) buildForPod(ctx context.Context, uid types.UID) (err error) {
	var tokens []string
	p.node.Read(func() { tokens = p.ledger.BuildsFor(uid) })
	for _, token := range tokens {
		_, failed := p.build(ctx, token)
		err = errors.Join(err, failed)
	}
	return err
}

func (p *provider) buildSpare(ctx context.Context, token string) error {
	// Pause on this worker rather than requeue. A requeue would reset the job's back-off, which must keep growing while
	// EC2 throttles it.
	for {
		if paused, err := p.build(ctx, token); !paused {
			return err
		}
		if sleep.For(ctx, sparePause) != nil {
			return nil
		}
	}
}

// buildStep is a build that this worker has taken, with what its next call needs.
type buildStep struct {
	build    ledger.Build
	trunkID  string
	instance cloud.Instance
	// held is false if there is no call to make now. paused then means that the build is a spare's, and is waiting for
	// room in EC2's rate limit.
	held, paused bool
}

// build makes a branch's calls until it is finished, fails, or must pause. If a pod starts to wait for a spare's build,
// both the pod's job and the spare's job call this, and whichever has taken the build continues it.
func (p *provider) build(ctx context.Context, token string) (paused bool, err error) {
	var step buildStep
	for p.node.Update(func() { step = p.takeBuild(token) }); step.held; {
		b, err := p.callBuildStep(ctx, step)
		if err != nil {
			countBuildFailure(b)
			return false, p.buildFailed(b, err)
		}
		step = buildStep{}
		p.node.Update(func() {
			p.ledger.Advanced(b, time.Now())
			step = p.takeBuild(token)
		})
	}
	return step.paused, nil
}

func (p *provider) takeBuild(token string) buildStep {
	giveUp := func(why string) { p.ledger.Refused(token, cause.Other.Because("%s", why), time.Now()) }
	switch b, held := p.ledger.Take(token); {
	case !held:
	case p.node.Retiring():
		giveUp("the node was no longer managed")
	case b.Began.Before(p.trunkSince):
		// Its tag names the old trunk, so no listing would ever find it on the new one.
		giveUp("the node's trunk ENI was replaced")
	case p.node.Capacity == node.NoCapacity && !p.buildsDuringAttach():
		giveUp("the node's trunk ENI was not attached")
	case p.node.Capacity == node.NoCapacity && b.Permitted:
		p.ledger.Paused(token)
		p.unassociated = append(p.unassociated, token)
	case b.For == "" && p.manager.spareTokens() < 1:
		p.ledger.Paused(token)
		return buildStep{paused: true}
	default:
		return buildStep{build: b, trunkID: cmp.Or(p.trunkID, p.setUp.eni.ID), instance: p.node.View.Instance, held: true}
	}
	return buildStep{}
}

// callBuildStep returns the build with the result of its next call filled in.
func (p *provider) callBuildStep(ctx context.Context, step buildStep) (b ledger.Build, err error) {
	switch b = step.build; {
	case b.ID == "":
		primary, _ := step.instance.Primary()
		eni, err := p.config.EC2.CreateInterface(ctx, cloud.InterfaceSpec{
			Token: b.Token, Subnet: b.Subnet, Groups: b.Groups, IPv6: b.WithIPv6, Description: vpc.BranchDescription,
			Tags: p.config.Tagger.Branch(step.instance.ID, step.trunkID, b.VLAN), Tracking: primary.Tracking,
		})
		if err != nil {
			return b, err
		}
		branchesCreated.Inc()
		b.Branch.Branch, b.Owner = branchOf(eni, b.VLAN).Branch, eni.Owner
	case !b.Permitted:
		err = p.config.EC2.Permit(ctx, b.ID, b.Owner)
		b.Permitted = err == nil
	default:
		b.AssociationID, err = p.config.EC2.Associate(ctx, b.Token, step.trunkID, b.ID, b.VLAN)
	}
	return b, err
}

// buildFailed records a failed call, and returns the error if the same build should be tried again.
func (p *provider) buildFailed(b ledger.Build, err error) (retry error) {
	var podsWait bool
	p.node.Update(func() {
		now := time.Now()
		podsWait = p.ledger.Waiting() > 0
		missing := errors.Is(err, cloud.ErrNotFound)
		switch {
		case errors.Is(err, cloud.ErrVLANInUse):
			p.ledger.VLANTaken(b.Token, now)
			p.searchVPC = true
			return
		case errors.Is(err, cloud.ErrSubnetFull):
			p.ledger.Refused(b.Token, cause.SubnetFull.Because("subnet %s has no free addresses (%v)", b.Subnet, err), now)
		case errors.Is(err, cloud.ErrRefused), missing && now.Sub(b.Began) > consistencyLimit:
			p.ledger.Refused(b.Token, events.ProblemOf(err), now)
		default:
			p.ledger.Failed(b.Token, events.ProblemOf(err))
			retry = err
		}
		// The trunk may have gone, or may hold branches that the ledger lacks.
		if b.Permitted && (missing || retry == nil) {
			p.ledger.Relist(now)
		}
	})
	if retry == nil {
		p.config.Log.Info("EC2 refused a branch ENI; another will be tried while a pod waits", "instance", p.node.InstanceID, "groups", b.Groups, "cause", err.Error())
	}
	if errors.Is(err, cloud.ErrGroupsRejected) {
		problem := rejected(b.Groups, err)
		p.warnPolicies(p.config.Policies.WithGroups(b.Groups), problem)
		p.config.Drift.Rejected(b.Groups, problem)
	}
	if podsWait && errors.Is(err, cloud.ErrSubnetFull) {
		p.config.Subnets.MarkFull(b.Subnet)
	}
	return retry
}

func (p *provider) deleteBranch(ctx context.Context, id string) (err error) {
	var (
		branch ledger.Branch
		wanted bool
	)
	p.node.Read(func() { branch, wanted = p.ledger.Deleting(id) })
	if wanted && branch.AssociationID != "" {
		if err = p.config.EC2.Disassociate(ctx, branch.AssociationID); err != nil {
			disassociateFailures.Inc()
		}
		// Deleting an ENI also ends its association, so go on even if the IAM role may not disassociate.
		if err == nil || errors.Is(err, cloud.ErrRefused) {
			err, wanted = nil, false
			p.node.Read(func() {
				p.ledger.Disassociated(id)
				_, wanted = p.ledger.Deleting(id)
			})
		}
	}
	if !wanted {
		return nil
	}
	if err == nil {
		err = p.config.EC2.DeleteInterface(ctx, id)
	}
	if err != nil {
		deleteFailures.Inc()
		p.node.Update(func() { p.ledger.DeleteFailed(id, events.ProblemOf(err)) })
		return err
	}
	branchesDeleted.Inc()
	p.node.Update(func() { p.ledger.Deleted(id, time.Now()) })
	p.config.Subnets.Freed(branch.Subnet)
	return nil
}
