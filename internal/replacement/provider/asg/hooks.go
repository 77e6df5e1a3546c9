package asg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// hooksRead is how old a list of hooks, or AWS's refusal to give one, may be.
const hooksRead = time.Minute

// hooksAt returns the hooks that hold a new instance, or those that hold a terminating one.
func (g *group) hooksAt(ctx context.Context, launch bool) ([]cloud.Hook, error) {
	read, err := g.hooks.get(ctx, time.Now().Add(-hooksRead), nil, func(optional[[]cloud.Hook]) (read optional[[]cloud.Hook], _ error) {
		aws, err := g.cloud(ctx, g.zone)
		if err != nil {
			return read, err
		}
		if read.value, read.err = aws.Hooks(ctx, g.name); errors.Is(read.err, cloud.ErrRefused) {
			return read, nil
		}
		return read, read.err
	})
	return slices.DeleteFunc(slices.Clone(read.value), func(h cloud.Hook) bool { return h.AtLaunch != launch }), errors.Join(err, read.err)
}

// describeHooks continues a sentence about a waiting instance. It only adds detail, so it reports no error.
// AWS does not say which of several hooks have let go of an instance already.
func (g *group) describeHooks(ctx context.Context, launch bool) string {
	hooks, _ := g.hooksAt(ctx, launch)
	if len(hooks) == 0 {
		return ", held by a lifecycle hook"
	}
	return ", held by " + nameHooks(hooks)
}

// suspectHooks continues a sentence about a new instance that has ended before it was in service. It reports no error either.
func (g *group) suspectHooks(ctx context.Context) string {
	hooks, _ := g.hooksAt(ctx, true)
	if len(hooks) == 0 {
		return ""
	}
	return "; it was never seen in service, so " + nameHooks(hooks) + " may have abandoned it"
}

func nameHooks(hooks []cloud.Hook) string {
	names := make([]string, len(hooks))
	for i, h := range hooks {
		names[i] = fmt.Sprintf("%s (time-out %s)", h.Name, h.Timeout)
	}
	return "lifecycle hook " + strings.Join(names, " or ")
}

func (c *command) launched(instance string) bool {
	for _, l := range c.Launches {
		if l.Instance == instance {
			return true
		}
	}
	return false
}

// abandonLaunch ends a new instance of the command's that a launch hook holds, after the group has refused to terminate
// it. The hook would abandon it too, but only after an hour by default, and the group would then launch another.
func (w terminator) abandonLaunch(ctx context.Context, read cloud.Group, refusal string) (provider.Termination, error) {
	g := w.group
	giveUp := func(cause error) (provider.Termination, error) {
		defer g.restoreSettings(ctx, g.waiting())
		return w.takeBack(ctx, fmt.Sprintf("%s; it waits in a launch hook, which Berth could not abandon: %v", refusal, cause), errors.Is(cause, cloud.ErrDenied))
	}
	hooks, err := g.hooksAt(ctx, true)
	if err != nil {
		return giveUp(err)
	}
	// The lock keeps anybody from resuming Launch, after an earlier try, just as this one relies on it.
	if !g.queue.tryLock() {
		return w.takeBack(ctx, g.locked(), false)
	}
	j, err := g.store.update(ctx, func(j *journal) {
		t := w.entry(j)
		j.retract(t.changes(w.instance)...)
		t.Abandons, t.Decrements = true, false
		j.intend(t.changes(w.instance)...)
		j.recordSuspension(read, launchProcess)
	})
	if g.queue.unlock(); err != nil {
		return provider.Termination{}, err
	}
	if err := g.suspend(ctx, j, launchProcess); err != nil {
		return giveUp(err)
	}
	outcome := g.abandonAtAny(ctx, hooks, w.instance)
	switch {
	case outcome == nil:
		return w.accept(ctx, read)
	case withoutEffect(outcome):
		return giveUp(outcome)
	}
	_, err = g.store.update(ctx, func(j *journal) { j.record(w.in(j).changes(w.instance)...) })
	return provider.Termination{}, errors.Join(outcome, err)
}

// abandonAtAny tries the hooks in turn, until a call has or may have taken effect.
func (g *group) abandonAtAny(ctx context.Context, hooks []cloud.Hook, instance string) error {
	outcome := errors.New("the group lists no launch hook")
	for _, hook := range hooks {
		outcome = g.call(ctx, func(aws *cloud.Client) error { return aws.AbandonLaunch(ctx, g.name, hook.Name, instance) })
		if !withoutEffect(outcome) {
			break
		}
	}
	return outcome
}
