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
	// minRenewalInterval is the shortest time between two renewals. client-go
	// compares renewal times in whole seconds. A standby that uses only client-go
	// would miss a second renewal in the same second, and would count the Lease's
	// duration from the first.
	minRenewalInterval = time.Second
	// renewalRetryDelay is the wait after a renewal on demand has failed.
	renewalRetryDelay = time.Second
)

var errLost = errors.New("another process has taken or removed the lease")

type record = resourcelock.LeaderElectionRecord

// session is one attempt to acquire the Lease and, if that succeeds, the
// unbroken period for which this process holds it. It wraps the resource lock
// that client-go's elector uses, so it sees and can refuse every request that
// the elector makes.
type session struct {
	resourcelock.Interface
	lock *Lock
	// available is the record that waitUntilAvailable judged free to take, or nil
	// if the Lease did not exist.
	available *record
	// acquireErr receives the error if the attempt to acquire the Lease fails.
	acquireErr chan error

	// renewed is when the last renewal that succeeded was sent. It is nil before the first, and once the Lease is lost or released.
	renewed     atomic.Pointer[time.Time]
	workStopped atomic.Bool
	// A send on wanted requests a renewal. The channel in tried is closed, and
	// replaced, after each attempt to make one.
	wanted chan struct{}
	tried  atomic.Pointer[chan struct{}]

	// requestLock is a mutex that can be waited for with a context. It guards
	// Interface and the fields below.
	requestLock chan struct{}
	written     record
	// lost is set once another process has taken or deleted the Lease during this
	// session. Every later request then fails. Otherwise the elector could
	// silently take the Lease back, and work would continue from stale state.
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

// fresh reports whether the Lease was renewed within the renew deadline. It is
// false for a nil session.
func (t *session) fresh() bool { return t != nil && t.renewedWithin(t.lock.timing.RenewDeadline) }

func (t *session) renewedWithin(d time.Duration) bool {
	renewed := t.renewed.Load()
	return renewed != nil && age(*renewed) <= d
}

// serialized runs a request with a timeout, once no other is in progress. A
// failure before the Lease was first acquired is also sent to acquireErr.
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

// Get implements resourcelock.Interface. It reports a Lease that is free to
// take as having no holder, because the elector did not see it expire and would
// wait a full duration again. It also detects that the Lease has been lost.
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

// renew writes the record with the current time, unless the last renewal was
// less than minRenewalInterval ago.
func (t *session) renew(ctx context.Context, r record, send func(context.Context, record) error) error {
	if t.renewedWithin(minRenewalInterval - 1) {
		return nil
	}
	// Record the time before sending, because a standby may start counting the
	// Lease's duration at any moment after that.
	sent := time.Now()
	r.RenewTime = metav1.NewTime(sent)
	if err := send(ctx, r); err != nil {
		return err
	}
	t.written = r
	t.renewed.Store(&sent)
	return nil
}

// release gives up the Lease, if that is safe.
func (t *session) release(ctx context.Context, r record) error {
	// The elector also releases the Lease when it fails to renew it, while work
	// may still have calls in flight. In that case let the Lease expire instead.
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

// renewOnRequest renews the Lease whenever Admit asks for it, in addition to
// the elector's periodic renewals. It runs until ctx ends.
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
			// Either the reply to an earlier renewal was lost, or another process has
			// taken the Lease. Reading the Lease shows which.
			_, _, err = t.Get(ctx)
		}
		t.wakeWaiters()
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Renewing the lease for a change", "lease", t.lock.String())
			_ = sleep.For(ctx, renewalRetryDelay) // The loop checks ctx next.
		}
	}
}

// signal sends on a channel with a buffer of one, without blocking. If the
// buffer is full, the receiver is about to wake anyway.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
