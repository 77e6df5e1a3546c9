package lease_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/berth-k8s/berth/internal/kube/lease"
)

// safetyMargin is the least time from a leader's last change to its successor's start.
const safetyMargin = 15 * time.Second

// replica holds Berth's own lease, and seeks the shared one only then, as the controller does.
type replica struct {
	*link
	lock     *lease.Lock
	stop     context.CancelFunc
	started  atomic.Pointer[time.Time]
	sessions atomic.Int32
}

func startReplica(t *testing.T, s *server, timing lease.Timing) *replica {
	lock, parent, link := underParent(s, timing)
	ctx, stop := context.WithCancel(logr.NewContext(t.Context(), logr.Discard()))
	r := &replica{link: link, lock: lock, stop: stop}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		err := parent.Hold(ctx, func(ctx context.Context) error {
			return lock.Run(ctx, func(ctx context.Context) error {
				r.started.Store(new(time.Now()))
				r.sessions.Add(1)
				<-ctx.Done()
				return nil
			})
		})
		if err != nil {
			t.Error(err)
		}
	})
	synctest.Wait()
	return r
}

// changeUntilFenced makes changes without a pause, and returns when the last one was admitted.
func (r *replica) changeUntilFenced(t *testing.T) (last time.Time) {
	for r.lock.Admit(t.Context()) == nil {
		last = time.Now()
		pass(10 * time.Millisecond)
	}
	return last
}

func (r *replica) wantInCharge(t *testing.T) {
	t.Helper()
	if err := r.lock.Admit(t.Context()); err != nil || r.sessions.Load() != 1 {
		t.Fatalf("in session %d the fence says %v; want to act in the first", r.sessions.Load(), err)
	}
}

// atEachPhase runs a test from several moments between two renewals.
func atEachPhase(t *testing.T, test func(t *testing.T, phase time.Duration)) {
	for phase := time.Millisecond; phase < defaults.RetryPeriod; phase += 700 * time.Millisecond {
		t.Run(phase.String(), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, time.Minute+phase) }) })
	}
}

func TestStandbysTakeBothLeasesTheMomentThatTheyAreReleased(t *testing.T) {
	atEachPhase(t, func(t *testing.T, phase time.Duration) {
		s := newServer()
		leader := startReplica(t, s, defaults)
		next, last := startReplica(t, s, defaults), startReplica(t, s, defaults)
		pass(phase)
		leader.stop()
		synctest.Wait()
		if next.sessions.Load() == 0 {
			next, last = last, next
		}
		next.wantInCharge(t)
		if last.sessions.Load() != 0 {
			t.Fatal("both standbys have started")
		}
		next.stop()
		synctest.Wait()
		last.wantInCharge(t)
	})
}

func TestSuccessorStartsWithinTheDurationAndAMarginAfterTheLastChange(t *testing.T) {
	for _, pair := range [][2]lease.Timing{{defaults, defaults}, {timing, defaults}, {defaults, timing}} {
		t.Run(fmt.Sprint(pair[0].Duration, " to ", pair[1].Duration), func(t *testing.T) {
			atEachPhase(t, func(t *testing.T, phase time.Duration) {
				s := newServer()
				old, next := startReplica(t, s, pair[0]), startReplica(t, s, pair[1])
				pass(phase)
				old.wantInCharge(t)
				synctest.Wait()
				old.down.Store(true)
				cutOff := time.Now()
				lastChange := old.changeUntilFenced(t)
				pass(time.Until(cutOff.Add(pair[0].Duration)))
				next.wantInCharge(t)
				if got := next.started.Load().Sub(lastChange); got < safetyMargin {
					t.Errorf("the successor started %s after the last change", got)
				}
			})
		})
	}
}

