package karpenter

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// A refused deletion is repeated every refusalPause for refusalGrace, since a webhook or a role may be in mid-update.
const (
	refusalPause = 2 * time.Second
	refusalGrace = time.Minute
)

// refusal is a run of refusals by the API server to delete one claim.
type refusal struct {
	first, last time.Time
	message     string
}

func (r refusal) termination() provider.Termination {
	if r.last.Sub(r.first) >= refusalGrace {
		return provider.Termination{State: provider.Refused, Message: r.message}
	}
	return provider.Termination{State: provider.Deferred, Message: r.message}
}

// PrepareTermination reads the claim. There is no queue, and the API server's reads are never stale.
func (p *Provider) PrepareTermination(ctx context.Context, request provider.TerminationRequest) (provider.Termination, error) {
	p.mu.Lock()
	refused := p.refused[request]
	p.mu.Unlock()
	if time.Since(refused.last) < refusalPause {
		return refused.termination(), nil
	}
	claim, err := read(ctx, p.client, claimKind, request.Machine.NodeClaim)
	switch {
	case err != nil:
		return provider.Termination{}, err
	case claim == nil || claim.DeletionTimestamp != nil:
		p.changed(request.Machine.NodeClaim)
		return provider.Termination{State: provider.Accepted}, nil
	}
	return provider.Termination{State: provider.Clear}, nil
}

// Terminate deletes the claim.
func (p *Provider) Terminate(ctx context.Context, request provider.TerminationRequest) (provider.Termination, error) {
	name := request.Machine.NodeClaim
	err := client.IgnoreNotFound(p.client.Delete(ctx, reference(claimKind, name)))
	p.changed(name)
	if err == nil {
		return provider.Termination{State: provider.Accepted}, nil
	}
	err = fmt.Errorf("deleting NodeClaim %s: %w", name, err)
	if !denied(err) && !apierrors.IsTooManyRequests(err) && !apierrors.IsUnauthorized(err) {
		return provider.Termination{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	refused := p.refused[request]
	if refused.last, refused.message = time.Now(), err.Error(); refused.first.IsZero() || !denied(err) {
		refused.first = refused.last
	}
	p.refused[request] = refused
	return refused.termination(), nil
}

// LeaveQueue does nothing, since there is no queue.
func (p *Provider) LeaveQueue(provider.TerminationRequest) {}
