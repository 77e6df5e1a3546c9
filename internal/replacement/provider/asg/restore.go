package asg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
)

// obstacle says what has not been restored, and why.
type obstacle struct {
	kind obstacleKind
	text string
}

type obstacleKind int

const (
	// obstacleBusy is another command's call or a stale read, which will pass.
	obstacleBusy obstacleKind = iota
	// obstacleError is an error that may go away by itself.
	obstacleError
	// obstacleLasting stays until somebody changes the group or Berth's
	// permissions.
	obstacleLasting
)

func obstacleOf(what string, err error) []obstacle {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cloud.ErrRefused):
		return []obstacle{{obstacleLasting, fmt.Sprintf("%s: %v", what, err)}}
	}
	return []obstacle{{obstacleError, fmt.Sprintf("%s: %v", what, err)}}
}

// unneededProcesses returns the processes that Berth has suspended, and that no command relies on any more.
func (j *journal) unneededProcesses() []string {
	processes := j.Suspended
	if j.anyLaunch(func(l *launch) bool {
		return l.needsTerminateSuspended() || l.State == noRoom && !j.terminated(l.Instance)
	}) {
		processes = without(processes, terminateProcess)
	}
	if j.anyTermination(func(_ string, t *termination) bool { return t.Lowering != nil || t.State == inDoubt && t.Abandons }) {
		processes = without(processes, launchProcess)
	}
	if j.anyLaunch((*launch).adds) {
		processes = without(processes, rebalanceProcess)
	}
	return processes
}

func (j *journal) mayLowerMax() bool { return j.MaxSize != nil && !j.launching() }

func (j *journal) hasSettingsToRestore() bool {
	return len(j.unneededProcesses()) > 0 || j.mayLowerMax()
}

// restore undoes the changes to the group that no command needs any more. It
// returns what it could not undo, and stores that for the ScalingGroupRestore's
// status.
func (g *group) restore(ctx context.Context) ([]obstacle, error) {
	j, err := g.store.load(ctx)
	if err != nil {
		return nil, err
	}
	// Run these in parallel: they do not depend on each other, and a command is
	// waiting to finish.
	instances := j.unneededProtection()
	found := make([][]obstacle, 1+len(instances))
	var restoring sync.WaitGroup
	for i, id := range instances {
		restoring.Go(func() { found[1+i] = g.unprotect(ctx, id) })
	}
	found[0] = g.restoreSettings(ctx, freshRead)
	restoring.Wait()

	obstacles := slices.Concat(found...)
	if !slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.kind == obstacleBusy }) {
		_, err = g.store.update(ctx, func(j *journal) { j.Overdue = describe(obstacles) })
	}
	return obstacles, err
}

func describe(obstacles []obstacle) string {
	texts := make([]string, len(obstacles))
	for i, o := range obstacles {
		texts[i] = o.text
	}
	return strings.Join(texts, "; ")
}

// resumeTerminate resumes the Terminate process as soon as no launch needs it
// suspended.
func (g *group) resumeTerminate(ctx context.Context) {
	needsRestore := func() bool {
		j, err := g.store.load(ctx)
		return err == nil && slices.Contains(j.unneededProcesses(), terminateProcess)
	}
	if needsRestore() && g.queue.tryLock() {
		defer g.queue.unlock()
		if needsRestore() {
			g.resume(ctx, []string{terminateProcess})
		}
	}
}

// restoreSettings resumes processes and lowers MaxSize, as far as that is safe now.
func (g *group) restoreSettings(ctx context.Context, maxAge time.Duration) []obstacle {
	const what = "its processes or MaxSize are not yet restored"
	if j, err := g.store.load(ctx); err != nil || !j.hasSettingsToRestore() {
		return obstacleOf(what, err)
	}
	if !g.queue.tryLock() {
		return []obstacle{{obstacleBusy, g.locked()}}
	}
	defer g.queue.unlock()
	j, err := g.store.load(ctx)
	if err != nil {
		return obstacleOf(what, err)
	}
	var obstacles []obstacle
	if j.mayLowerMax() {
		obstacles = g.lowerMax(ctx, maxAge)
	}
	processes := j.unneededProcesses()
	if slices.Contains(processes, rebalanceProcess) && !j.WasUneven {
		if uneven := g.checkZones(ctx); uneven != nil {
			processes, obstacles = without(processes, rebalanceProcess), append(obstacles, uneven...)
		}
	}
	return append(obstacles, g.resume(ctx, processes)...)
}

