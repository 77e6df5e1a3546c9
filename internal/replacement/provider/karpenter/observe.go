package karpenter

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// These bound how long a read of a claim is cached. A claim is read often just
// after it has changed, and less often the longer it has not. One that is in
// service is read only every restingRead.
const (
	quickestRead = 100 * time.Millisecond
	waitingRead  = time.Second
	restingRead  = 5 * time.Second
)

// launchFailureTimeout is how long a claim may fail to launch before Berth
// gives up on it. Karpenter would try for five minutes, and meanwhile
// provisions nothing for any pool.
const launchFailureTimeout = time.Minute

// observation is a read of a claim, which is nil if it does not exist.
type observation struct {
	claim             *object
	readAt, changedAt time.Time
}

func (o observation) fresh() bool {
	limit := restingRead
	if statusOf(provider.Machine{}, o.claim).Lifecycle != provider.InService {
		limit = min(max(time.Since(o.changedAt)/20, quickestRead), waitingRead)
	}
	return time.Since(o.readAt) < limit
}

// observe returns a NodeClaim, or nil if it does not exist. It answers from the
// last read while that is fresh.
func (p *Provider) observe(ctx context.Context, name string) (*object, error) {
	p.mu.Lock()
	last := p.observed[name]
	p.mu.Unlock()
	if last.fresh() {
		return last.claim, nil
	}
	next := observation{readAt: time.Now(), changedAt: last.changedAt}
	var err error
	if next.claim, err = read(ctx, p.client, claimKind, name); err != nil {
		return nil, err
	}
	if last.readAt.IsZero() || version(next.claim) != version(last.claim) {
		next.changedAt = next.readAt
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observed[name] = next
	return next.claim, nil
}

func version(claim *object) string {
	if claim == nil {
		return ""
	}
	return claim.ResourceVersion
}

// changed drops the cached read of a claim that Berth has just created or
// deleted.
func (p *Provider) changed(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.observed, name)
}

// Observe reports on a machine from its NodeClaim. A claim that has gone counts
// as Terminated, because Karpenter removes one only after its instance has
// terminated.
func (p *Provider) Observe(ctx context.Context, machine provider.Machine) (provider.Status, error) {
	claim, err := p.observe(ctx, machine.NodeClaim)
	if err != nil {
		return provider.Status{}, err
	}
	return statusOf(machine, claim), nil
}

// statusOf derives a machine's Status from its NodeClaim, which is nil if it
// does not exist.
func statusOf(machine provider.Machine, claim *object) provider.Status {
	name := machine.NodeClaim
	if claim == nil && machine.ProviderID != "" {
		return provider.Status{Lifecycle: provider.Terminated, Message: "NodeClaim " + name + " has been deleted"}
	}
	if claim == nil {
		return provider.Status{Lifecycle: provider.Terminated, Message: "NodeClaim " + name + " was deleted, as Karpenter does when it finds no capacity or the node class is not ready"}
	}
	status := provider.Status{Lifecycle: provider.InService, ProviderID: claim.Status.ProviderID, StartUpTaints: claim.Spec.StartupTaints}
	switch failure := launchError(claim); {
	case claim.DeletionTimestamp != nil && failure != nil:
		status.Lifecycle, status.Message = provider.Terminating, "NodeClaim "+name+" did not launch, and is being deleted: "+describe(failure)
	case claim.DeletionTimestamp != nil && claim.Status.ProviderID == "":
		status.Lifecycle, status.Message = provider.Terminating, "NodeClaim "+name+" is being deleted, as Karpenter does when it finds no capacity or the node class is not ready"
	case claim.DeletionTimestamp != nil:
		status.Lifecycle, status.Message = provider.Terminating, "Karpenter is removing NodeClaim "+name
	case failure != nil && time.Since(failure.LastTransitionTime.Time) >= launchFailureTimeout:
		status.Lifecycle, status.Message = provider.OutOfService, "NodeClaim "+name+" keeps failing to launch: "+describe(failure)
	case failure != nil:
		status.Lifecycle, status.Message = provider.Pending, "NodeClaim "+name+" has not launched: "+describe(failure)
	case !meta.IsStatusConditionTrue(claim.Status.Conditions, "Initialized"):
		status.Lifecycle, status.Message = provider.Pending, "NodeClaim "+name+" is not yet initialized"
	}
	return status
}

// launchError returns the Launched condition if it reports an error. Karpenter leaves its status
// Unknown while it tries again, so its time is that of the first attempt.
func launchError(claim *object) *metav1.Condition {
	launched := meta.FindStatusCondition(claim.Status.Conditions, "Launched")
	if launched == nil || launched.Status == metav1.ConditionTrue || launched.Reason == "AwaitingReconciliation" {
		return nil
	}
	return launched
}

func describe(condition *metav1.Condition) string {
	return condition.Message + " (" + condition.Reason + ")"
}

// Drift returns a message if Karpenter has marked the machine's NodeClaim as
// Drifted, or "".
func (p *Provider) Drift(ctx context.Context, machine provider.Machine) (string, error) {
	claim, err := p.observe(ctx, machine.NodeClaim)
	if claim == nil || !meta.IsStatusConditionTrue(claim.Status.Conditions, "Drifted") {
		return "", err
	}
	why := "Karpenter marks NodeClaim " + claim.Name + " as drifted"
	if reason := meta.FindStatusCondition(claim.Status.Conditions, "Drifted").Reason; reason != "" {
		why += " (" + reason + ")"
	}
	return why, nil
}
