// Package cleanup removes what pod network leaves behind when no controller takes its place: CNINodes' finalizers,
// Nodes' capacity, and the branch ENIs and Windows addresses that no pod has.
//
// It works from the cluster and EC2 alone and stores nothing, so it can be killed at any point and run again. AWS's
// controller can take over after it, or in the middle of it: that one adds a missing finalizer, advertises capacity,
// and rebuilds its pools from EC2 whenever it starts on a node.
//
// An attached trunk stays. Running pods' branches are on it, the CNI has it in its own records, the next controller
// adopts it, and EC2 deletes it with its instance.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/lease"
	"github.com/berth-k8s/berth/internal/sleep"
)

// Config is what Run needs.
type Config struct {
	// Lock comes from NewLock, with these Leases and this Timing.
	Lock   *lease.Lock
	Leases coordinationv1.LeasesGetter
	Timing lease.Timing
	// Client reads from the API server. Both it and EC2 must refuse a change that Lock does not admit.
	Client client.Client
	EC2    *cloud.Client

	Cluster string
	// BranchCooldown applies unless the ConfigMap sets one.
	BranchCooldown, AddressCooldown time.Duration
	// Progress is told what each wait is for.
	Progress func(string)
}

// Run waits until no controller wants pod network's lease, cleans up, and gives up when ctx ends. The report is
// accurate even if there is an error. It is not an error if pods still use some resources, or if AWS's controller holds
// the lease.
func Run(ctx context.Context, config Config) (*Report, error) {
	r := &run{config: config, report: &Report{}}
	err := r.withLease(ctx, r.cleanUp)
	return r.report, errors.Join(err, r.report.failure())
}

type run struct {
	config Config
	report *Report
}

func (r *run) cleanUp(ctx context.Context) error {
	c, err := r.readCluster(ctx)
	if err != nil {
		return err
	}
	// Do these first. They need no access to AWS, and removing the capacity stops the scheduler from placing pods that
	// nobody would serve.
	r.removeCapacity(ctx, c)
	r.removeFinalizers(ctx, c)
	r.removeSurges(ctx)

	cooldown := c.settings.BranchCooldown
	if c.settings.WindowsIPAM {
		cooldown = max(cooldown, r.config.AddressCooldown)
	}
	// Nothing records when a pod ended, so everything that is unused now gets a whole cool-down. That also gives EC2's
	// listings time to show the controller's last changes.
	before, err := r.readClaims(ctx)
	if err != nil {
		return err
	}
	if err := r.cool(ctx, cooldown); err != nil {
		return err
	}
	held, err := r.readEC2(ctx, c)
	if err != nil {
		return err
	}
	// Pods that end meanwhile get one more round. There is no third, since in a busy cluster some always end.
	for round := 1; ; round++ {
		now, err := r.readClaims(ctx)
		if err != nil {
			return err
		}
		inUse, cooling, unused := partition(held, before, now)
		r.release(ctx, unused)
		if len(cooling) == 0 || round == 2 || !hasTime(ctx, 2*cooldown) {
			r.report.leave(InUse, namesOf(inUse)...)
			r.report.leave(Cooling, namesOf(cooling)...)
			return nil
		}
		held, before = slices.Concat(inUse, cooling), now
		if err := r.cool(ctx, cooldown); err != nil {
			return err
		}
	}
}

func (r *run) cool(ctx context.Context, cooldown time.Duration) error {
	if !hasTime(ctx, cooldown) {
		return fmt.Errorf("too little time is left for the cool-down of %s, so unused ENIs and addresses stay", cooldown)
	}
	r.config.Progress(fmt.Sprintf("Waiting %s for unused ENIs and addresses to cool down", cooldown))
	if err := sleep.For(ctx, cooldown); err != nil {
		return fmt.Errorf("stopped during the cool-down, so unused ENIs and addresses stay: %w", err)
	}
	return nil
}

func hasTime(ctx context.Context, d time.Duration) bool {
	deadline, limited := ctx.Deadline()
	return !limited || time.Until(deadline) > d
}

const (
	workers  = 16
	attempts = 5
)

// retry repeats a request unless it was refused. After the first try, again is true, and what was read may be out of date.
func retry(ctx context.Context, try func(again bool) error) error {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := try(attempt > 1)
		if err == nil || attempt == attempts || errors.Is(err, cloud.ErrRefused) || apierrors.IsForbidden(err) {
			return err
		}
		if sleep.For(ctx, time.Second<<(attempt-1)) != nil {
			return err
		}
	}
	return ctx.Err()
}

// each calls do for a few items at a time.
func each[T any](items []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error { do(item); return nil })
	}
	_ = group.Wait() // Failures go in the report, so that one does not stop the rest.
}
