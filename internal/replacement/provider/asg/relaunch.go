package asg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// When something else ends a command's new instance, as a launch hook does at
// its time-out, the group soon launches another, called the relaunch here.
// Desired capacity can be lowered only once the relaunch has gone too. Berth
// removes it without a decrement, while Launch is suspended. The call is
// therefore safe to repeat, and the lowering then goes on as if there had been
// no relaunch.

// relaunchLimit replaces loweringLimit once there is a relaunch, which may have
// to boot before AWS lets it be terminated.
const relaunchLimit = 2 * time.Minute

// errStillLaunching means that the relaunch cannot be removed yet. It is an
// error only so that the next try gets a back-off.
var errStillLaunching = errors.New("it is still launching")

// removeRelaunch tries to remove the relaunch, for a lowering whose group is
// not an instance short. hopeful reports whether the group may still become
// short, so that the lowering should wait.
func (w terminator) removeRelaunch(ctx context.Context, j *journal, read cloud.Group) (hopeful bool, err error) {
	g := w.group
	if !j.Commands[w.command].launched(w.instance) || len(read.Counted()) != int(read.Desired) {
		return false, nil
	}
	candidates, err := w.launchedLater(ctx, j, read)
	if err != nil {
		return false, err
	}
	// Remove at most one instance, even if a stale read shows the group as it was
	// before that.
	chosen := w.in(j).Lowering.Relaunch
	if chosen != "" {
		candidates = slices.DeleteFunc(candidates, func(m cloud.Member) bool { return m.ID != chosen })
	}
	member, err := g.firstUnused(ctx, candidates)
	if err != nil {
		return false, err
	}
	if member.ID == "" {
		if at := slices.IndexFunc(candidates, func(m cloud.Member) bool { return !m.InService() }); at >= 0 {
			// Wait for it: its launch hook may abandon it too.
			return true, w.inItsPlace(candidates[at], errStillLaunching)
		}
		return false, nil
	}
	if _, err := g.store.update(ctx, w.lowering(func(_ *journal, t *termination) { t.Lowering.Relaunch = member.ID })); err != nil {
		return false, err
	}
	if err := g.remove(ctx, member); err != nil {
		return true, w.inItsPlace(member, err)
	}
	_, err = g.store.update(ctx, w.lowering(func(j *journal, _ *termination) {
		j.record(change{Kind: instanceTerminated, Subject: member.ID})
		j.enter(w.command).note("Berth removed instance %s, which group %s had launched in place of %s", member.ID, g.name, w.instance)
	}))
	return true, err
}

func (w terminator) inItsPlace(relaunch cloud.Member, obstacle error) error {
	return fmt.Errorf("the group has launched %s in place of %s, and %w", relaunch.ID, w.instance, obstacle)
}

// launchedLater returns the members that could be the relaunch. EC2 started
// them after the instance that has ended, and no command uses them.
func (w terminator) launchedLater(ctx context.Context, j *journal, read cloud.Group) ([]cloud.Member, error) {
	aws, err := w.group.cloud(ctx, w.group.zone)
	if err != nil {
		return nil, err
	}
	instances, err := aws.Instances(ctx, with(read.Counted(), w.instance))
	since := instances[w.instance].LaunchedAt
	if err != nil || since.IsZero() {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(read.Members), func(m cloud.Member) bool {
		return !m.Counts() || !instances[m.ID].LaunchedAt.After(since) || j.involves(m.ID)
	}), nil
}

// involves reports whether an instance is a command's old or new one, or was kept by one.
func (j *journal) involves(instance string) bool {
	for _, c := range j.Commands {
		if c.launched(instance) || slices.Contains(c.Instances, instance) {
			return true
		}
	}
	return j.keeps(instance)
}

// firstUnused returns the first member that is safe to terminate without a
// drain: it has no Node, or it is in a launch hook and has no pod that would
// have to move. The result has no ID if there is none.
func (g *group) firstUnused(ctx context.Context, members []cloud.Member) (cloud.Member, error) {
	if len(members) == 0 {
		return cloud.Member{}, nil
	}
	var all corev1.NodeList
	if err := g.cluster.List(ctx, &all); err != nil {
		return cloud.Member{}, fmt.Errorf("listing nodes: %w", err)
	}
	for _, m := range members {
		at := slices.IndexFunc(all.Items, func(n corev1.Node) bool { return nodes.InstanceID(&n) == m.ID })
		if at < 0 {
			return m, nil
		}
		if !m.InHook() {
			continue
		}
		var bound corev1.PodList
		if err := g.cluster.List(ctx, &bound, client.MatchingFields{"spec.nodeName": all.Items[at].Name}); err != nil {
			return cloud.Member{}, fmt.Errorf("listing the pods of node %s: %w", all.Items[at].Name, err)
		}
		if !slices.ContainsFunc(bound.Items, func(p corev1.Pod) bool { return !pods.BelongsToNode(&p) && !pods.Finished(&p) }) {
			return m, nil
		}
	}
	return cloud.Member{}, nil
}

// remove terminates an instance, and leaves desired capacity alone. Its errors
// are worded to continue the sentence in inItsPlace.
func (g *group) remove(ctx context.Context, member cloud.Member) (err error) {
	switch {
	case member.InService():
		err = g.call(ctx, func(aws *cloud.Client) error { return aws.TerminateMember(ctx, member.ID, false) })
	case member.InHook():
		var hooks []cloud.Hook
		if hooks, err = g.hooksAt(ctx, true); err == nil {
			err = g.abandonAtAny(ctx, hooks, member.ID)
		}
	default:
		return errStillLaunching
	}
	if err != nil {
		return fmt.Errorf("it could not be removed: %w", err)
	}
	return nil
}