// checkZones returns an obstacle if AZRebalance must stay suspended. With
// uneven zones it would terminate some node without draining it.
func (g *group) checkZones(ctx context.Context) []obstacle {
	const what = rebalanceProcess + " stays suspended"
	// A read from just before a termination is good enough, since corrected
	// applies the termination to it.
	read, err := g.readSince(ctx, time.Now().Add(-waitingRead))
	if err != nil {
		return obstacleOf(what, err)
	}
	j, err := g.store.load(ctx)
	if err == nil && (!j.listsLaunched(read) || j.corrected(read).Uneven()) {
		read, err = g.read(ctx, g.waiting())
	}
	switch {
	case err != nil:
		return obstacleOf(what, err)
	case !j.listsLaunched(read), j.resizing():
		return []obstacle{{obstacleBusy, g.notShown()}}
	case j.corrected(read).Uneven():
		return []obstacle{{obstacleLasting, what + " until the zones are even, since it would terminate a node without draining it"}}
	}
	return nil
}

// resume resumes processes that Berth has suspended, and takes them out of the
// journal.
func (g *group) resume(ctx context.Context, processes []string) []obstacle {
	if len(processes) == 0 {
		return nil
	}
	names := strings.Join(processes, " and ")
	return obstacleOf(names+" could not be resumed", g.retries.try("resume "+names, func() error {
		err := g.call(ctx, func(aws *cloud.Client) error { return aws.Resume(ctx, g.name, processes) })
		// A refusal is harmless if the processes are not suspended. Berth may have
		// lacked the permission to suspend them, or the group may have been
		// deleted.
		if errors.Is(err, cloud.ErrRefused) {
			read, failed := g.read(ctx, freshRead)
			if j, unloaded := g.store.load(ctx); failed == nil && unloaded == nil && j.shownIn(read) &&
				len(without(processes, read.Suspended...)) == len(processes) && (read.Name != "" || g.deleted()) {
				err = nil
			}
		}
		if err != nil {
			return err
		}
		_, err = g.store.update(ctx, func(j *journal) {
			j.Suspended = without(j.Suspended, processes...)
			for _, process := range processes {
				j.record(change{Kind: processResumed, Subject: process})
			}
		})
		return err
	}))
}

// lowerMax lowers MaxSize towards its original value, but not below the group's
// size. Any lower, and AWS would terminate an instance of its own choice.
func (g *group) lowerMax(ctx context.Context, maxAge time.Duration) []obstacle {
	const what = "MaxSize could not be lowered"
	read, err := g.read(ctx, maxAge)
	if err != nil {
		return obstacleOf(what, err)
	}
	j, err := g.store.load(ctx)
	switch {
	case err != nil, j.MaxSize == nil:
		return obstacleOf(what, err)
	case !j.shownIn(read), read.Name == "" && !g.deleted():
		return []obstacle{{obstacleBusy, g.notShown()}}
	case !j.MaxSize.explains(read.Max):
		_, err := g.store.update(ctx, func(j *journal) { j.leaveMax(g.name, read) })
		return obstacleOf(what, err)
	}
	original := j.MaxSize.Original
	size := max(read.Desired, int32(len(read.Counted())))
	if read.LaunchesFirst {
		// Such a group may run instances beyond desired capacity by itself, and
		// MaxSize does not limit those.
		size = read.Desired
	}
	target := min(max(original, size), read.Max)
	if target < read.Max {
		if err := g.retries.try("lower MaxSize", func() error { return g.setMax(ctx, read.Max, target) }); err != nil {
			return obstacleOf(what, err)
		}
	}
	if target-j.surplus() > original {
		return []obstacle{{obstacleLasting, fmt.Sprintf("MaxSize stays above its original %d until the group has shrunk, since the group has grown into it", original)}}
	}
	return nil
}

// leaveMax forgets that Berth raised MaxSize, once the group's MaxSize is no
// longer a value that Berth set. If somebody else changed it, the commands get
// a note.
func (j *journal) leaveMax(group string, read cloud.Group) {
	raised := j.MaxSize
	j.MaxSize = nil
	// If a call of Berth's had an unknown outcome, the original value is probably
	// its result, and needs no note.
	if raised == nil || read.Name == "" || read.Max == raised.Original && raised.From != raised.To {
		return
	}
	for _, c := range j.Commands {
		if len(c.Launches) > 0 {
			c.note("something else changed the MaxSize of group %s to %d meanwhile, and Berth leaves it so", group, read.Max)
		}
	}
}
