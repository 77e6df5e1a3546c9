package orchestration_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth-k8s/berth/pkg/orchestration"
)

func TestUnrecoverableErrorKeepsItsCause(t *testing.T) {
	err := fmt.Errorf("launching: %w", orchestration.NewUnrecoverableError(errBoom))
	if !orchestration.IsUnrecoverableError(err) || !errors.Is(err, errBoom) || err.Error() != "launching: boom" {
		t.Errorf("got %v", err)
	}
	if orchestration.IsUnrecoverableError(nil) || orchestration.IsUnrecoverableError(errBoom) {
		t.Error("a plain error is unrecoverable")
	}
}

func TestAnUnrecoverableErrorRollsBackAtOnce(t *testing.T) {
	fatal := orchestration.NewUnrecoverableError(errBoom)
	withQueue(t, func(t *testing.T, r *rig) {
		r.observe["new"] = func() (readiness, error) { return readiness{}, fatal }
		wantEnd(t, r.replace(), errBoom)
		r.answers("retire a", progress{}, fatal)
		wantEnd(t, r.add(r.command(nil, "a", "b")), errBoom)
		r.wantCalls("retire b")
		for _, name := range []string{"old", "a", "b"} {
			r.wantCalls("roll back "+name, 0)
			r.wantTainted(name, false)
		}
	})
}

func TestALatePassThatGetsThereSucceeds(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.observe["new"] = func() (readiness, error) { time.Sleep(time.Hour); return isReady, nil }
		cmd := r.replace()
		pass(time.Hour)
		wantEnd(t, cmd, nil)
	})
}

func TestNoDelayPassesTheDeadlineAndTheTimeoutQuotesTheLastError(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.observe["new"] = func() (readiness, error) { return isReady, errBoom }
		cmd := r.command([]string{"new"}, "old")
		cmd.InitializationTimeout = 5 * time.Second
		r.add(cmd)
		pass(time.Minute)
		wantEnd(t, cmd, orchestration.ErrTimedOut)
		r.wantCalls("observe new", 0, 1, 3, 5)
		r.wantCalls("retire old")
		if !strings.HasSuffix(cmd.Err().Error(), ": boom") || !orchestration.IsUnrecoverableError(cmd.Err()) {
			t.Error(cmd.Err())
		}
	})
}

func TestNoTimeoutOutlastsTheDefaultTimeouts(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.is("new", readiness{After: time.Hour})
		r.answers("retire old", progress{After: time.Hour}, nil)
		cmd := r.command([]string{"new"}, "old")
		cmd.InitializationTimeout, cmd.RetireTimeout = orchestration.NoTimeout, orchestration.NoTimeout
		r.add(cmd)
		pass(time.Hour)
		r.is("new", isReady)
		pass(2 * time.Hour)
		wantRunning(t, cmd)
		r.wantCalls("retire old", (2 * time.Hour).Seconds(), (3 * time.Hour).Seconds())
	})
}

func TestAReplacementThatInitializesButIsNeverReadyTimesOut(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.is("new", readiness{Initialized: true, After: time.Hour})
		cmd := r.replace()
		pass(10 * time.Minute)
		wantEnd(t, cmd, orchestration.ErrTimedOut)
	})
}

func TestTheRetireTimeoutRunsFromTheFirstRetire(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.answers("retire old", progress{Reason: "a PDB refuses", After: time.Hour}, nil)
		cmd := r.command([]string{"new"}, "old")
		cmd.InitializationTimeout, cmd.RetireTimeout = 2*time.Second, time.Minute
		r.add(cmd)
		r.is("new", isReady)
		pass(time.Hour)
		r.wantCalls("roll back old", 61)
		if got, want := cmd.Err().Error(), "timed out after 1m0s retiring: a PDB refuses"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestRetiringPausesWhileAReplacementIsUnready(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.is("new", isReady)
		r.answers("retire old", progress{}, nil)
		cmd := r.replace()
		r.is("new", readiness{})
		pass(3 * time.Second)
		if !cmd.Replacements[0].Initialized {
			t.Error("Initialized did not latch")
		}
		r.is("new", readiness{Ready: true})
		pass(time.Second)
		r.wantCalls("retire old", 0, 4)
	})
}

func TestAGoneReplacementHasAGraceOnlyUntilItIsSeen(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.is("unseen", readiness{Gone: true})
		unseen, seen := r.add(r.command([]string{"unseen"}, "a")), r.add(r.command([]string{"seen"}, "b"))
		r.is("seen", readiness{Gone: true, Reason: "it was terminated"})
		pass(time.Minute)
		wantEnd(t, unseen, orchestration.ErrGone)
		wantEnd(t, seen, orchestration.ErrGone)
		r.wantCalls("roll back a", 6)
		r.wantCalls("roll back b", 1)
		if !strings.HasSuffix(seen.Err().Error(), "it was terminated") {
			t.Error(seen.Err())
		}
	})
}

func TestACommittedCommandOnlyGoesForward(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.is("new", isReady)
		r.answers("retire old", progress{Committed: true}, errBoom)
		cmd := r.replace()
		r.is("new", readiness{Gone: true})
		r.answers("retire old", progress{}, nil)
		r.queue.Abort(cmd, errBoom)
		pass(time.Hour)
		wantRunning(t, cmd)
		r.answers("retire old", progress{Done: true}, nil)
		pass(time.Second)
		wantEnd(t, cmd, nil)
		r.wantCalls("observe new", 0)
		r.wantCalls("roll back old")
	})
}

