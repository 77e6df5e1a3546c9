// Package sweep deletes ENIs that a crash or a vanished instance left unattached.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/pkg/worker"
)

var bothOwners = []string{vpc.OwnerController, vpc.OwnerCNI}

// Sweeper finds leaks by their tags.
type Sweeper struct {
	EC2 *cloud.Client
	// Cluster limits the sweep to one cluster's ENIs. If empty, it covers the VPC.
	Cluster  string
	Interval time.Duration
	// OwnGrace, if set, returns a shorter wait than Interval before the controller's own ENIs are deleted. Only the
	// process that creates them may set it, because only its InUse includes those that are still being created.
	OwnGrace func() time.Duration
	// InUse, if set, returns the ENIs that must not be deleted, by id or by UnansweredCreateKey.
	InUse func() map[string]bool
	// Subnets, if set, returns the subnets that the cluster's nodes use. The whole VPC is then searched only once in
	// each Interval, and not at the start, because that can take minutes and a call for every thousand ENIs in it.
	Subnets func() []string
}

// UnansweredCreateKey identifies an ENI whose create call got no reply, so that its id is not known. The sweep must
// keep it: the call will be retried with the same client token, and EC2 would return that ENI even if it had been
// deleted. For a trunk, vlan is 0.
func UnansweredCreateKey(instanceID string, vlan int) string {
	return fmt.Sprint(instanceID, "/", vlan)
}

func isInUse(inUse map[string]bool, eni cloud.Interface) bool {
	vlan, _ := strconv.Atoi(eni.Tags[vpc.VLANTag]) // A trunk has no such tag.
	return inUse[eni.ID] || eni.Tags[vpc.OwnerTag] == vpc.OwnerController && inUse[UnansweredCreateKey(eni.Tags[vpc.InstanceTag], vlan)]
}

type sweepJob struct{}

// Run sweeps until ctx ends. An ENI is deleted only if every sweep during its grace period has found it unattached.
func (s Sweeper) Run(ctx context.Context) error {
	defer undeleted.Reset()
	pool := metered.NewPool(ctx, worker.Options[sweepJob]{
		Name: "sweep", Workers: 1, MaxRetries: worker.Unlimited,
		BaseDelay: time.Second, MaxDelay: s.Interval, Logger: log.FromContext(ctx),
	})
	var (
		firstSeen map[string]time.Time
		found     []cloud.Interface
	)
	nextWhole := time.Now().Add(s.Interval)
	err := pool.Start(func(ctx context.Context, _ sweepJob) (reconcile.Result, error) {
		next := s.Interval
		if firstSeen == nil {
			// The first listing may be too early to show what the last process left.
			next = s.grace(vpc.OwnerController)
		}
		began := time.Now()
		var subnets []string
		if s.Subnets != nil && began.Before(nextWhole) {
			subnets = withSubnetsOf(found, s.Subnets())
		}
		listed, err := s.list(ctx, subnets)
		if err != nil {
			return reconcile.Result{}, err
		}
		if found = listed; subnets == nil {
			nextWhole = began.Add(s.Interval)
		}
		var due []cloud.Interface
		var wait time.Duration
		firstSeen, due, wait = s.findDue(found, firstSeen, time.Now())
		failures := s.delete(ctx, due)
		undeleted.WithLabelValues().Set(float64(len(failures)))
		return reconcile.Result{RequeueAfter: max(min(next, wait, time.Until(nextWhole)), time.Second)}, errors.Join(failures...)
	})
	if err != nil {
		return fmt.Errorf("starting the leak sweep: %w", err)
	}
	pool.Submit(sweepJob{})
	<-ctx.Done()
	pool.Wait()
	return nil
}

// withSubnetsOf adds the subnets in which leaks have been found. If the cluster has no subnets yet it returns nil,
// which means the whole VPC.
func withSubnetsOf(leaks []cloud.Interface, subnets []string) []string {
	if len(subnets) == 0 {
		return nil
	}
	all := sets.New(subnets...)
	for _, eni := range leaks {
		all.Insert(eni.Subnet)
	}
	return sets.List(all)
}

func (s Sweeper) grace(owner string) time.Duration {
	if owner == vpc.OwnerController && s.OwnGrace != nil {
		return min(s.OwnGrace(), s.Interval)
	}
	return s.Interval
}

