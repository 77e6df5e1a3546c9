package karpenter

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// createLag is how long a create whose answer was lost may still take to be stored.
const createLag = 15 * time.Second

type launchKey struct {
	command provider.Command
	token   string
}

// launch is what this process knows of one token's launch. machine is set once
// the claim is known to exist.
type launch struct {
	machine provider.Machine
	// doubtedAt is when a create ended with an unknown outcome.
	doubtedAt time.Time
}

// Launch creates the token's NodeClaim.
func (p *Provider) Launch(ctx context.Context, request provider.LaunchRequest) (provider.Launch, error) {
	// Look for the claim first, which is all that Withdraw does. If it exists,
	// the old claim and the NodePool are no longer needed.
	if made, err := p.Withdraw(ctx, request); err != nil || made.State == provider.Launched {
		return made, err
	}
	old, pool, err := p.sources(ctx, request.Like)
	if err != nil {
		return provider.Launch{}, err
	}
	if old == nil || request.Like.Group != "" && pool == nil {
		return failed("the node's NodeClaim or NodePool has gone"), nil
	}
	name := ClaimName(request.Like.Group, request.Token)
	where := place(old, pool, request.Like.Zone, request.Pods, request.Volumes)
	if len(where.conflicts) > 0 {
		return failed("%s", mismatch(where.conflicts[0], pool)), nil
	}
	claim, err := newClaim(name, old, pool, where, slices.Concat(request.NodePods, request.Pods))
	if err != nil {
		return failed("%v", err), nil
	}
	switch err := p.client.Create(ctx, claim); {
	case denied(err):
		return failed("creating NodeClaim %s: %v", name, err), nil
	case client.IgnoreAlreadyExists(err) != nil:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.launches[launchKey{request.Command, request.Token}] = launch{doubtedAt: time.Now()}
		return provider.Launch{}, fmt.Errorf("creating NodeClaim %s: %w", name, err)
	}
	p.changed(name)
	return p.remember(request, where.added, "", !shieldedByOwner(old, pool)), nil
}

// Withdraw reports whether the token's NodeClaim has been created. It changes
// nothing.
func (p *Provider) Withdraw(ctx context.Context, request provider.LaunchRequest) (provider.Launch, error) {
	p.mu.Lock()
	known := p.launches[launchKey{request.Command, request.Token}]
	p.mu.Unlock()
	if known.machine.NodeClaim != "" {
		return provider.Launch{State: provider.Launched, Machine: known.machine}, nil
	}
	name := ClaimName(request.Like.Group, request.Token)
	claim, err := read(ctx, p.client, claimKind, name)
	switch {
	case err != nil:
		return provider.Launch{}, err
	case claim == nil && time.Since(known.doubtedAt) < createLag:
		return provider.Launch{Message: "the request to create NodeClaim " + name + " may still take effect"}, nil
	case claim == nil:
		return provider.Launch{State: provider.NotLaunched}, nil
	}
	old, pool, err := p.sources(ctx, request.Like)
	if err != nil {
		return provider.Launch{}, err
	}
	return p.remember(request, claim.Spec.Requirements, claim.Status.ProviderID, !shieldedByOwner(old, pool)), nil
}

// sources returns a machine's claim and pool. Either is nil if it does not exist.
func (p *Provider) sources(ctx context.Context, machine provider.Machine) (claim, pool *object, err error) {
	if claim, err = read(ctx, p.client, claimKind, machine.NodeClaim); err != nil || machine.Group == "" {
		return claim, nil, err
	}
	pool, err = read(ctx, p.client, poolKind, machine.Group)
	return claim, pool, err
}

// remember records that a token's claim exists, and returns the result of its
// launch.
func (p *Provider) remember(request provider.LaunchRequest, required requirements, providerID string, shielded bool) provider.Launch {
	zone := request.Like.Zone
	if required.allowAbsent(corev1.LabelTopologyZone) || !required.allow(corev1.LabelTopologyZone, zone) {
		// The claim does not fix the zone, so Karpenter chooses it.
		zone = ""
	}
	machine := provider.Machine{
		Kind: provider.Karpenter, Group: request.Like.Group, Zone: zone,
		ProviderID: providerID, NodeClaim: ClaimName(request.Like.Group, request.Token), Shielded: shielded,
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.launches[launchKey{request.Command, request.Token}] = launch{machine: machine}
	return provider.Launch{State: provider.Launched, Machine: machine}
}

func failed(format string, args ...any) provider.Launch {
	return provider.Launch{State: provider.LaunchFailed, Message: fmt.Sprintf(format, args...)}
}
