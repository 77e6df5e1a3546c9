package asg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
)

// raiseDesired launches an instance by raising desired capacity, for a group
// where LaunchInstances cannot be used. That takes no client token and no zone,
// so the new instance has to be identified by comparing the group's members
// with those at the start.
func (w launcher) raiseDesired(ctx context.Context, l *launch, read cloud.Group) (wait string, err error) {
	g := w.group
	wait = "group " + g.name + " has yet to launch an instance"
	newcomers, doubt := l.newcomers(read), ""
	switch {
	case read.Desired == l.Desired && len(newcomers) == 0, l.exceedsDesired(read):
		return wait, w.setDesired(ctx, l, l.Desired, l.Desired+1)
	case read.Desired != l.Desired+1:
		doubt = "something else is scaling the group"
	case len(newcomers) == 0:
		if _, err := w.edit(ctx, func(_ *journal, l *launch) { l.Prepared = true }); err != nil {
			return "", err
		}
		if failure := g.failedActivity(ctx, l.StartedAt); failure != "" {
			wait += ": " + failure
		}
		return wait, nil
	case l.CalledAt.IsZero():
		doubt = "something else has launched an instance"
	default:
		// If there are several new members, the others replace some other instance,
		// and any of them will do. Prefer the requested zone. Whether the pods can
		// run in another zone is checked later on the node, and if they cannot the
		// rollback removes it.
		chosen := newcomers[max(0, slices.IndexFunc(newcomers, func(m cloud.Member) bool { return m.Zone == l.Zone }))]
		_, err := w.edit(ctx, func(j *journal, l *launch) {
			if j.adopt(l, chosen.ID); chosen.Zone != l.Zone {
				l.LandedIn = chosen.Zone
			}
		})
		return "", err
	}
	return "", w.abandon(ctx, l, read, fmt.Sprintf("cannot tell which instance of group %s is the replacement: %s", g.name, doubt))
}

// setDesired sets desired capacity for a launch, and records in the launch when
// a call may last have taken effect.
func (w launcher) setDesired(ctx context.Context, l *launch, from, to int32) error {
	return w.group.setSize(ctx, change{Kind: desiredSet, From: from, To: to}, w.editing(func(_ *journal, now *launch) {
		now.Prepared, now.CalledAt = true, time.Now()
	}), func(j *journal, outcome error) {
		w.editing(func(_ *journal, now *launch) {
			if now.CalledAt = time.Now(); withoutEffect(outcome) {
				now.CalledAt = l.CalledAt
			}
		})(j)
	})
}

// failedActivity describes a scaling activity that has failed since the given
// time, or returns "". It only adds detail to a message, so it ignores errors.
func (g *group) failedActivity(ctx context.Context, since time.Time) string {
	notBefore := time.Now().Add(-2 * g.waiting())
	if since.After(notBefore) {
		notBefore = since
	}
	failure, _ := g.activity.get(ctx, notBefore, nil, func(string) (string, error) {
		aws, err := g.cloud(ctx, g.zone)
		if err != nil {
			return "", err
		}
		// AWS gives its times to the millisecond or the second.
		return aws.FailedActivity(ctx, g.name, since.Truncate(time.Second))
	})
	return failure
}

// putBack withdraws a launch that raised desired capacity: it lowers desired
// capacity again if no instance has appeared.
func (w launcher) putBack(ctx context.Context, j *journal, read cloud.Group) (wait string, err error) {
	l := w.in(j)
	wait = "desired capacity is being put back"
	switch raised := read.Desired - l.Desired; {
	case len(l.newcomers(read)) > 0, raised != 0 && raised != 1, read.Name == "":
		return w.advance(ctx, j, read)
	case raised == 1:
		// Suspend Terminate first. If the instance has just appeared, lowering
		// desired capacity would make the group terminate an instance of its own
		// choice.
		if j, err = w.edit(ctx, func(j *journal, l *launch) { l.PutsBack = true; j.recordSuspension(read, terminateProcess) }); err != nil {
			return "", err
		}
		if err = w.group.suspend(ctx, j, terminateProcess); err == nil {
			err = w.setDesired(ctx, l, read.Desired, l.Desired)
		}
		if errors.Is(err, cloud.ErrRefused) {
			return "", w.abandon(ctx, l, read, fmt.Sprintf("the launch could not be withdrawn: %v", err))
		}
		return wait, err
	case time.Since(l.CalledAt) <= readLag:
		// Until then a read may miss an instance that came just before desired capacity went back.
		return wait, nil
	}
	return "", w.end(ctx, notLaunched, withdrawn)
}
