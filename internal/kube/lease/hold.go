package lease

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/berth-k8s/berth/internal/sleep"
)

// Run calls Hold repeatedly, so that work starts again whenever the lock is
// regained. It returns when ctx ends or work fails.
func (l *Lock) Run(ctx context.Context, work func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := l.Hold(ctx, work); err != nil {
			return err
		}
	}
	return nil
}

// Hold waits for the lock and then calls work. The context passed to work ends
// when ctx does or when the lock is lost. The Lease is released once work has
// returned, and never earlier. If ctx ends before the lock is acquired, Hold
// returns nil without calling work.
func (l *Lock) Hold(ctx context.Context, work func(context.Context) error) error {
	for {
		available, ok := l.waitUntilAvailable(ctx)
		if !ok {
			return nil
		}
		acquireErr, err := newSession(l, available).run(ctx, work)
		if acquireErr == nil {
			return err
		}
		// After losing a race, start watching the winner at once. Any other failure
		// is likely to happen again, so wait before retrying.
		if !apierrors.IsConflict(acquireErr) && !apierrors.IsAlreadyExists(acquireErr) {
			_ = sleep.For(ctx, l.timing.RetryPeriod) // The loop checks ctx next.
		}
	}
}

// run lets client-go's elector make one attempt to acquire the Lease, and calls
// work if it succeeds. acquireErr is why the attempt failed, and err is the
// error from work or from setting up the elector.
func (t *session) run(ctx context.Context, work func(context.Context) error) (acquireErr, err error) {
	l, won := t.lock, make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: t, Name: l.name, ReleaseOnCancel: true,
		LeaseDuration: l.timing.Duration, RenewDeadline: l.timing.RenewDeadline, RetryPeriod: l.timing.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(held context.Context) { won <- held },
			OnStoppedLeading: func() { l.held.Store(nil) },
		},
	})
	if err != nil {
		return nil, fmt.Errorf("seeking lease %s: %w", l, err)
	}

	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { elector.Run(electing) })
	running.Go(func() { t.renewOnRequest(electing) })
	defer func() {
		l.held.Store(nil)
		t.workStopped.Store(true)
		resign()
		running.Wait()
		t.wakeWaiters()
	}()

	select {
	case <-ctx.Done():
		return nil, nil
	case acquireErr := <-t.acquireErr:
		return acquireErr, nil
	case held := <-won:
		l.held.Store(t)
		working, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(held, stop)()
		return nil, work(working)
	}
}

func (l *Lock) newLeaseLock() *resourcelock.LeaseLock {
	lock := &resourcelock.LeaseLock{Client: l.client, LockConfig: resourcelock.ResourceLockConfig{Identity: l.identity}}
	lock.LeaseMeta.Namespace, lock.LeaseMeta.Name = l.namespace, l.name
	return lock
}
