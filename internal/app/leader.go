package app

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/berth-k8s/berth/internal/kube/lease"
)

var errLeaseLost = errors.New("leader election lost")

// leaderManager is a manager that runs its leader-only runnables while this
// process holds the lock. It replaces controller-runtime's leader election,
// which polls for the Lease and releases it only after the caches and servers
// have stopped too. Both would slow a failover.
type leaderManager struct {
	manager.Manager
	lock    *lease.Lock
	work    []manager.Runnable
	started atomic.Bool
}

// Add implements manager.Manager. As in controller-runtime, a runnable needs
// the lease unless its NeedLeaderElection returns false.
func (m *leaderManager) Add(r manager.Runnable) error {
	if elected, says := r.(manager.LeaderElectionRunnable); says && !elected.NeedLeaderElection() {
		return m.Manager.Add(r)
	}
	if m.started.Load() {
		return errors.New("what needs the lease must be added before the manager starts")
	}
	m.work = append(m.work, r)
	return nil
}

// Start runs until ctx ends, a runnable fails or the lease is lost. It does not
// try to regain a lost lease, because a runnable cannot be started twice.
func (m *leaderManager) Start(ctx context.Context) error {
	m.started.Store(true)
	running, stop := context.WithCancel(ctx)
	defer stop()
	// Only the first failure is kept: the others follow from it.
	var failure atomic.Pointer[error]
	fail := func(err error) {
		if running.Err() == nil {
			failure.CompareAndSwap(nil, &err)
			stop()
		} else if !errors.Is(err, errLeaseLost) {
			m.GetLogger().Error(err, "Stopping")
		}
	}
	lead := func(held context.Context) error { //nolint:unparam // Hold takes this signature, and failures go through fail.
		var work sync.WaitGroup
		for _, r := range m.work {
			work.Go(func() {
				if err := r.Start(held); err != nil && !errors.Is(err, held.Err()) {
					fail(err)
				}
			})
		}
		<-held.Done()
		fail(errLeaseLost)
		work.Wait()
		return nil
	}
	if err := m.Manager.Add(manager.RunnableFunc(func(ctx context.Context) error { return m.lock.Hold(ctx, lead) })); err != nil {
		return err
	}
	err := m.Manager.Start(running)
	if first := failure.Load(); first != nil {
		return errors.Join(*first, err)
	}
	return err
}
