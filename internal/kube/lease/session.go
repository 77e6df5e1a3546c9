package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-k8s/berth/internal/sleep"
)

const (
	// minRenewalInterval is the least time between two renewals. client-go compares their times in whole seconds,
	// so a standby that runs it alone would miss a second one, and count the duration from the first.
	minRenewalInterval = time.Second
	// renewalRetryDelay follows a renewal on request that has failed.
	renewalRetryDelay = time.Second
)

var errLost = errors.New("another process has taken or removed the lease")

type record = resourcelock.LeaderElectionRecord

// session is the Lease as one elector sees it, from its try at the Lease until it leaves it.
type session struct {
	resourcelock.Interface
	lock *Lock
	// available is the record that waitUntilAvailable found free to take, or nil if there was no Lease.
	available *record
	// acquireErr says why the elector's first try failed.
	acquireErr chan error

	// renewed is when the last renewal that succeeded was sent. It is nil before the first, and once the Lease is lost or released.
	renewed     atomic.Pointer[time.Time]
	workStopped atomic.Bool
	// wanted asks for a renewal, and the channel in tried closes when one has been tried.
	wanted chan struct{}
	tried  atomic.Pointer[chan struct{}]

	// requestLock is a mutex whose wait can be cancelled. It guards Interface and the fields below.
	requestLock chan struct{}
	written     record
	// lost means that somebody else has had the Lease since this process took it. The elector would
	// take it back unnoticed, and work would go on from what it knew before, so the term then refuses.
	lost bool
}

func newSession(l *Lock, available *record) *session {
	t := &session{
		Interface: l.newLeaseLock(), lock: l, available: available,
		acquireErr: make(chan error, 1), wanted: make(chan struct{}, 1), requestLock: make(chan struct{}, 1),
	}
	t.tried.Store(new(make(chan struct{})))
	return t
}

func (t *session) fresh() bool { return t != nil && t.renewedWithin(t.lock.timing.RenewDeadline) }

func (t *session) renewedWithin(d time.Duration) bool {
	renewed := t.renewed.Load()
	return renewed != nil && age(*renewed) <= d
}

// serialized makes a request once no other is under way.
func (t *session) serialized(ctx context.Context, request func(context.Context) error) error {
	select {
	case t.requestLock <- struct{}{}:
		defer func() { <-t.requestLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if t.lost {
		return errLost
	}
	ctx, cancel := context.WithTimeout(ctx, t.lock.timing.requestTimeout())
	defer cancel()
	err := request(ctx)
	if neverHeld := t.written.HolderIdentity == ""; neverHeld && err != nil && len(t.acquireErr) == 0 {
		t.acquireErr <- err
	}
	return err
}

// Get shows the vacant record as free. The elector has not watched it run out, and would wait all over again.
func (t *session) Get(ctx context.Context) (found *record, raw []byte, err error) {
	var absent error
	err = t.serialized(ctx, func(ctx context.Context) error {
		found, raw, err = t.Interface.Get(ctx)
		switch gone := apierrors.IsNotFound(err); {
		case err != nil && !gone, err == nil && found.HolderIdentity == t.Identity():
			return err
		case t.renewed.Swap(nil) != nil:
			t.lost = true
			return errLost
		case gone:
			// This is no failure: the elector goes on to create the Lease.
			absent = err
		case found.HolderIdentity == "" || t.lock.heldByFencedBerth(found) || equality.Semantic.DeepEqual(found, t.available):
			found.HolderIdentity = ""
		default:
			return apierrors.NewConflict(coordinationv1.Resource("leases"), t.lock.name, errors.New("another process was quicker"))
		}
		return nil
	})
	if absent != nil {
		return nil, nil, absent
	}
	return found, raw, err
}

// Create implements resourcelock.Interface.
func (t *session) Create(ctx context.Context, r record) error {
	return t.serialized(ctx, func(ctx context.Context) error { return t.renew(ctx, r, t.Interface.Create) })
}

// Update implements resourcelock.Interface.
func (t *session) Update(ctx context.Context, r record) error {
	return t.serialized(ctx, func(ctx context.Context) error {
		if r.HolderIdentity == "" {
			return t.release(ctx, r)
		}
		return t.renew(ctx, r, t.Interface.Update)
	})
}

func (t *session) renew(ctx context.Context, r record, send func(context.Context, record) error) error {
	if t.renewedWithin(minRenewalInterval - 1) {
		return nil
	}
	// Others may count the Lease's duration from the moment that the request leaves.
	sent := time.Now()
	r.RenewTime = metav1.NewTime(sent)
	if err := send(ctx, r); err != nil {
		return err
	}
	t.written = r
	t.renewed.Store(&sent)
	return nil
}

func (t *session) release(ctx context.Context, r record) error {
	// The elector also lets go when it fails to renew, with calls still under way. That Lease must run out instead.
	if !t.workStopped.Load() || !t.fresh() {
		t.renewed.Store(nil)
		return nil
	}
	err := t.Interface.Update(ctx, r)
	if !apierrors.IsConflict(err) {
		t.renewed.Store(nil)
	}
	return err
}

func (t *session) requestRenewal() { signal(t.wanted) }

func (t *session) wakeWaiters() { close(*t.tried.Swap(new(make(chan struct{})))) }

// renewOnRequest makes the renewals that changes ask for, between those of the elector, until ctx ends.
func (t *session) renewOnRequest(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.wanted:
		}
		err := t.serialized(ctx, func(ctx context.Context) error {
			if !t.fresh() {
				return nil
			}
			return t.renew(ctx, t.written, t.Interface.Update)
		})
		if apierrors.IsConflict(err) {
			// Either a reply was lost, and the next try will succeed, or the Lease was.
			_, _, err = t.Get(ctx)
		}
		t.wakeWaiters()
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Renewing the lease for a change", "lease", t.lock.String())
			_ = sleep.For(ctx, renewalRetryDelay) // The loop checks ctx next.
		}
	}
}

// signal wakes the reader of a channel that has room for one, unless it is about to wake anyway.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
