package asg

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

const (
	// freshInstance is how old a read of EC2 may be just after a termination, which the command is waiting on.
	freshInstance = 150 * time.Millisecond
	// detachedAfter is how long a running instance must be missing from its group to count as detached.
	detachedAfter = time.Minute
	// If a termination takes longer than promptEnd, the group is read to find out
	// what holds it up. Those reads slow down to one in slowestEndRead.
	promptEnd, slowestEndRead = 2 * time.Second, 30 * time.Second
	// watchedFor is how long an instance is included in reads of EC2 after the last question about it.
	watchedFor = 30 * time.Second
)

// observation is what this process has seen of one instance. It is lost in a
// restart, which only makes a wait longer.
type observation struct {
	lifecycle      provider.Lifecycle
	since, askedAt time.Time
	// served means that it has been in service.
	served bool
	// unlistedSince and unknownSince are when the group and EC2 began to leave it out.
	unlistedSince, unknownSince time.Time
	// backSince is when the group began to count the instance again, after Berth
	// had told the group to terminate it. A warm pool can cause that.
	backSince time.Time
	// nextHeartbeat is when the next heartbeat is due for Berth's termination
	// hook.
	nextHeartbeat time.Time
	// ended is EC2's report that the instance is shutting down or has terminated.
	// It is kept so that a later, stale read cannot undo it.
	ended cloud.Instance
}

// instanceRead is EC2's answer about some instances.
type instanceRead struct {
	asked []string
	found map[string]cloud.Instance
}

func (g *group) observationLocked(id string) *observation {
	if g.observations[id] == nil {
		g.observations[id] = &observation{since: time.Now()}
	}
	g.observations[id].askedAt = time.Now()
	return g.observations[id]
}

// instance asks EC2 about an instance, in one call with the others that the group's commands are watching.
func (g *group) instance(ctx context.Context, id string, maxAge time.Duration) (_ cloud.Instance, known bool, _ error) {
	g.mu.Lock()
	ended := g.observationLocked(id).ended
	g.mu.Unlock()
	if ended.Terminated {
		return ended, true, nil
	}
	covers := func(r instanceRead) bool { return slices.Contains(r.asked, id) }
	read, err := g.instances.get(ctx, time.Now().Add(-maxAge), covers, func(instanceRead) (instanceRead, error) {
		aws, err := g.cloud(ctx, g.zone)
		if err != nil {
			return instanceRead{}, err
		}
		r := instanceRead{asked: with(g.watched(), id)}
		r.found, err = aws.Instances(ctx, r.asked)
		return r, err
	})
	if err != nil {
		return cloud.Instance{}, false, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.observationLocked(id)
	instance, known := read.found[id]
	if instance.Gone && !s.ended.Terminated {
		s.ended = instance
	}
	if s.unknownSince = sinceWhen(s.unknownSince, !known); s.ended.Gone {
		return s.ended, true, nil
	}
	return instance, known, nil
}

// watchForEnd polls EC2 in the background about instances that are terminating,
// until stop is called. That keeps the cached answer fresh while their command
// is busy with other calls. The command's next Observe gets the answer, or
// meets the same error.
func (g *group) watchForEnd(ctx context.Context, ids []string) (stop func()) {
	stopped := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for _, id := range ids {
			for ended := false; !ended; {
				select {
				case <-stopped:
					return
				case <-time.After(freshInstance):
				}
				instance, _, err := g.instance(ctx, id, g.waiting())
				ended = err != nil || instance.Terminated
			}
		}
	})
	return func() {
		close(stopped)
		watching.Wait()
	}
}

func (g *group) watched() (ids []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id, s := range g.observations {
		if time.Since(s.askedAt) < watchedFor && !s.ended.Terminated {
			ids = append(ids, id)
		}
	}
	return ids
}

// sinceWhen returns the time at which a condition began to hold, given the
// previous answer. It is zero while the condition does not hold.
func sinceWhen(since time.Time, holds bool) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(since, time.Now())
}

func lasted(since time.Time, d time.Duration) bool { return !since.IsZero() && time.Since(since) > d }