func TestRetireItselfCanFailACommittedCommandAndRetiredCandidatesStayRetired(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.answers("retire b", progress{}, orchestration.NewUnrecoverableError(errBoom))
		wantEnd(t, r.add(r.command(nil, "a", "b")), errBoom)
		r.wantCalls("roll back a")
		r.wantTainted("a", true)
		r.wantTainted("b", false)
	})
}

func TestAbort(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		waiting := r.replace()
		r.queue.Abort(waiting, nil)
		wantEnd(t, waiting, orchestration.ErrAborted)

		early := r.command([]string{"unlaunched"}, "early")
		r.queue.Abort(early, errBoom)
		wantEnd(t, r.add(early), errBoom)
		r.wantCalls("observe unlaunched")

		observing := r.command([]string{"ready"}, "spared")
		r.observe["ready"] = func() (readiness, error) { r.queue.Abort(observing, errBoom); return isReady, nil }
		wantEnd(t, r.add(observing), errBoom)
		r.wantCalls("retire spared")

		committing := r.command(nil, "late")
		r.on("retire late", func() (progress, error) { r.queue.Abort(committing, errBoom); return progress{Committed: true}, nil })
		wantRunning(t, r.add(committing))
		r.wantCalls("roll back late")
	})
}

func TestRollbackAndUntaintingAreRetriedUntilDone(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		r.answers("roll back a", progress{}, orchestration.NewUnrecoverableError(errors.New("refused")))
		cmd := r.add(r.command([]string{"new"}, "a", "b"))
		r.queue.Abort(cmd, errBoom)
		pass(3 * time.Second)
		r.wantTainted("b", false)
		r.answers("roll back a", progress{After: time.Hour}, nil)
		pass(time.Minute)
		r.wantTainted("a", true)

		r.answers("roll back a", progress{Done: true}, nil)
		r.locked(func() { r.patchErr = errors.New("the API server is away") })
		pass(time.Hour)
		wantRunning(t, cmd)
		if !r.queue.HasAny("id-b") {
			t.Error("a candidate was freed before the rollback ended")
		}
		r.locked(func() { r.patchErr = nil })
		pass(10 * time.Second)
		wantEnd(t, cmd, errBoom)
		r.wantTainted("a", false)
		r.wantCalls("roll back a", 0, 1, 3, 7, 3607)
		r.wantCalls("roll back b", 0)
	})
}

func TestACachedNodeFromBeforeTheTaintDoesNotLeaveItOn(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		cmd := r.replace()
		stale := r.node("old")
		stale.Spec.Taints = stale.Spec.Taints[:1]
		check(t, r.Update(t.Context(), r.node("old")))
		r.locked(func() { r.stale = stale })
		r.queue.Abort(cmd, errBoom)
		pass(time.Second)
		wantEnd(t, cmd, errBoom)
		r.wantTainted("old", false)
	})
}

func TestRollbackLeavesAloneNodesThatAreGoneGoingOrAnothers(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		cmd := r.add(r.command([]string{"new"}, "gone", "going", "reused"))
		going, reused := r.node("going"), r.node("reused")
		going.Finalizers, reused.Spec.ProviderID = []string{"example.com/hold"}, "id-another"
		check(t, errors.Join(r.Update(t.Context(), going), r.Update(t.Context(), reused), r.Delete(t.Context(), going), r.Delete(t.Context(), r.node("gone"))))
		r.queue.Abort(cmd, errBoom)
		wantEnd(t, cmd, errBoom)
		r.wantTainted("going", true)
		r.wantTainted("reused", true)
	})
}

func TestARestoredCommandKeepsItsDeadline(t *testing.T) {
	withQueue(t, func(_ *testing.T, r *rig) {
		before := r.replace()
		pass(9 * time.Minute)
		r.stop()
		r.start()
		after := r.command([]string{"new"}, "old")
		after.Restore(before.Checkpoint())
		r.add(after)
		pass(time.Hour)
		r.wantCalls("roll back old", 600)
	})
}

func TestARestoredCommandGoesOnFromItsStage(t *testing.T) {
	withQueue(t, func(t *testing.T, r *rig) {
		now, long := time.Now(), time.Now().Add(-time.Hour)
		restore := func(name string, state readiness, from orchestration.Checkpoint) *orchestration.Command {
			r.is("new-"+name, state)
			cmd := r.command([]string{"new-" + name}, name)
			cmd.Restore(from)
			return r.add(cmd)
		}
		wantEnd(t, restore("draining", readiness{Ready: true}, orchestration.Checkpoint{Started: long, RetireStarted: now}), nil)
		wantEnd(t, restore("lost", readiness{Gone: true}, orchestration.Checkpoint{Started: now, RetireStarted: now}), orchestration.ErrGone)
		wantEnd(t, restore("committed", readiness{Gone: true}, orchestration.Checkpoint{Started: long, RetireStarted: long, Committed: true}), nil)
		wantEnd(t, restore("failed", isReady, orchestration.Checkpoint{Started: now, Failure: errBoom}), errBoom)
		r.wantCalls("observe new-failed")
		r.wantTainted("failed", false)
	})
}
