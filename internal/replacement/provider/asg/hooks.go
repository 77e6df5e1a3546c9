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

// hooksRead is how long the list of lifecycle hooks, or AWS's refusal to give
// it, is cached.
const hooksRead = time.Minute

// hooksAt returns the group's launch hooks if launch is true, and otherwise its
// termination hooks.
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

// describeHooks returns a phrase that names the lifecycle hooks which may be
// holding an instance. AWS does not say which of several hooks have already
// been completed, so it names them all. It only adds detail to a message, so it
// ignores errors.
func (g *group) describeHooks(ctx context.Context, launch bool) string {
	hooks, _ := g.hooksAt(ctx, launch)
	if len(hooks) == 0 {
		return ", held by a lifecycle hook"
	}
	return ", held by " + nameHooks(hooks)
}

// suspectHooks returns a phrase that names the launch hooks which may have
// abandoned a new instance that ended before it was in service. It returns ""
// if there are none, and ignores errors.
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

// abandonLaunch terminates a command's new instance by abandoning the launch
// hook that holds it, after the group has refused to terminate it. The hook
// would abandon it by itself, but by default only after an hour, and the group
// would then launch another.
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
	// Take the lock, so that a restore left over from an earlier try cannot
	// resume Launch just as this try relies on its being suspended.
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

// abandonAtAny tries to abandon an instance's launch at each hook in turn,
// until a call has or may have taken effect.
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
