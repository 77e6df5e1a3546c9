package asg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// searchPause is the least time between two repeats of a withdrawn launch's
// call, which are made to learn whether a new instance came from it.
const searchPause = 15 * time.Second

// withdrawn is the failure of a launch that ended only because it was no longer wanted.
const withdrawn = "the launch was withdrawn"

// Withdraw implements provider.Provider. Repeating LaunchInstances with its token is the only way to learn what an
// earlier call made, so this may start an instance. If the repeat fails too, the group gets its processes back, and
// Withdraw watches it for five minutes more.
func (p *Provider) Withdraw(ctx context.Context, request provider.LaunchRequest) (provider.Launch, error) {
	w := launcher{p.groupOf(request.Like), request.Command, request.Token}
	return w.run(ctx, "withdraw", func(j *journal) (provider.Launch, error) {
		switch l := w.in(j); {
		case l == nil:
			w.group.queue.leave(w.place())
			return provider.Launch{State: provider.NotLaunched}, nil
		case !l.open():
			return provider.Launch{}, nil
		}
		wait, err := w.withdraw(ctx, true)
		return provider.Launch{Message: wait}, err
	}, withdrawalResult)
}

func withdrawalResult(l *launch) provider.Launch {
	switch l.State {
	case launched, noRoom:
		return provider.Launch{State: provider.Launched}
	case notLaunched:
		if l.Failure == withdrawn {
			return provider.Launch{State: provider.NotLaunched}
		}
		return provider.Launch{State: provider.NotLaunched, Message: l.Failure}
	}
	return provider.Launch{}
}

// withdraw takes an open launch one step towards a known outcome. Unless
// mayRepeat is set it does not repeat LaunchInstances, which could start an
// instance that nobody would remove.
func (w launcher) withdraw(ctx context.Context, mayRepeat bool) (wait string, err error) {
	g := w.group
	j, err := w.edit(ctx, func(*journal, *launch) {})
	if err != nil {
		return "", err
	}
	if w.in(j).State == searching {
		if wait, err = w.search(ctx, j, mayRepeat); wait != "" || err != nil {
			return wait, err
		}
	}
	if !g.queue.tryLock() {
		return g.locked(), nil
	}
	defer g.queue.unlock()
	if j, err = w.edit(ctx, func(*journal, *launch) {}); err != nil || w.in(j).State != launching {
		return "", err
	}
	l := w.in(j)
	if l.CalledAt.IsZero() && l.Instance == "" {
		return "", w.end(ctx, notLaunched, withdrawn)
	}
	read, err := g.read(ctx, g.waiting())
	switch {
	case err != nil:
	case !j.shownIn(read):
		return g.notShown(), nil
	case l.Instance == "" && l.ByDesiredCapacity:
		return w.putBack(ctx, j, read)
	case l.Instance != "" || mayRepeat && (l.SearchUntil.IsZero() || time.Now().Before(l.SearchUntil)):
		wait, err = w.advance(ctx, j, read)
	case time.Since(l.CalledAt) <= readLag:
		return g.notShown(), nil
	default:
		return "", w.abandon(ctx, l, read, "the outcome of the launch in group "+g.name+" is unknown")
	}
	// Keep trying for now after a refusal, which advance deals with, and after an
	// early failure, which may pass or have made an instance that reads do not
	// show yet.
	if err == nil || errors.Is(err, cloud.ErrRefused) && read.Name != "" || time.Since(l.StartedAt) <= readLag {
		return wait, err
	}
	return w.stepAside(ctx, read, err)
}

// stepAside stops a withdrawn launch from blocking the group when AWS keeps
// failing its calls. The launch moves to the state searching, or to noRoom if
// its instance is known.
func (w launcher) stepAside(ctx context.Context, read cloud.Group, cause error) (wait string, err error) {
	j, err := w.edit(ctx, func(*journal, *launch) {})
	if err != nil {
		return "", err
	}
	if l := w.in(j); l.Instance == "" && !l.ByDesiredCapacity {
		if err := w.raiseDesiredIfExceeded(ctx, l, read); err != nil {
			return "", err
		}
	}
	j, err = w.edit(ctx, func(j *journal, l *launch) {
		switch {
		case l.State != launching:
		case l.Instance != "":
			l.State, l.Failure, j.Desired = noRoom, cause.Error(), nil
		case !l.ByDesiredCapacity:
			l.State, l.Failure, l.Prepared = searching, cause.Error(), false
			l.SearchUntil = cmp.Or(l.SearchUntil, time.Now().Add(listingLag))
		}
	})
	if err != nil || w.in(j).State == launching {
		return "", cmp.Or(err, cause)
	}
	w.group.queue.finish(w.place())
	return w.watching(w.in(j)), nil
}

