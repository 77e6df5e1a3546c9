package lease

import (
	"context"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// observation is the last Lease record that a standby saw, and when it first
// saw it. The time is from the standby's clock, since the holder's may differ.
type observation struct {
	record *record
	at     time.Time
	// outage is set if a read of the Lease has failed since then.
	outage bool
}

// expiry returns when the Lease may be taken.
func (s observation) expiry(t Timing) time.Time {
	duration := time.Duration(s.record.LeaseDurationSeconds) * time.Second
	if s.outage {
		// The holder probably could not reach the API server either. Wait at least
		// as long as it would keep trying to renew.
		duration = max(duration, t.RetryPeriod+t.RenewDeadline)
	}
	return s.at.Add(duration)
}

// waitUntilAvailable waits until the Lease may be taken, and returns its record, or nil if there is no Lease.
// It reads the Lease at each change, and each retry period in case the watch is broken.
func (l *Lock) waitUntilAvailable(ctx context.Context) (available *record, ok bool) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	changed := make(chan struct{}, 1)
	startWatch := sync.OnceFunc(func() { watching.Go(func() { l.watch(ctx, changed) }) })

	var last observation
	for logger := log.FromContext(ctx).WithValues("lease", l.String()); ctx.Err() == nil; {
		found, err := l.read(ctx)
		pause := l.timing.RetryPeriod
		switch {
		case ctx.Err() != nil:
		case apierrors.IsNotFound(err):
			return nil, true
		case err != nil:
			logger.Error(err, "Reading the lease")
			last.outage = true
		case found.HolderIdentity == "" || found.HolderIdentity == l.identity || l.heldByFencedBerth(found):
			return found, true
		default:
			if last.record == nil || last.record.HolderIdentity != found.HolderIdentity {
				logger.Info("Another process renews the lease; changing nothing until it stops", "holder", found.HolderIdentity)
			}
			if !equality.Semantic.DeepEqual(found, last.record) {
				last = observation{record: found, at: time.Now()}
			}
			if pause = min(pause, time.Until(last.expiry(l.timing))); pause <= 0 {
				return found, true
			}
			startWatch()
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
	return nil, false
}

func (l *Lock) read(ctx context.Context) (*record, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timing.requestTimeout())
	defer cancel()
	found, _, err := l.newLeaseLock().Get(ctx)
	return found, err
}

// heldByFencedBerth reports whether the Lease is held by a Berth process while
// this one holds the parent lock. That process can no longer send changes, so a
// failover does not have to wait for this Lease to expire too.
func (l *Lock) heldByFencedBerth(r *record) bool {
	return l.parent != nil && strings.HasPrefix(r.HolderIdentity, identityPrefix) && l.parent.Held()
}

// watch signals each change of the Lease until ctx ends. A new watch starts
// with an event for the current Lease, so no change is missed between watches.
func (l *Lock) watch(ctx context.Context, changed chan<- struct{}) {
	failing := false
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		only := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", l.name).String()}
		events, err := l.client.Leases(l.namespace).Watch(ctx, only)
		if err != nil && !failing && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Watching the lease; until that works, a fail-over takes longer", "lease", l.String())
		}
		if failing = err != nil; failing {
			return
		}
		defer events.Stop()
		for open := true; open; {
			select {
			case <-ctx.Done():
				return
			case _, open = <-events.ResultChan():
				signal(changed)
			}
		}
	}, l.timing.RetryPeriod)
}
