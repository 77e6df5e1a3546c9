package asg

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// loweringLimit bounds how long a lowering keeps the group's Launch process
// suspended.
const loweringLimit = time.Minute

// lowering is the record of a separate call to lower desired capacity. It is
// needed when an instance has ended without a decrement, because a launch hook
// abandoned it or something else terminated it.
//
// The call is safe only while the group is an instance short, or the group
// would terminate one of its own choice. So Launch is suspended first, and the
// call waits until a read is sure to show every instance launched before that.
type lowering struct {
	Since time.Time `json:"since"`
	// SuspendedAt is zero until Launch is known to be suspended.
	SuspendedAt time.Time `json:"suspendedAt,omitzero"`
	// Relaunch is the instance that the group launched in place of the ended one.
	// It is set once Berth has chosen to remove it.
	Relaunch string `json:"relaunch,omitempty"`
}

func (l *lowering) overdue() bool {
	if l.Relaunch != "" {
		return time.Since(l.Since) > relaunchLimit
	}
	return time.Since(l.Since) > loweringLimit
}

func belowDesired(read cloud.Group) bool { return len(read.Counted()) < int(read.Desired) }

// lowerDesired advances the lowering, if any, of a command for which of returns
// true. It returns what that waits for.
func (g *group) lowerDesired(ctx context.Context, of func(provider.Command) bool) (wait string, err error) {
	j, err := g.store.load(ctx)
	if err != nil {
		return "", err
	}
	for id, c := range j.Commands {
		for instance, t := range c.Terminations {
			if t.Lowering != nil && of(id) {
				// There is at most one lowering at a time, since it keeps other
				// commands from resizing the group.
				return terminator{group: g, command: id, instance: instance}.lower(ctx)
			}
		}
	}
	return "", nil
}

// lower takes a lowering one step further, under the queue's lock. When that is
// done, it restores the group's settings and lets the next command go.
func (w terminator) lower(ctx context.Context) (wait string, err error) {
	g := w.group
	if !g.queue.tryLock() {
		return w.beingLowered(), nil
	}
	err = g.retries.try("lower for "+w.instance, func() (err error) {
		wait, err = w.lowerStep(ctx)
		return err
	})
	if errors.Is(err, errStillLaunching) {
		wait, err = w.beingLowered()+": "+err.Error(), nil
	}
	if g.queue.unlock(); wait == "" && err == nil {
		g.restoreSettings(ctx, freshRead)
		g.queue.finish(w.place())
	}
	return wait, err
}

func (w terminator) beingLowered() string {
	return fmt.Sprintf("instance %s is being taken off the desired capacity of group %s", w.instance, w.group.name)
}

// lowerStep suspends Launch, waits for reads to catch up, and lowers desired
// capacity if the group is then an instance short. Where that is not safe, it
// leaves desired capacity alone and tells the user.
func (w terminator) lowerStep(ctx context.Context) (wait string, err error) {
	g := w.group
	j, err := g.store.load(ctx)
	if err != nil {
		return "", err
	}
	t, wait := w.in(j), w.beingLowered()
	switch {
	case t.Lowering == nil:
		return "", nil
	case t.Lowering.overdue():
		return "", w.endLowering(ctx, w.leaveDesired)
	case t.Lowering.SuspendedAt.IsZero():
		if err = w.suspendLaunch(ctx); errors.Is(err, cloud.ErrRefused) {
			return "", w.endLowering(ctx, w.leaveDesired)
		}
		return wait, err
	case time.Since(t.Lowering.SuspendedAt) <= readLag:
		return wait, nil
	}
	// The read must have begun after that wait, and after any call of Berth's since.
	read, err := g.read(ctx, min(freshRead, time.Since(t.Lowering.SuspendedAt)-readLag))
	if member, _ := read.Member(w.instance); err != nil || member.Counts() || !j.shownIn(read) {
		return wait, err
	}
	lowered := func(j *journal) { j.moveDesired(-1) }
	if t.Decrements && read.Desired == t.Desired-1 {
		// A call with an unknown outcome has worked.
		return "", w.endLowering(ctx, lowered)
	}
	if j, err = g.store.update(ctx, func(j *journal) { j.observeDesired(read.Desired) }); err != nil {
		return "", err
	}
	if c := j.Commands[w.command]; c == nil || c.Resized != nil || w.in(j).Lowering == nil || read.Desired <= read.Min {
		return "", w.endLowering(ctx, w.leaveDesired)
	}
	if !belowDesired(read) {
		if hopeful, err := w.removeRelaunch(ctx, j, read); hopeful || err != nil {
			return wait, err
		}
		return "", w.endLowering(ctx, w.leaveDesired)
	}
	err = g.setSize(ctx, change{Kind: desiredSet, From: read.Desired, To: read.Desired - 1}, w.lowering(func(_ *journal, t *termination) {
		t.Decrements, t.Desired = true, read.Desired
	}), func(j *journal, outcome error) {
		if outcome == nil {
			w.entry(j).Lowering = nil
			lowered(j)
		}
	})
	if errors.Is(err, cloud.ErrRefused) {
		return "", w.endLowering(ctx, w.leaveDesired)
	}
	return "", err
}

func (w terminator) suspendLaunch(ctx context.Context) error {
	g := w.group
	read, err := g.readSince(ctx, time.Now().Add(-waitingRead))
	if err != nil {
		return err
	}
	j, err := g.store.update(ctx, func(j *journal) { j.recordSuspension(read, launchProcess) })
	if err == nil {
		err = g.suspend(ctx, j, launchProcess)
	}
	if err == nil {
		_, err = g.store.update(ctx, w.lowering(func(_ *journal, t *termination) { t.Lowering.SuspendedAt = time.Now() }))
	}
	return err
}

// lowering wraps an edit so that it applies only while the termination has a
// lowering. Somebody may have deleted the record meanwhile.
func (w terminator) lowering(edit func(*journal, *termination)) func(*journal) {
	return func(j *journal) {
		if w.in(j).Lowering != nil {
			edit(j, w.entry(j))
		}
	}
}

func (w terminator) endLowering(ctx context.Context, outcome func(*journal)) error {
	_, err := w.group.store.update(ctx, w.lowering(func(j *journal, t *termination) {
		t.Lowering = nil
		outcome(j)
	}))
	return err
}

// leaveDesired tells the user that desired capacity was not lowered, or may not have been.
func (w terminator) leaveDesired(j *journal) {
	t := w.in(j)
	if j.enter(w.command).note("%s", w.notLowered(t)); t.Decrements {
		j.Desired = nil
	}
}

func (w terminator) notLowered(t termination) string {
	if t.Abandons {
		return fmt.Sprintf("Berth abandoned the launch of instance %s in group %s, whose desired capacity may be one too high", w.instance, w.group.name)
	}
	return fmt.Sprintf("something else took instance %s out of group %s, whose desired capacity may be one too high", w.instance, w.group.name)
}
