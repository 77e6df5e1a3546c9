// Package policy runs ReplacementPolicies. It creates NodeReplacements, and runs none.
//
// One pass handles every policy, because their budgets bind each other. A pass reads the
// world, decides in pure functions, and then writes. All that must outlast the process is in
// the policies' status; only the time for which a node has been empty starts again.
package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/watchdog"
)

const (
	defaultRefresh = time.Minute
	// gatePoll is how often a health gate that holds a node is asked again.
	gatePoll = 5 * time.Second
	// passTimeout leaves time for a survey of many groups while AWS is throttling.
	passTimeout = 5 * time.Minute
	// soon is the wait after a write that met a newer object.
	conflictRetryDelay = time.Second
	pageSize           = 500
)

// DegradedWorkload is a Workload that closes a health gate.
type DegradedWorkload struct {
	Name string
	// RollingOut says that it is not Degraded, but in the middle of a rollout.
	RollingOut bool
	// Nodes are those whose pods are the cause. It is empty if any cause is not a node's.
	Nodes []string
}

// Health answers health gates.
type Health interface {
	// Degraded returns those of the selected Workloads that are Degraded or rolling out, and how many are selected.
	Degraded(ctx context.Context, namespace string, selector labels.Selector) (degraded []DegradedWorkload, selected int, err error)
}

// Controller runs every ReplacementPolicy. Client, Live and Events are required.
type Controller struct {
	// Client writes, and reads Nodes and Berth's two kinds from the cache.
	Client client.Client
	// Live reads from the API server.
	Live   client.Reader
	Events record.EventRecorder
	// Fence is asked before each write, and stops it by returning an error.
	Fence func() error
	Clock clock.PassiveClock
	// Cloud is called only for drift, for emptiness, for managed node groups, and to tell groups apart after a failure.
	Cloud  func(context.Context, *corev1.Node) (*cloud.Client, error)
	Health Health
	// Refresh is how often groups, claims and busy nodes are read again. The default is a minute.
	Refresh time.Duration
	// Watchdog, if set, is told of each pass.
	Watchdog *watchdog.Watchdog

	groupCache    groupCache
	pools         map[string]poolReading
	emptyTracker  emptyTracker
	dueTimes      dueTimes
	sharedBudgets sharedBudgets
}

// Reconcile makes one pass over every policy, whatever the request. Calls must not overlap.
func (c *Controller) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	defer c.Watchdog.Begin("the pass over ReplacementPolicies")()
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	reserved, reservations := c.sharedBudgets.reservedNodes(c.now())
	snap, err := c.read(ctx, reserved)
	if err != nil {
		return reconcile.Result{}, err
	}
	// A pause does not wait for the look-ups.
	errs := c.passOnPauses(ctx, snap)
	snap.groups = c.lookUpGroups(ctx, snap)
	snap.pools = c.lookUpNodePools(ctx, snap)
	snap.empty = c.findEmptyNodes(ctx, snap)
	for _, p := range snap.policies {
		p.degraded, p.gateErr = c.askGate(ctx, p)
	}
	decisions, stale, failures := c.decideAndStart(ctx, snap, reservations)
	if stale {
		return reconcile.Result{RequeueAfter: eventBatchDelay}, nil
	}
	errs = append(errs, failures...)
	observePass(snap, decisions)
	errs = append(errs, c.setTaints(ctx, snap.nodes, tainted(snap, decisions))...)
	errs = append(errs, c.delete(ctx, orphans(snap))...)

	wake := c.nextPass(snap, decisions)
	if slices.ContainsFunc(errs, apierrors.IsConflict) {
		wake = conflictRetryDelay
	}
	if err := errors.Join(slices.DeleteFunc(errs, apierrors.IsConflict)...); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: wake}, nil
}

