package asg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// The calls in this file are about an instance that AWS is taking. None changes
// desired capacity and each is safe to repeat, so they need neither the group's queue nor its journal.

// heartbeatsPerTimeout leaves time for a heartbeat to fail, or for a new leader to take over, before the hook times out.
const heartbeatsPerTimeout = 4

// observeUngrouped reports on an instance that is in no group, or that its
// group had dropped before Berth looked. It asks only EC2.
func (g *group) observeUngrouped(ctx context.Context, id string) (provider.Status, error) {
	switch instance, _, err := g.instance(ctx, id, waitingRead); {
	case err != nil:
		return provider.Status{}, err
	case instance.Terminated:
		return provider.Status{Lifecycle: provider.Terminated, Message: "instance " + id + " has been terminated"}, nil
	case instance.Gone:
		return provider.Status{Lifecycle: provider.Terminating}, nil
	}
	return provider.Status{Lifecycle: provider.OutOfService, Message: "instance " + id + " is in no group"}, nil
}

// findOwnHook looks for Berth's own termination hook on the group. If AWS
// refuses to list the hooks, it reports that there is none.
func (g *group) findOwnHook(ctx context.Context) (_ cloud.Hook, found bool, _ error) {
	hooks, err := g.hooksAt(ctx, false)
	if at := slices.IndexFunc(hooks, func(h cloud.Hook) bool { return h.Name == g.ownHook }); at >= 0 {
		return hooks[at], true, nil
	}
	if errors.Is(err, cloud.ErrRefused) {
		err = nil
	}
	return cloud.Hook{}, false, err
}

// Heartbeat keeps Berth's termination hook from timing out on a machine. It makes a call only when one is due.
func (p *Provider) Heartbeat(ctx context.Context, machine provider.Machine) error {
	g, id := p.groupOf(machine), nodes.InstanceOf(machine.ProviderID)
	g.mu.Lock()
	due := g.observationLocked(id).nextHeartbeat
	g.mu.Unlock()
	hook, found, err := g.findOwnHook(ctx)
	if !found || time.Now().Before(due) {
		return err
	}
	if err := g.callOwnHook(ctx, "heartbeat", id, (*cloud.Client).Heartbeat); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.observationLocked(id).nextHeartbeat = time.Now().Add(hook.Timeout / heartbeatsPerTimeout)
	return nil
}

// CompleteHook completes Berth's termination hook for a machine that Observe
// has reported as InHook, so that the termination goes on.
func (p *Provider) CompleteHook(ctx context.Context, machine provider.Machine) error {
	return p.groupOf(machine).callOwnHook(ctx, "complete the hook of", nodes.InstanceOf(machine.ProviderID), (*cloud.Client).CompleteTermination)
}

func (g *group) callOwnHook(ctx context.Context, work, id string, call func(*cloud.Client, context.Context, string, string, string) error) error {
	return g.retries.try(work+" "+id, func() error {
		err := g.call(ctx, func(aws *cloud.Client) error { return call(aws, ctx, g.name, g.ownHook, id) })
		// The instance has been seen waiting, so this refusal means that the hook has already let go of it.
		if cloud.NotHeld(err) {
			return nil
		}
		return err
	})
}

// Detach has the group launch a replacement now for a Spot instance that has had its warning. Without Capacity
// Rebalancing a group would wait until the instance has gone.
//
// Berth does not launch that replacement itself, because it would have to raise desired capacity and lower it again
// before the instance is taken, one node at a time. Detaching needs no room below MaxSize, works for any number of
// instances at once, and lets the group choose a pool that still has capacity.
func (p *Provider) Detach(ctx context.Context, machine provider.Machine) (result provider.Detachment, _ error) {
	g, id := p.groupOf(machine), nodes.InstanceOf(machine.ProviderID)
	read, err := g.read(ctx, restingRead)
	if err != nil {
		return result, err
	}
	if member, _ := read.Member(id); read.CapacityRebalance || !member.InService() {
		result.Detached = member.State == "" || member.Detaching()
		return result, nil
	}
	err = g.retries.try("detach "+id, func() error {
		aws, err := g.cloud(ctx, g.zone)
		if err != nil {
			return err
		}
		// Bypass group.call, which invalidates the cached read. Every other
		// instance with a Spot warning would then have to wait for a new read of
		// the group.
		return aws.DetachMember(ctx, g.name, id)
	})
	if errors.Is(err, cloud.ErrRefused) {
		result.Refusal = fmt.Sprintf("group %s may launch no replacement until the instance has gone, since it could not be detached: %v", g.name, err)
		return result, nil
	}
	return provider.Detachment{Detached: err == nil}, err
}
