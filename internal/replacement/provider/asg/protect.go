package asg

import (
	"context"
	"errors"
	"slices"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// Protect implements provider.Provider. AWS protects only an instance that is in service.
func (p *Provider) Protect(ctx context.Context, command provider.Command, machine provider.Machine) error {
	g, id := p.groupOf(machine), nodes.InstanceOf(machine.ProviderID)
	if id == "" {
		return nil
	}
	return g.retries.try("protect "+id, func() error { return g.protect(ctx, command, id) })
}

// protect records that a command needs an instance, and sets scale-in
// protection on it once it is in service. Protection that the group's owner has
// set is left alone, and is never removed later.
func (g *group) protect(ctx context.Context, command provider.Command, id string) error {
	j, err := g.store.load(ctx)
	if err != nil {
		return err
	}
	g.mu.Lock()
	done := g.protectedFor[id] == command
	g.mu.Unlock()
	c, maxAge := j.Commands[command], g.waiting()
	switch {
	case c == nil:
		// This read also gives the desired capacity that the command starts from.
		maxAge = freshRead
	case c.released(), j.terminated(id), done && (c.Watching || j.resizing()):
		return nil
	}
	read, err := g.read(ctx, maxAge)
	if err != nil {
		return err
	}
	member, _ := read.Member(id)
	j, err = g.store.update(ctx, func(j *journal) {
		c := j.enter(command)
		if c.released() {
			return
		}
		if c.Instances = with(c.Instances, id); member.InService() && !j.ownerProtects(member) {
			j.Protected = with(j.Protected, id)
		}
		if !c.Watching && !j.resizing() && j.shownIn(read) && read.Name != "" {
			j.observeDesired(read.Desired)
		}
	})
	g.mu.Lock()
	contested := g.unprotecting[id]
	g.mu.Unlock()
	if err != nil || done || contested || !member.InService() {
		return err
	}
	if slices.Contains(j.Protected, id) {
		if err := g.call(ctx, func(aws *cloud.Client) error { return aws.Protect(ctx, g.name, id, true) }); err != nil {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.protectedFor[id] = command
	return nil
}

// Reuse implements provider.Provider.
func (p *Provider) Reuse(ctx context.Context, command provider.Command, machine provider.Machine) error {
	_, err := p.groupOf(machine).store.update(ctx, func(j *journal) { j.reuse(command, nodes.InstanceOf(machine.ProviderID), machine.Zone) })
	return err
}

// reuse counts a kept instance as if the command had launched it.
func (j *journal) reuse(command provider.Command, instance, zone string) {
	c := j.enter(command)
	if c.Launches[instance] != nil {
		return
	}
	c.Launches[instance] = &launch{State: launched, Instance: instance, Zone: zone}
	if at := slices.IndexFunc(j.Kept, func(k kept) bool { return k.Instance == instance }); at >= 0 {
		c.Watching, c.Resized = j.Desired != nil, j.Kept[at].Resized
		j.Kept = slices.Delete(j.Kept, at, at+1)
	}
}

// unneededProtection returns the instances that Berth has protected for commands that have ended.
func (j *journal) unneededProtection() []string {
	ids := j.Protected
	for _, c := range j.Commands {
		if !c.released() {
			ids = without(ids, c.Instances...)
		}
	}
	return ids
}

// unprotect removes Berth's scale-in protection from an instance that no
// command needs protected any more.
func (g *group) unprotect(ctx context.Context, id string) []obstacle {
	what := "instance " + id + " stays protected from scale-in"
	g.mu.Lock()
	contested := g.unprotecting[id]
	g.unprotecting[id] = true
	g.mu.Unlock()
	if contested {
		return []obstacle{{obstacleBusy, what + " for a moment"}}
	}
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.unprotecting, id)
	}()
	return obstacleOf(what, g.retries.try("unprotect "+id, func() error {
		// Check again now that unprotecting is set. A command that wants the
		// instance from here on waits until this has ended.
		j, err := g.store.load(ctx)
		if err != nil || !slices.Contains(j.unneededProtection(), id) {
			return err
		}
		if !j.terminated(id) {
			err = g.call(ctx, func(aws *cloud.Client) error { return aws.Protect(ctx, g.name, id, false) })
		}
		// AWS also refuses the call for an instance that is leaving or has left.
		if errors.Is(err, cloud.ErrRefused) {
			if read, failed := g.read(ctx, freshRead); failed == nil && j.shownIn(read) {
				if member, _ := read.Member(id); !member.Protected || member.Terminating() {
					err = nil
				}
			}
		}
		if err != nil {
			return err
		}
		_, err = g.store.update(ctx, func(j *journal) {
			j.Protected = without(j.Protected, id)
			j.record(change{Kind: instanceUnprotected, Subject: id})
		})
		return err
	}))
}