// spend decides and starts replacements, unless Holds has made a reservation that the world does not show.
func (c *Controller) decideAndStart(ctx context.Context, snap *snapshot, reservations int) (decisions []*policyDecision, stale bool, errs []error) {
	c.sharedBudgets.Lock()
	defer c.sharedBudgets.Unlock()
	c.sharedBudgets.groups = snap.groups
	if c.sharedBudgets.reservations != reservations {
		return nil, true, nil
	}
	// The look-ups can outlast a window.
	snap.now = c.now()
	decisions = decide(snap)
	c.dueTimes = c.dueTimes.advance(snap, decisions)
	for _, pd := range decisions {
		errs = append(errs, c.carryOut(ctx, snap, pd)...)
	}
	return decisions, false, errs
}

// read takes policies and replacements from the API server: a cache that lacked the last
// pass's writes would have a budget spent twice, or a failure counted twice.
func (c *Controller) read(ctx context.Context, reserved []string) (*snapshot, error) {
	var (
		policies     v1alpha1.ReplacementPolicyList
		replacements v1alpha1.NodeReplacementList
		nodes        corev1.NodeList
	)
	var reader client.Reader = c.Client
	if err := reader.List(ctx, &policies); err != nil {
		return nil, fmt.Errorf("listing ReplacementPolicies: %w", err)
	}
	if len(policies.Items) > 0 {
		reader, policies = c.Live, v1alpha1.ReplacementPolicyList{}
		if err := reader.List(ctx, &policies); err != nil {
			return nil, fmt.Errorf("listing ReplacementPolicies: %w", err)
		}
	}
	if err := reader.List(ctx, &replacements); err != nil {
		return nil, fmt.Errorf("listing NodeReplacements: %w", err)
	}
	// Nothing here changes a Node without copying it first.
	if err := c.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return newSnapshot(policies.Items, replacements.Items, nodes.Items, reserved), nil
}

var errNoWorkloads = errors.New("the health gate selects no Workload, and so is closed")

func (c *Controller) askGate(ctx context.Context, p *policy) ([]DegradedWorkload, error) {
	if p.Spec.HealthGate == nil || p.invalid != nil {
		return nil, nil
	}
	degraded, selected, err := c.Health.Degraded(ctx, p.Spec.HealthGate.Namespace, p.gate)
	if err != nil {
		return nil, fmt.Errorf("reading the health gate's Workloads: %w", err)
	}
	// A mistyped namespace or label must not let through what the gate was set to hold back.
	if selected == 0 && p.gate.Empty() {
		return nil, fmt.Errorf("%w: namespace %s has none", errNoWorkloads, p.Spec.HealthGate.Namespace)
	} else if selected == 0 {
		return nil, fmt.Errorf("%w: none in namespace %s matches %s", errNoWorkloads, p.Spec.HealthGate.Namespace, p.gate)
	}
	return slices.SortedFunc(slices.Values(degraded), func(a, b DegradedWorkload) int { return cmp.Compare(a.Name, b.Name) }), nil
}

// nextPass returns when time alone could change a decision, or 0 if it cannot.
func (c *Controller) nextPass(snap *snapshot, decisions []*policyDecision) time.Duration {
	if len(decisions) == 0 {
		if slices.ContainsFunc(snap.replacements, func(r *v1alpha1.NodeReplacement) bool { return policyNameOf(r) != "" }) {
			return time.Hour
		}
		return 0
	}
	next := wakeTime{now: snap.now}
	next.set(snap.now.Add(c.refresh()))
	next.set(c.groupCache.expires)
	next.set(c.emptyTracker.next)
	for _, pd := range decisions {
		next.set(pd.wake.at)
	}
	return max(next.at.Sub(c.now()), time.Millisecond)
}

// alarm keeps the earliest of some times to come.
type wakeTime struct{ now, at time.Time }

func (a *wakeTime) set(t time.Time) {
	if t.After(a.now) && (a.at.IsZero() || t.Before(a.at)) {
		a.at = t
	}
}

func (c *Controller) refresh() time.Duration { return cmp.Or(c.Refresh, defaultRefresh) }

func (c *Controller) now() time.Time {
	if c.Clock == nil {
		return time.Now()
	}
	return c.Clock.Now()
}

// write makes a change, if the fence allows it.
func (c *Controller) write(change func() error) error {
	if c.Fence != nil {
		if err := c.Fence(); err != nil {
			return err
		}
	}
	return change()
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// stored returns the time as it will read back from the API server.
func wholeSeconds(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