// AWS's controller and earlier versions of Berth run client-go's elector alone. It polls fast here, which is its worst case.
func TestPlainElectorKeepsTheMarginOnEitherLease(t *testing.T) {
	for _, name := range []string{"berth", shared} {
		t.Run(name, func(t *testing.T) {
			atEachPhase(t, func(t *testing.T, phase time.Duration) {
				s := newServer()
				old := startReplica(t, s, defaults)
				plain := &resourcelock.LeaseLock{Client: &link{server: s}, LockConfig: resourcelock.ResourceLockConfig{Identity: upstream}}
				plain.LeaseMeta.Name = name
				started := make(chan time.Time, 1)
				var running sync.WaitGroup
				t.Cleanup(running.Wait)
				running.Go(func() {
					leaderelection.RunOrDie(logr.NewContext(t.Context(), logr.Discard()), leaderelection.LeaderElectionConfig{
						Lock: plain, LeaseDuration: timing.Duration, RenewDeadline: timing.RenewDeadline, RetryPeriod: 20 * time.Millisecond,
						Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { started <- time.Now() }, OnStoppedLeading: func() {}},
					})
				})
				pass(phase)
				time.AfterFunc(3*time.Second, func() { old.cutOff.Store(name) })
				lastChange := old.changeUntilFenced(t)
				if got := (<-started).Sub(lastChange); got < safetyMargin {
					t.Errorf("the rival started %s after the last change", got)
				}
			})
		})
	}
}

func TestStandbyThatMayNotWatchPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		first, _ := newLock(s)
		second, c := newLock(s)
		c.noWatch.Store(true)
		old, next := start(t, first, 0), start(t, second, 0)
		pass(time.Minute)
		old.stop()
		pass(timing.RetryPeriod)
		next.wantActing(1)
	})
}

func TestShortOutageDelaysAChangeAndCostsNoLease(t *testing.T) {
	atEachPhase(t, func(t *testing.T, phase time.Duration) {
		s := newServer()
		leader, standby := startReplica(t, s, defaults), startReplica(t, s, defaults)
		pass(phase)
		const outage = 9 * time.Second
		setDown := func(down bool) { leader.down.Store(down); standby.down.Store(down) }
		setDown(true)
		began := time.Now()
		time.AfterFunc(outage, func() { setDown(false) })
		pass(3 * time.Second)
		leader.wantInCharge(t)
		if took := time.Since(began); took < outage || took > outage+time.Second {
			t.Errorf("the change was admitted after %s", took)
		}
		pass(time.Minute)
		leader.wantInCharge(t)
	})
}

func TestStandbyThatWasCutOffTooWaitsUntilTheLeaderWouldGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		leader, standby := startReplica(t, s, defaults), startReplica(t, s, defaults)
		leader.down.Store(true)
		standby.down.Store(true)
		pass(12 * time.Second)
		standby.down.Store(false)
		pass(8*time.Second - 1)
		if standby.sessions.Load() != 0 {
			t.Fatal("the standby did not wait")
		}
		pass(1)
		standby.wantInCharge(t)
	})
}

func TestRenewalsFollowTheChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startReplica(t, newServer(), defaults)
		r.latency.Store(int64(50 * time.Millisecond))
		pass(time.Second)
		r.requests.Store(0)
		pass(100 * time.Second)
		if got := r.requests.Swap(0); got > 40 {
			t.Errorf("%d requests in 100 s without a change", got)
		}
		r.wantInCharge(t)
		for range 1000 {
			pass(100 * time.Millisecond)
			began := time.Now()
			if r.wantInCharge(t); time.Since(began) > 0 {
				t.Fatal("a change in a run of changes had to wait")
			}
		}
		if got := r.requests.Load(); got > 125 {
			t.Errorf("%d requests in 100 s of changes", got)
		}
	})
}

func TestRenewalOnRequest(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *server, *link, *process){
		"is made again if its reply is lost": func(_ *testing.T, _ *server, c *link, p *process) {
			c.loseReply.Store(true)
			p.wantActing(1)
		},
		"leaves a rival's lease alone": func(t *testing.T, s *server, _ *link, p *process) {
			s.renew(upstream, 0)
			if p.Admit(t.Context()) == nil {
				t.Error("a change was admitted")
			}
			s.wantHolder(t, upstream)
		},
		"counts from when it was sent": func(t *testing.T, _ *server, c *link, p *process) {
			c.latency.Store(int64(2*time.Second + 1))
			if err := p.Admit(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			c.latency.Store(0)
			pass(3 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer()
				lock, c := newTimedLock(s, defaults)
				p := start(t, lock, 0)
				pass(3 * time.Second)
				test(t, s, c, p)
			})
		})
	}
}
