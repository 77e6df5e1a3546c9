package lease_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"

	"github.com/berth-k8s/berth/internal/kube/lease"
)

func newLock(s *server) (*lease.Lock, *link) { return newTimedLock(s, timing) }

func newTimedLock(s *server, timing lease.Timing) (*lease.Lock, *link) {
	c := &link{server: s}
	return lease.NewLock(c, "kube-system", shared, lease.NewIdentity(), timing), c
}

func TestLockGoesStaleAtTheDeadlineAndASecondTermFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock, c := newLock(newServer())
		p := start(t, lock, 0)
		pass(time.Minute)
		c.down.Store(true)
		pass(timing.RenewDeadline)
		p.wantActing(1)
		pass(1)
		p.wantFenced()
		pass(timing.RetryPeriod)
		p.wantIdle()

		c.down.Store(false)
		pass(timing.RetryPeriod)
		p.wantActing(2)
	})
}

func TestLeaseIsKeptUntilWorkHasStoppedAndThenReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		first, _ := newLock(s)
		second, _ := newLock(s)
		old, next := start(t, first, time.Minute), start(t, second, 0)
		old.stop()
		pass(time.Minute - 1)
		old.wantActing(1)
		next.wantIdle()
		pass(1)
		old.wantIdle()
		next.wantActing(1)
	})
}

func TestLeaseThatCannotBeRenewedIsLeftToRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, identity := newServer(), lease.NewIdentity()
		c := &link{server: s}
		p := start(t, lease.NewLock(c, "kube-system", shared, identity, timing), 5*time.Second)
		c.noRenewals.Store(true)
		pass(timing.Duration)
		p.wantIdle()
		s.wantHolder(t, identity)
	})
}

func TestRivalsLeaseIsNeitherOverwrittenNorReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		lock, _ := newLock(s)
		p := start(t, lock, 0)
		s.renew(upstream, 0)
		pass(timing.RetryPeriod)
		p.wantFenced()
		pass(timing.RenewDeadline + time.Second)
		p.wantIdle()
		s.wantHolder(t, upstream)
	})
}

func TestRivalThatCameAndWentUnseenEndsTheTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		lock, _ := newLock(s)
		p := start(t, lock, 0)
		s.renew(upstream, 0)
		s.renew("", 0)
		pass(timing.RetryPeriod)
		p.wantFenced()
		pass(timing.RenewDeadline + timing.RetryPeriod)
		p.wantActing(2)
	})
}

func TestFailedWorkEndsTheRunAndReleasesTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, failed := newServer(), errors.New("failed")
		lock, _ := newLock(s)
		if err := lock.Run(logr.NewContext(t.Context(), logr.Discard()), func(context.Context) error { return failed }); !errors.Is(err, failed) {
			t.Errorf("got %v", err)
		}
		s.wantHolder(t, "")
	})
}

// underParent returns a lock on the shared lease, and the lock that it depends on.
func underParent(s *server, timing lease.Timing) (lock, parent *lease.Lock, parentLink *link) {
	parentLink = &link{server: s}
	parent = lease.NewLock(parentLink, "kube-system", "berth", lease.NewIdentity(), timing)
	return parent.Child(shared), parent, parentLink
}

func TestFencedBerthIsRelievedWithoutWaitingOutASecondLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		oldLock, oldParent, oldLink := underParent(s, timing)
		start(t, oldParent, 0)
		old := start(t, oldLock, 0)
		lock, parent, _ := underParent(s, timing)
		start(t, parent, 0)
		next := start(t, lock, 0)
		pass(2 * time.Minute)
		old.wantActing(1)
		next.wantIdle()

		// The old process goes on renewing the shared lease, so waiting for that would never end.
		oldLink.cutOff.Store("berth")
		pass(timing.RenewDeadline + 1)
		old.wantFenced()
		// Here the two locks are sought side by side, so the second may notice only at its next try that the first is won.
		pass(timing.Duration - timing.RenewDeadline + timing.RetryPeriod)
		next.wantActing(1)
		pass(2 * time.Minute)
		next.wantActing(1)
		old.wantIdle()
	})
}

func TestUpstreamsLeaseIsAlwaysWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.renew(upstream, 0)
		lock, parent, _ := underParent(s, defaults)
		start(t, parent, 0)
		p := start(t, lock, 0)
		s.renewFor(2*time.Minute, upstream, 0)
		pass(timing.Duration - timing.RetryPeriod - time.Second)
		if p.wantIdle(); p.sessions.Load() != 0 {
			t.Fatal("work ran beside upstream")
		}
		pass(time.Second)
		p.wantActing(1)
	})
}

func TestTimingThatCouldLetTwoProcessesActIsRefused(t *testing.T) {
	for periods, valid := range map[lease.Timing]bool{
		timing: true, defaults: true,
		{Duration: 30 * time.Second, RenewDeadline: 15 * time.Second}:                              false,
		{Duration: 30 * time.Second, RenewDeadline: 6 * time.Second, RetryPeriod: 5 * time.Second}: false,
		{Duration: 15 * time.Second, RenewDeadline: 15 * time.Second, RetryPeriod: time.Second}:    false,
	} {
		if err := periods.Validate(); (err == nil) != valid {
			t.Errorf("%+v: got %v", periods, err)
		}
	}
}