func (w launcher) watching(l *launch) string {
	return fmt.Sprintf("group %s has its processes back, and is being watched in case the failed launch made an instance after all (%s)", w.group.name, l.Failure)
}

// search watches the group for an instance that a withdrawn launch may have
// made. If one appears in the launch's zone, the launch queues again and
// returns to the state launching, to find out whether that is its own. If none
// has appeared when time is up, the launch ends.
func (w launcher) search(ctx context.Context, j *journal, mayRepeat bool) (wait string, err error) {
	g, l := w.group, w.in(j)
	over := !mayRepeat || !time.Now().Before(l.SearchUntil)
	read, err := g.read(ctx, waitingRead)
	if err != nil && !over {
		return "", err
	}
	suspect := slices.ContainsFunc(l.newcomers(read), func(m cloud.Member) bool { return m.Zone == l.Zone })
	switch {
	case over && !suspect:
		return "", w.end(ctx, notLaunched, l.Failure)
	case !suspect, !over && time.Since(l.CalledAt) < searchPause:
		g.queue.leave(w.place())
		return w.watching(l), nil
	}
	if first, _ := g.queue.enter(w.place()); !first {
		return g.busy(), nil
	}
	j, err = w.edit(ctx, func(j *journal, l *launch) {
		if !j.resizing() && l.State == searching {
			l.State = launching
		}
	})
	if err != nil || w.in(j).State == launching {
		return "", err
	}
	return g.busy(), nil
}

// abandon ends a launch that has no instance known to be its own. An earlier
// call may still have made one, so if the group has changed, the user is told
// to check its desired capacity.
func (w launcher) abandon(ctx context.Context, l *launch, read cloud.Group, failure string) error {
	if err := w.raiseDesiredIfExceeded(ctx, l, read); err != nil {
		return err
	}
	_, err := w.edit(ctx, func(j *journal, now *launch) {
		if l.mayHaveLaunched(read) {
			j.Commands[w.command].note("Berth terminated nothing; the desired capacity of group %s was %d before, and needs a look", w.group.name, l.Desired)
			j.Desired = nil
		}
		now.State, now.Failure, now.Others = notLaunched, failure, nil
	})
	return err
}

// raiseDesiredIfExceeded raises desired capacity if the group has an extra
// instance that the launch may have made, so that the group has no reason to
// scale in.
func (w launcher) raiseDesiredIfExceeded(ctx context.Context, l *launch, read cloud.Group) error {
	if l.CalledAt.IsZero() || !l.exceedsDesired(read) {
		return nil
	}
	err := w.group.setSize(ctx, change{Kind: desiredSet, From: read.Desired, To: read.Desired + 1}, func(*journal) {}, func(*journal, error) {})
	if errors.Is(err, cloud.ErrRefused) {
		return nil
	}
	return err
}

// mayHaveLaunched reports whether the group has changed in a way that an earlier call of the launch could explain.
func (l *launch) mayHaveLaunched(read cloud.Group) bool {
	return !l.CalledAt.IsZero() && (read.Desired != l.Desired || len(l.newcomers(read)) > 0)
}

// newcomers returns the members that have appeared since the launch began, and
// that are not known to come from another launch.
func (l *launch) newcomers(read cloud.Group) []cloud.Member {
	others := sets.New(l.Others...)
	return slices.DeleteFunc(slices.Clone(read.Members), func(m cloud.Member) bool { return !m.Counts() || others.Has(m.ID) })
}

// exceedsDesired reports whether the group has gained an instance that its
// desired capacity does not allow for.
func (l *launch) exceedsDesired(read cloud.Group) bool {
	return read.Desired == l.Desired && int32(len(read.Counted())) > max(l.Desired, l.Counted)
}