// findDue returns when each leak was first seen, the leaks whose grace period has ended, and the time until the next
// one ends.
func (s Sweeper) findDue(found []cloud.Interface, before map[string]time.Time, now time.Time) (firstSeen map[string]time.Time, due []cloud.Interface, wait time.Duration) {
	firstSeen, wait = map[string]time.Time{}, s.Interval
	for _, eni := range found {
		if _, repeated := firstSeen[eni.ID]; repeated {
			continue
		}
		first, again := before[eni.ID]
		if !again {
			first = now
		}
		firstSeen[eni.ID] = first
		if left := first.Add(s.grace(eni.Tags[vpc.OwnerTag])).Sub(now); left > 0 {
			wait = min(wait, left)
		} else {
			due = append(due, eni)
		}
	}
	return firstSeen, due, wait
}

// list returns the cluster's leaks in these subnets, or in the whole VPC for nil.
func (s Sweeper) list(ctx context.Context, subnets []string) ([]cloud.Interface, error) {
	leaks, err := s.leaks(ctx, subnets)
	return slices.DeleteFunc(leaks, func(eni cloud.Interface) bool {
		return s.Cluster != "" && !vpc.OfCluster(eni.Tags, s.Cluster)
	}), err
}

func (s Sweeper) leaks(ctx context.Context, subnets []string) ([]cloud.Interface, error) {
	listed, err := s.EC2.Interfaces(ctx, cloud.InterfaceQuery{Subnets: subnets, Tag: vpc.OwnerTag, Values: bothOwners, OnlyAvailable: true})
	if err != nil {
		return nil, fmt.Errorf("looking for leaked ENIs: %w", err)
	}
	if len(listed) == 0 {
		return nil, nil
	}
	inUse := s.inUse()
	return slices.DeleteFunc(listed, func(eni cloud.Interface) bool { return isInUse(inUse, eni) }), nil
}

func (s Sweeper) inUse() map[string]bool {
	if s.InUse == nil {
		return nil
	}
	return s.InUse()
}

// Departed is an instance whose Node has gone.
type Departed struct {
	ID string
	// Terminated means that the CNI's unattached ENIs are deleted too. While the instance is running, its CNI may be
	// about to attach one.
	Terminated bool
	// Subnets are where its ENIs can be. If they are not known, the whole VPC is searched.
	Subnets []string
}

// Instances deletes at once the leaks of departed instances, with one listing for all of them.
// It returns the failures by instance id.
func (s Sweeper) Instances(ctx context.Context, departed []Departed) map[string]error {
	failures := map[string]error{}
	subnets, wholeVPC := sets.New[string](), false
	departed = slices.DeleteFunc(slices.Clone(departed), func(d Departed) bool {
		if !nodes.IsInstanceID(d.ID) {
			failures[d.ID] = fmt.Errorf("looking for leaked ENIs: %q is not an instance id", d.ID)
		}
		return failures[d.ID] != nil
	})
	for _, d := range departed {
		subnets.Insert(d.Subnets...)
		wholeVPC = wholeVPC || len(d.Subnets) == 0
	}
	where := sets.List(subnets)
	if wholeVPC {
		where = nil
	}
	leaks, err := s.leaks(ctx, where)
	byInstance := map[string][]cloud.Interface{}
	for _, eni := range leaks {
		byInstance[eni.Tags[vpc.InstanceTag]] = append(byInstance[eni.Tags[vpc.InstanceTag]], eni)
	}
	for _, d := range departed {
		own := slices.DeleteFunc(byInstance[d.ID], func(eni cloud.Interface) bool { return !d.Terminated && eni.Tags[vpc.OwnerTag] == vpc.OwnerCNI })
		if failure := errors.Join(append(s.delete(ctx, own), err)...); failure != nil {
			failures[d.ID] = failure
		}
	}
	return failures
}

func (s Sweeper) delete(ctx context.Context, leaks []cloud.Interface) (errs []error) {
	for _, eni := range leaks {
		// Check again just before each delete. Earlier deletes may have taken a long time, and a retried create can
		// have put this ENI into use. EC2 would delete it even then.
		if isInUse(s.inUse(), eni) {
			continue
		}
		if err := s.EC2.DeleteInterface(ctx, eni.ID); err != nil {
			errs = append(errs, fmt.Errorf("deleting leaked ENI %s: %w", eni.ID, err))
			continue
		}
		swept.Inc()
		log.FromContext(ctx).Info("Deleted a leaked ENI", "eni", eni.ID)
	}
	return errs
}
