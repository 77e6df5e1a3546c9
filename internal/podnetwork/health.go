package podnetwork

import (
	"context"
	"errors"
	"time"

	"github.com/berth-k8s/berth/internal/sleep"
)

const lockPoll = 10 * time.Millisecond

// Responsive is the liveness check. It fails if a lock stays held until ctx ends, which suggests a deadlock. It does
// not call EC2, because a restart would only make an outage or throttling worse.
func (nw *Network) Responsive(ctx context.Context) error {
	s := nw.session.Load()
	if s == nil {
		return nil
	}
	if !acquire(ctx, s.registry.mu.TryRLock) {
		return errors.New("the list of nodes has stayed locked")
	}
	s.registry.mu.RUnlock()
	for _, n := range s.registry.nodes() {
		if !acquire(ctx, n.Unlocked) {
			return errors.New("the ledger of instance " + n.InstanceID + " has stayed locked")
		}
	}
	return nil
}

func acquire(ctx context.Context, tryLock func() bool) bool {
	for !tryLock() {
		if sleep.For(ctx, lockPoll) != nil {
			return false
		}
	}
	return true
}
