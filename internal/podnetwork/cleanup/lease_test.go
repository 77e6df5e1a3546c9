package cleanup_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/kube/lease"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

func TestAWSsControllerWinsASwitchBack(t *testing.T) {
	// Helm takes Berth's rights away as it stops, so that it may not get to release the lease.
	for name, releases := range map[string]bool{"Berth releases the lease": true, "the lease runs out": false} {
		t.Run(name, func(t *testing.T) {
			for _, offset := range []time.Duration{0, 3 * time.Second, 7 * time.Second, 20 * time.Second} {
				story(t, func(w *world) {
					before := w.remains()
					stopBerth := w.elect(lease.NewIdentity(), releases)
					w.elect(upstream, false)
					w.after(offset, stopBerth)
					want(w, "the successor", w.succeed().Successor, upstream)
					want(w, "what remains", w.remains(), before)
					want(w, "calls to EC2", w.sim.Count().Calls, 0)
				})
			}
		})
	}
}

func TestBesideARunningBerthItChangesNothing(t *testing.T) {
	story(t, func(w *world) {
		before, standby := w.remains(), lease.NewIdentity()
		stopLeader := w.elect(lease.NewIdentity(), true)
		w.elect(standby, true)
		w.after(time.Minute, stopLeader)
		w.fail("changed nothing", standby+" was renewing it")
		want(w, "what remains", w.remains(), before)
	})
}

func TestItWaitsOutABerthThatCouldNotReleaseTheLease(t *testing.T) {
	story(t, func(w *world) {
		const stopped = 10 * time.Second
		start := time.Now()
		w.after(stopped, w.elect(lease.NewIdentity(), false))
		w.succeed()
		// AWS's controller may see both the last renewal and the lease's end a whole retry late, and must still come first.
		const longestRetry = 11 * time.Second
		lastRenewal := start.Add(stopped).Add(-timing.RetryPeriod)
		w.wantNoneBefore(deleteENI, lastRenewal.Add(timing.Duration+2*longestRetry+cooldown))
		want(w, "what remains", w.remains(), w.clean())
	})
}

func TestANewBerthWaitsForIt(t *testing.T) {
	story(t, func(w *world) {
		w.after(quiet+cooldown/2, func() {
			_, isBerth := lease.HostOf(*w.lease().Spec.HolderIdentity)
			want(w, "a Berth would take the lease at once", isBerth, false)
		})
		w.succeed()
	})
}

func TestLosingTheLeaseStopsIt(t *testing.T) {
	story(t, func(w *world) {
		before := w.onlyEC2()
		w.after(quiet+cooldown/2, func() {
			// A renewal is due at this same instant, and would make the update conflict if it came after the read.
			synctest.Wait()
			taken := w.lease()
			taken.Spec.HolderIdentity = new(upstream)
			must(w.leases.Leases(vpc.Namespace).Update(w.ctx, taken, metav1.UpdateOptions{}))
		})
		w.fail("lost lease")
		want(w, "what remains", w.remains(), before)
	})
}

func TestAfterAKillTheNextRunCoolsAgainAndFinishes(t *testing.T) {
	for _, action := range []string{"DescribeNetworkInterfaces", deleteENI, unassign} {
		story(t, func(w *world) {
			parent := w.ctx
			ctx, kill := context.WithCancel(parent)
			w.ctx = ctx
			w.sim.Inject(awssim.Fault{Action: action, Times: 1, After: true, Drop: true, Hook: func(awssim.Call) { kill() }})
			w.fail()
			w.ctx = parent
			// A process that is killed does not release its lease.
			w.elect("cleanup-"+lease.NewIdentity(), false)()

			start := time.Now()
			w.succeed()
			want(w, "what remains", w.remains(), w.clean())
			want(w, "it waited for the lease and a cool-down", time.Since(start) >= timing.Duration+cooldown, true)
		})
	}
}

func TestTwoAtOnceTakeTurns(t *testing.T) {
	story(t, func(w *world) {
		other := make(chan error)
		w.after(time.Second, func() {
			_, err := w.run(deadline)
			other <- err
		})
		_, err := w.run(deadline)
		want(w, "errors", errors.Join(err, <-other), nil)
		want(w, "deletions", w.sim.Count(deleteENI).Calls, 1)
		want(w, "what remains", w.remains(), w.clean())
	})
}