// Observe implements provider.Provider.
func (p *Provider) Observe(ctx context.Context, machine provider.Machine) (provider.Status, error) {
	id := nodes.InstanceOf(machine.ProviderID)
	if id == "" {
		return provider.Status{}, fmt.Errorf("%q is not an EC2 instance", machine.ProviderID)
	}
	observe := p.groupOf(machine).observe
	if machine.Group == "" {
		observe = p.groupOf(machine).observeUngrouped
	}
	status, err := observe(ctx, id)
	status.ProviderID = machine.ProviderID
	return status, err
}

// observe combines what the group and EC2 say about an instance into its
// Status. It asks each only as often as the instance's state calls for.
func (g *group) observe(ctx context.Context, id string) (provider.Status, error) {
	j, err := g.store.load(ctx)
	if err != nil {
		return provider.Status{}, err
	}
	g.mu.Lock()
	last := *g.observationLocked(id)
	g.mu.Unlock()

	var read cloud.Group
	ordered := j.terminated(id)
	switch {
	case last.ended.Gone:
	case !ordered:
		maxAge := readAgeAfter(last.since, freshRead, waitingRead)
		if last.lifecycle == provider.InService {
			maxAge = restingRead
		}
		if read, err = g.read(ctx, maxAge); err != nil {
			return provider.Status{}, err
		}
	case last.lifecycle != "" && last.lifecycle != provider.InService && time.Since(last.since) > promptEnd:
		// The group can say what holds the instance up. EC2 says when it has ended, so a failed read is no loss.
		read, _ = g.read(ctx, readAgeAfter(last.since, waitingRead, slowestEndRead))
	}
	member, listed := read.Member(id)
	back := ordered && read.ReusesInstances && member.Counts()
	if (ordered || last.ended.Gone) && !member.Terminating() {
		member = cloud.Member{State: "Terminating"}
	}
	var instance cloud.Instance
	switch {
	case !member.Counts():
		// Poll EC2 quickly at first, counting from when the instance stopped being
		// part of the group's capacity.
		since := last.since
		if last.lifecycle == provider.InService || last.lifecycle == provider.Pending {
			since = time.Now()
		}
		instance, _, err = g.instance(ctx, id, readAgeAfter(since, freshInstance, waitingRead))
	case time.Since(last.since) > restingRead:
		// A group can take minutes to notice that an instance has been terminated behind its back.
		instance, _, err = g.instance(ctx, id, restingRead)
	}
	if err != nil {
		return provider.Status{}, err
	}

	var hook, suspect, rolling string
	if !ordered && !last.served && (instance.Gone || member.Terminating()) && !slices.Contains(j.Protected, id) &&
		j.anyLaunch(func(l *launch) bool { return l.Instance == id }) {
		suspect = g.suspectHooks(ctx)
	}
	if member.InHook() {
		hook = g.describeHooks(ctx, member.Counts())
	}
	var inOwnHook bool
	if member.InHook() && member.Terminating() && !instance.Gone {
		if _, inOwnHook, err = g.findOwnHook(ctx); err != nil {
			return provider.Status{}, err
		}
	}
	if member.Counts() {
		rolling = g.ownerRolling(ctx, read)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.observationLocked(id)
	s.unlistedSince, s.backSince = sinceWhen(s.unlistedSince, !listed), sinceWhen(s.backSince, back)
	status := s.status(g.name, id, member, instance, hook)
	status.Message += suspect
	s.served = s.served || status.Lifecycle == provider.InService
	if ordered && read.ReusesInstances && instance.ID != "" && !instance.Gone {
		status = s.reusedStatus(g.name, instance, status)
	}
	status.InHook, status.CapacityRebalance = inOwnHook, read.CapacityRebalance
	if status.OwnerRolling = rolling; status.Lifecycle != s.lifecycle {
		s.lifecycle, s.since = status.Lifecycle, time.Now()
	}
	return status, nil
}

// reusedStatus returns the status of an instance that Berth told its group to
// terminate, where the group may put it back in its warm pool instead.
func (s *observation) reusedStatus(group string, instance cloud.Instance, otherwise provider.Status) provider.Status {
	switch {
	case !s.unlistedSince.IsZero() && instance.Stopped, lasted(s.unlistedSince, detachedAfter):
		return provider.Status{Lifecycle: provider.Terminated, Message: fmt.Sprintf("instance %s has left group %s for its warm pool", instance.ID, group)}
	case lasted(s.backSince, readLag):
		return provider.Status{Lifecycle: provider.Terminating, NeedsPerson: true, Message: fmt.Sprintf(
			"group %s has taken instance %s out of its warm pool again, so uncordon its node or replace it once more", group, instance.ID)}
	}
	return otherwise
}

// status derives an instance's Status from the group's and EC2's answers. One
// read that leaves the instance out proves nothing, so an absence counts only
// once it has lasted.
func (s *observation) status(group, id string, member cloud.Member, instance cloud.Instance, hook string) provider.Status {
	is := func(lifecycle provider.Lifecycle, format string, args ...any) provider.Status {
		return provider.Status{Lifecycle: lifecycle, Message: "instance " + id + " " + fmt.Sprintf(format, args...)}
	}
	switch {
	case instance.Terminated:
		return is(provider.Terminated, "has been terminated")
	case lasted(s.unknownSince, listingLag) && lasted(s.unlistedSince, listingLag):
		// EC2 forgets an instance about an hour after its end, and knows a new one well within this time.
		return is(provider.Terminated, "is no longer known to EC2")
	case member.Retained() && !instance.Gone:
		status := is(provider.Terminating, "is %s: a termination hook was abandoned, and group %s keeps it running until a person ends it with: "+
			"aws autoscaling terminate-instance-in-auto-scaling-group --instance-id %s --no-should-decrement-desired-capacity", member.State, group, id)
		status.NeedsPerson = true
		return status
	case !instance.Gone && strings.HasPrefix(member.State, "Terminating:"):
		return is(provider.Terminating, "has not finished terminating: it is %s%s", member.State, hook)
	case instance.Gone, member.Terminating():
		return is(provider.Terminating, "has not finished terminating")
	case member.InService():
		return provider.Status{Lifecycle: provider.InService}
	case member.InHook():
		return is(provider.Pending, "is not yet in service: it is %s%s", member.State, hook)
	case member.Counts():
		return is(provider.Pending, "is not yet in service")
	case member.State != "":
		return is(provider.OutOfService, "still runs, but is %s in group %s", member.State, group)
	case instance.ID != "" && lasted(s.unlistedSince, detachedAfter):
		return is(provider.OutOfService, "still runs, but has left group %s", group)
	}
	return is("", "is not listed in group %s", group)
}

// driftRead says why each of a group's instances has drifted, or "" if it has not.
type driftRead map[string]string

// Drift implements provider.Provider. It fails for an instance that the group does not list, of which nothing can be said.
func (p *Provider) Drift(ctx context.Context, machine provider.Machine) (string, error) {
	g, id := p.groupOf(machine), nodes.InstanceOf(machine.ProviderID)
	read, err := g.read(ctx, restingRead)
	if _, listed := read.Member(id); err == nil && !listed {
		read, err = g.read(ctx, g.waiting())
	}
	if err != nil {
		return "", err
	}
	if _, listed := read.Member(id); !listed {
		return "", fmt.Errorf("group %s does not list instance %s", g.name, id)
	}
	drifted, err := g.drift(ctx, read, restingRead)
	if err != nil || drifted[id] != "" {
		return drifted[id], err
	}
	return g.pooledImageDrift(ctx, read, drifted, id)
}

// drift returns whether each instance in a read of the group has drifted, from
// a shared read.
func (g *group) drift(ctx context.Context, read cloud.Group, maxAge time.Duration) (driftRead, error) {
	covers := func(r driftRead) bool {
		return !slices.ContainsFunc(read.Members, func(m cloud.Member) bool { _, judged := r[m.ID]; return !judged })
	}
	return g.drifted.get(ctx, time.Now().Add(-maxAge), covers, func(driftRead) (driftRead, error) {
		aws, err := g.cloud(ctx, g.zone)
		if err != nil {
			return nil, err
		}
		reasons, err := aws.Drifted(ctx, read)
		all := driftRead{}
		for _, m := range read.Members {
			all[m.ID] = reasons[m.ID]
		}
		return all, err
	})
}
