package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// reservationTTL is how long a share of the budgets stays reserved for a node
// after Holds has allowed its replacement to start.
const reservationTTL = time.Minute

// sharedBudgets is the state that Reconcile and Holds share. Both can let a
// replacement start, so they must not use the same room in a budget twice.
type sharedBudgets struct {
	// The lock is held from counting the budgets until the replacements are
	// created or the reservation is made.
	sync.Mutex
	// reserved maps a node's name to the time at which its reservation expires.
	reserved map[string]time.Time
	// reservations counts every reservation ever made. A pass compares it before
	// and after reading the cluster, to notice a reservation that its snapshot
	// lacks.
	reservations int
	// groups is what the last pass learned about the nodes' groups. Holds reuses
	// it and does not call AWS.
	groups groupFacts
}

// reservedNodes returns the nodes that have a reservation now, and how many
// reservations have ever been made.
func (s *sharedBudgets) reservedNodes(now time.Time) (nodes []string, made int) {
	s.Lock()
	defer s.Unlock()
	return s.current(now), s.reservations
}

// current drops the expired reservations, and returns the nodes that still have
// one. The caller must hold the lock.
func (s *sharedBudgets) current(now time.Time) []string {
	maps.DeleteFunc(s.reserved, func(_ string, until time.Time) bool { return !now.Before(until) })
	return slices.Collect(maps.Keys(s.reserved))
}

// Holds says why the policies that select a node would not replace it now: a
// pause, a closed window, a health gate or a budget. It returns "" if all of
// them allow it, or if none selects the node.
//
// The replacement controller calls it as the last check before it starts a
// Pending replacement for an interruption notice. An empty answer reserves a
// share of the budgets until the replacement leaves Pending, or for a minute at
// most. It is safe to call during a pass.
func (c *Controller) Holds(ctx context.Context, node *corev1.Node) (why string, err error) {
	s := &c.sharedBudgets
	s.Lock()
	defer s.Unlock()
	reserved := s.current(c.now())
	renewed := slices.Contains(reserved, node.Name)
	delete(s.reserved, node.Name)
	snap, err := c.read(ctx, s.current(c.now()))
	if err != nil {
		return "", err
	}
	snap.groups = s.groups
	selecting := slices.DeleteFunc(slices.Clone(snap.policies), func(p *policy) bool { return !p.selects(node) })
	if len(selecting) == 0 {
		return "", nil
	}
	for _, p := range selecting {
		p.degraded, p.gateErr = c.askGate(ctx, p)
	}
	snap.now = c.now()
	for _, p := range selecting {
		if h := interruptionHold(snap, p, node); h.reason != "" {
			return clip(fmt.Sprintf("policy %s: %s", p.Name, h.message)), nil
		}
	}
	if s.reserved == nil {
		s.reserved = map[string]time.Time{}
	}
	s.reserved[node.Name] = snap.now.Add(reservationTTL)
	s.reservations += count(!renewed)
	return "", nil
}

// interruptionHold returns the reason for which one policy holds back the
// replacement of a node that has an interruption notice. It does not look at
// the node's do-not-disrupt annotations or its pods, which preflight checks.
func interruptionHold(snap *snapshot, p *policy, node *corev1.Node) hold {
	pd := &policyDecision{policy: p, history: loadHistory(snap, p), wake: wakeTime{now: snap.now}}
	stopped, closed := pd.policyHolds()
	plan := planner{snapshot: snap, usages: []*budgetUsage{newBudgetUsage(snap, p)}}
	d := &dueNode{Node: node}
	group := snap.groups.nameOf(node)
	var unknown hold
	if group == "" && len(pd.history.paused()) > 0 {
		unknown = hold{waitGroup, "the node's group is not known, and may be a paused one"}
	}
	gate := gateHold(p, d)
	if gate.reason != "" && !errors.Is(p.gateErr, errNoWorkloads) {
		gate.message = "the health gate is closed: " + gate.message
	}
	return cmp.Or(stopped, pd.groupHold(group), unknown, closed, gate, plan.budgetHold(d))
}

// Options returns the time-outs, checks and consents of the first policy, by name, that selects the node, or none.
// A policy that only retires empty nodes does not count, since its consents were not given for a node with pods.
func (c *Controller) Options(ctx context.Context, node *corev1.Node) (v1alpha1.ReplacementOptions, error) {
	var all v1alpha1.ReplacementPolicyList
	if err := c.Live.List(ctx, &all); err != nil {
		return v1alpha1.ReplacementOptions{}, fmt.Errorf("listing ReplacementPolicies: %w", err)
	}
	for _, p := range newSnapshot(all.Items, nil, nil, nil).policies {
		if p.invalid == nil && p.selects(node) && (p.Spec.Drift || p.Spec.MaxAge != nil) {
			return p.Spec.ReplacementOptions, nil
		}
	}
	return v1alpha1.ReplacementOptions{}, nil
}

// postponed reports whether a replacement is for an interruption notice that is
// not urgent, and has not started. It can wait for weeks, so until it starts it
// uses no budget, and a policy may replace the node on its own account.
func postponed(r *v1alpha1.NodeReplacement) bool {
	if r.Spec.Interruption == nil || Urgent(r.Spec.Interruption) || finished(r) {
		return false
	}
	phase := progress(r, nodeNameOf(r)).Phase
	return phase == "" || phase == v1alpha1.PhasePending
}

// Urgent reports whether an interruption notice requires its node to be drained
// at once. The notice may be nil.
func Urgent(notice *v1alpha1.Interruption) bool {
	return notice != nil && slices.Contains([]v1alpha1.InterruptionCause{v1alpha1.CauseSpotWarning, v1alpha1.CauseTerminationHook, v1alpha1.CauseStateChange}, notice.Cause)
}
