package cleanup

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/kube/lease"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sleep"
)

// identityPrefix makes a clean-up's identity differ from a Berth controller's. A new Berth leader takes this lease from
// another Berth controller at once, and must not take it from a clean-up.
const identityPrefix = "cleanup-"

// These are how many retry periods the lease must go unchanged before a clean-up tries to take it, so that any
// controller that wants it gets it first. AWS's controller uses client-go's elector, which tries at least every 2.2
// periods. If the lease was not released, that delay can occur twice: before it sees the last renewal, and before it
// sees the lease expire.
const idlePeriods, unreleasedPeriods = 3, 5

// NewLock returns a lock on the lease that Berth's pod network and AWS's controller both need in order to act.
// Berth's own lease is left alone, since its other parts may still be running.
func NewLock(leases coordinationv1.LeasesGetter, timing lease.Timing) *lease.Lock {
	return lease.NewLock(leases, vpc.Namespace, vpc.LeaseName, identityPrefix+lease.NewIdentity(), timing)
}

func isBerth(holder string) bool {
	_, is := lease.HostOf(strings.TrimPrefix(holder, identityPrefix))
	return is
}

// withLease calls work once, with the lease held, unless another controller turns out to be in charge.
func (r *run) withLease(ctx context.Context, work func(context.Context) error) error {
	r.config.Progress(fmt.Sprintf("Waiting until no controller wants lease %s", r.config.Lock))
	for {
		duration, err := r.waitForIdleLease(ctx)
		if err != nil || r.report.Successor != "" {
			return err
		}
		// If the last holder did not release the lease, it must expire first. If it cannot be taken by then, another
		// process has it, so start over.
		seeking, giveUp := context.WithCancel(ctx)
		limit := time.AfterFunc(duration+idlePeriods*r.config.Timing.RetryPeriod, giveUp)
		worked := false
		err = r.config.Lock.Hold(seeking, func(held context.Context) error {
			if worked = limit.Stop(); !worked {
				return nil
			}
			err := work(held)
			if held.Err() != nil && ctx.Err() == nil {
				return errors.Join(fmt.Errorf("lost lease %s", r.config.Lock), err)
			}
			return err
		})
		limit.Stop()
		giveUp()
		if worked || err != nil {
			return err
		}
	}
}

// waitForIdleLease waits until nobody has touched the lease for a while, and returns the duration that it was last given.
// It returns early, with the report's Successor set, if it sees a renewal that is not a Berth's.
func (r *run) waitForIdleLease(ctx context.Context) (time.Duration, error) {
	var (
		period  = r.config.Timing.RetryPeriod
		last    leaseState
		since   time.Time
		problem = errors.New("there was no time to take it")
	)
	for {
		now, err := r.readLease(ctx)
		switch {
		case ctx.Err() != nil:
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
			return 0, fmt.Errorf("reading lease %s: %w", r.config.Lock, err)
		case err != nil:
			since, problem = time.Time{}, err
		case since.IsZero():
			last, since = now, time.Now()
		case equality.Semantic.DeepEqual(now, last):
			if time.Since(since) >= now.idleTime(period) {
				return now.Duration, nil
			}
		case now.Holder != "" && !isBerth(now.Holder):
			r.report.Successor = now.Holder
			return 0, nil
		default:
			last, since = now, time.Now()
			if now.Holder != "" {
				problem = fmt.Errorf("%s was renewing it; turn pod network off, or let that clean-up finish", now.Holder)
			}
		}
		if sleep.For(ctx, period/5) != nil {
			return 0, fmt.Errorf("changed nothing for want of lease %s: %w", r.config.Lock, problem)
		}
	}
}

// leaseState is the zero value for a lease that does not exist.
type leaseState struct {
	Holder   string
	Renewed  *metav1.MicroTime
	Duration time.Duration
}

func (s leaseState) idleTime(period time.Duration) time.Duration {
	if s.Holder != "" {
		return unreleasedPeriods * period
	}
	return idlePeriods * period
}

func (r *run) readLease(ctx context.Context) (leaseState, error) {
	ctx, cancel := context.WithTimeout(ctx, r.config.Timing.RenewDeadline)
	defer cancel()
	found, err := r.config.Leases.Leases(vpc.Namespace).Get(ctx, vpc.LeaseName, metav1.GetOptions{})
	if err != nil {
		return leaseState{}, client.IgnoreNotFound(err)
	}
	return leaseState{
		Holder: ptr.Deref(found.Spec.HolderIdentity, ""), Renewed: found.Spec.RenewTime,
		Duration: time.Duration(ptr.Deref(found.Spec.LeaseDurationSeconds, 0)) * time.Second,
	}, nil
}
