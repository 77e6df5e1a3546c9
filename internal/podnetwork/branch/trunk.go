package branch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

const (
	attachPoll = 200 * time.Millisecond
	// An attach that has not settled after slowAttach is polled less often.
	slowAttach, slowAttachPoll = 30 * time.Second, 5 * time.Second
)

// branchLimit returns how many branches the node takes, or why it takes none.
func (p *provider) branchLimit() (limit int, unsupported cause.Problem) {
	n := p.node
	instanceType := n.View.Instance.Type
	limit, known := p.config.Settings.Current().BranchLimit(instanceType)
	_, hasTrunk := n.View.Instance.Trunk()
	switch {
	case !known && hasTrunk && n.Spec.Advertised > 0:
		// The controller that set this node up had a newer table.
		return min(n.Spec.Advertised, vpc.MaxVLAN), unsupported
	case !known && hasTrunk && n.Capacity > 0:
		// A kubelet that registers again sets the capacity to zero.
		return n.Capacity, unsupported
	case !known:
		return 0, node.UnknownType(instanceType, settings.BranchLimitPrefix)
	case limit == 0:
		return 0, cause.InstanceType.Because("instance type %s takes no branch ENIs", instanceType)
	}
	return limit, unsupported
}

func (p *provider) nextTrunkStep(now time.Time) trunkStep {
	n := p.node
	_, wanted := n.Obstacle()
	limit, _ := p.branchLimit()
	if n.AwaitsCNI() {
		return p.trunkStepBeforeCNI(limit, now)
	}
	return p.setUp.next(n.View, wanted && limit > 0, n.Placement(), now)
}

// planTrunk moves the trunk's set-up along. It returns the number of branches
// that the trunk is ready for, or 0 and what a waiting pod should be told.
func (p *provider) planTrunk(now time.Time) (limit int, obstacle cause.Problem) {
	n, s := p.node, &p.setUp
	step := p.nextTrunkStep(now)
	switch {
	case p.settingUp:
	case step == trunkIdle:
		// Forget the client token. If a create call whose reply was lost did make an ENI, the leak sweep deletes it.
		s.spec.Token = ""
	case step == trunkReady:
		*s = trunkSetUp{deleteOnTerminationSetFor: s.deleteOnTerminationSetFor}
	case step == trunkRead:
		p.ledger.Relist(s.readAfter)
	case step == trunkPoll:
		s.readAfter = now.Add(attachPoll)
		if p.needsUrgentRead() {
			s.readAfter = now
		} else if now.Sub(s.advancedAt) > slowAttach {
			s.readAfter = now.Add(slowAttachPoll)
		}
		p.ledger.Relist(s.readAfter)
	case step == trunkNoIndex:
		countTrunkFailure(noIndexFailures)
		s.backoff.Record(cause.NoDeviceIndex.Because("the instance has no free device index for a trunk ENI"), now)
		s.readAfter = s.backoff.Until
		p.ledger.Relist(s.readAfter)
	case n.Reached(s.backoff.Until, now):
		p.settingUp = true
		p.manager.trunks.Submit(trunkJob{n.InstanceID, p})
	}

	obstacle, usable := n.Obstacle()
	if n.Spec.Managed {
		n.Warn(events.NoENIConfig, n.Spec.ENIConfigProblem)
		n.Warn(events.TrunkFailed, cmp.Or(s.backoff.Problem, n.View.Missing.Problem))
	}
	if !usable {
		return 0, obstacle
	}
	limit, unsupported := p.branchLimit()
	n.Warn(events.Unsupported, unsupported)
	trunk, attached := n.View.Instance.Trunk()
	switch {
	case unsupported.Exists():
		n.Capacity = 0
		return 0, unsupported
	case step == trunkReady, attached && trunk.Settled && trunk.DeleteOnTermination && trunk.ID != s.eni.ID:
		// Another trunk may have been attached before Berth's. Use it now, without waiting for Berth's own to be
		// deleted.
		n.Warn(events.TrunkDrift, trunkDrift(trunk, n.Placement()))
		if n.Capacity == node.NoCapacity {
			trunkSeconds.Observe(now.Sub(n.ManagedAt).Seconds())
			// Builds that failed because there was no trunk must not make new ones back off.
			p.ledger.RetryNow()
		}
		n.Capacity = limit
		return limit, cause.Problem{}
	case s.backoff.Problem.Exists():
		return 0, s.backoff.Problem.Prefixed("the node's trunk ENI cannot be set up: ")
	}
	return 0, cause.Problem{}
}

