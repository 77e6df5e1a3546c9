// Package lease decides when this process may act. EC2 has no fencing, so before each change a
// holder also makes sure that its lease has long enough to run for the change to take effect.
//
// client-go's elector takes, renews and releases the Lease. This package adds a watch, so that a
// standby starts the elector at the very moment that the Lease is free, and renewals on request, so
// that a short Lease need not be renewed often while nothing changes.
package lease

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

const identityPrefix = "berth_"

// NewIdentity returns a name for this process that no other has.
func NewIdentity() string {
	// The name leads people, and berth status, to the leader's pod. On the host's network, the host name is the node's.
	host := os.Getenv("POD_NAME")
	if host == "" {
		host, _ = os.Hostname() // The UUID is enough without it.
	}
	return identityPrefix + host + "_" + uuid.NewString()
}

// HostOf returns the host name in an identity, and whether NewIdentity made it.
func HostOf(identity string) (host string, isBerth bool) {
	rest, isBerth := strings.CutPrefix(identity, identityPrefix)
	return rest[:max(strings.LastIndex(rest, "_"), 0)], isBerth
}

// Lock is this process's claim on one Lease. Only one call of Hold or Run may be under way at a time.
type Lock struct {
	client                    coordinationv1.LeasesGetter
	namespace, name, identity string
	timing                    Timing
	// parent, if set, is a lock that every Berth holds before it seeks this one.
	parent *Lock
	// held is nil unless this process has won the Lease and not yet left it.
	held atomic.Pointer[session]
}

// NewLock returns a lock on the named Lease. The client should have no timeout, which would cut its watch short.
func NewLock(client coordinationv1.LeasesGetter, namespace, name, identity string, timing Timing) *Lock {
	return &Lock{client: client, namespace: namespace, name: name, identity: identity, timing: timing}
}

// Child returns a lock on another Lease, which counts only while l is held too. One Berth takes it from
// another without waiting for it to run out. So it can last long enough never to need a renewal on request.
func (l *Lock) Child(name string) *Lock {
	child := NewLock(l.client, l.namespace, name, l.identity, l.timing)
	child.parent, child.timing.Duration = l, max(l.timing.Duration, l.timing.RenewDeadline+safetyMargin)
	return child
}

// String returns the Lease's namespace and name.
func (l *Lock) String() string { return l.namespace + "/" + l.name }

// Held reports whether this lock, and its parent, were renewed within the renew deadline. A change needs Admit.
func (l *Lock) Held() bool { return l.held.Load().fresh() && (l.parent == nil || l.parent.Held()) }

// Admit returns nil if a change may be sent now. If the last renewal is too old for that, it has the Lease
// renewed and waits, for at most the renew deadline. It fails at once unless the lock is Held.
func (l *Lock) Admit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.timing.RenewDeadline)
	defer cancel()
	for {
		// After a wait for one lock, all are looked at again.
		tried, err := l.checkRenewals()
		if tried == nil {
			return err
		}
		select {
		case <-tried:
		case <-ctx.Done():
			return fmt.Errorf("waiting for a renewal of lease %s: %w", l, ctx.Err())
		}
	}
}

// checkRenewals returns a channel if a change has to wait. That closes when a renewal has been tried.
func (l *Lock) checkRenewals() (<-chan struct{}, error) {
	var wait <-chan struct{}
	for lock := l; lock != nil; lock = lock.parent {
		t := lock.held.Load()
		if t == nil {
			return nil, lock.notHeld()
		}
		// The channel is read first, so that a renewal which ends in between is not missed.
		tried := *t.tried.Load()
		renewed := t.renewed.Load()
		if renewed == nil || age(*renewed) > lock.timing.RenewDeadline {
			return nil, lock.notHeld()
		}
		// Renewing ahead of need means that in a run of changes only the first one waits.
		if age(*renewed) > lock.timing.admitWindow()/2 {
			t.requestRenewal()
		}
		if age(*renewed) > lock.timing.admitWindow() {
			wait = tried
		}
	}
	return wait, nil
}

func (l *Lock) notHeld() error { return fmt.Errorf("this process does not hold a fresh lease %s", l) }