func trunkDrift(trunk cloud.Attached, want node.Placement) cause.Problem {
	if want.Equal(node.Placement{Subnet: trunk.Subnet, Groups: trunk.Groups}) {
		return cause.Problem{}
	}
	return cause.TrunkDrift.Because("Trunk %s is in %s with groups %s, but the node now calls for %s with groups %s. New branches follow the node; replace the node to correct its trunk",
		trunk.ID, trunk.Subnet, strings.Join(trunk.Groups, ","), want.Subnet, strings.Join(want.Groups, ","))
}

// setUpTrunk makes calls until one fails or EC2 must be read again. It does not requeue between calls: when many nodes
// join at once, each would then wait for all the others at every step.
func (p *provider) setUpTrunk(ctx context.Context) {
	for ctx.Err() == nil {
		if !p.advanceTrunk(ctx) {
			break
		}
	}
	p.node.Update(func() { p.settingUp = false })
}

// advanceTrunk makes one call, if one is due, and reports whether it succeeded. It keeps its own back-off rather than
// use the pool's, because EC2 must be read before some retries.
func (p *provider) advanceTrunk(ctx context.Context) bool {
	n := p.node
	var (
		step trunkStep
		s    trunkSetUp
		v    node.View
	)
	n.Read(func() {
		step = p.nextTrunkStep(time.Now())
		if place := n.Placement(); step == trunkCreate && (p.setUp.spec.Token == "" || !p.setUp.placed(place)) {
			p.setUp.spec = cloud.InterfaceSpec{
				Token: uuid.NewString(), Subnet: place.Subnet, Groups: place.Groups,
				Description: vpc.TrunkDescription, Tags: p.config.Tagger.Trunk(n.InstanceID), Trunk: true,
			}
		}
		s, v = p.setUp, n.View
	})
	if step < trunkCreate {
		return false
	}

	err := p.callTrunkStep(ctx, step, &s, v)
	now, problem := time.Now(), events.ProblemOf(err)
	if err == nil {
		s.advancedAt = now
		if step == trunkAttach || step == trunkSetDeleteOnTermination {
			s.backoff = ledger.Backoff{}
		}
	} else {
		countTrunkFailure(trunkFailures)
		s.backoff.Record(problem, now)
		if step >= trunkAttach && !errors.Is(err, cloud.ErrThrottled) {
			s.readAfter = s.backoff.Until
		}
		if step == trunkCreate && errors.Is(err, cloud.ErrRefused) {
			s.spec.Token = ""
		}
	}
	// Update plans again, so builds for expected pods can start while the next call is under way.
	n.Update(func() {
		p.setUp = s
		if step == trunkCreate && p.trunkID == "" {
			p.trunkSince = now
		}
		if step == trunkCreate && ctx.Err() == nil {
			n.Warn(events.TrunkCreateFailed, problem)
		}
	})
	if errors.Is(err, cloud.ErrSubnetFull) {
		p.config.Subnets.MarkFull(s.spec.Subnet)
	}
	return err == nil
}

func (p *provider) callTrunkStep(ctx context.Context, step trunkStep, s *trunkSetUp, v node.View) (err error) {
	switch step {
	case trunkCreate:
		s.eni, err = p.config.EC2.CreateInterface(ctx, s.spec)
	case trunkPermit:
		err = p.config.EC2.Permit(ctx, s.eni.ID, s.eni.Owner)
		s.permitted = err == nil
	case trunkAttach:
		card, index, _ := freeIndex(v.Instance)
		s.attachment, err = p.config.EC2.Attach(ctx, s.eni.ID, v.Instance.ID, card, index)
	case trunkSetDeleteOnTermination:
		eni, attachment := s.eni.ID, s.attachment
		if trunk, ok := v.Instance.Trunk(); ok {
			eni, attachment = trunk.ID, trunk.AttachmentID
		}
		if err = p.config.EC2.DeleteOnTermination(ctx, eni, attachment); err == nil {
			s.deleteOnTerminationSetFor = attachment
		}
	case trunkDelete:
		if err = p.config.EC2.DeleteInterface(ctx, s.eni.ID); err == nil {
			*s = trunkSetUp{deleteOnTerminationSetFor: s.deleteOnTerminationSetFor, backoff: s.backoff}
		}
	}
	return err
}

func (p *provider) Advertised(spec node.Spec, capacity int, err error) {
	if err != nil {
		advertiseFailures.Inc()
	} else if spec.Advertised == node.NoCapacity {
		var trunk string
		p.node.Read(func() { trunk = p.trunkID })
		p.config.Events.Normal(spec.Ref, events.TrunkReady, fmt.Sprintf("Trunk %s is ready for %d branch ENIs", trunk, capacity))
	}
}
