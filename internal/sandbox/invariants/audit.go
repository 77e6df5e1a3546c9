package invariants

import (
	"cmp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// An audit is one run of the checks. It works on a snapshot of the evidence, so
// that it does not block the watches that feed the Checker.
type audit struct {
	facts
	checker *Checker
	sim     *awssim.Sim
	opts    Options
	pods    []*pod // those with annotations
	changes []awssim.Change

	groupHistory []awssim.GroupState

	history map[string][]awssim.Change // by ENI
	primary map[string]string          // instance to ENI
	isNode  map[string]bool            // by instance
	live    map[*pod]bool              // answers from GetPod

	found []Violation
}

func (c *Checker) newAudit() *audit {
	a := &audit{
		checker: c, sim: c.sim,
		history: map[string][]awssim.Change{}, primary: map[string]string{}, isNode: map[string]bool{}, live: map[*pod]bool{},
	}
	c.mu.Lock()
	a.opts, a.facts, a.changes = c.opts, c.facts.snapshot(), c.sim.Changes(0)
	for _, p := range c.pods {
		if len(p.claims) > 0 || len(p.problems) > 0 {
			a.pods = append(a.pods, new(*p))
		}
	}
	c.mu.Unlock()
	a.groupHistory = c.sim.GroupHistory()

	slices.SortFunc(a.pods, func(p, q *pod) int { return cmp.Or(cmp.Compare(p.name, q.name), cmp.Compare(p.uid, q.uid)) })
	for _, change := range a.changes {
		a.history[change.ID] = append(a.history[change.ID], change)
		if e := change.After; e != nil && e.IsPrimary() {
			a.primary[e.Attachment.InstanceID] = e.ID
		}
	}
	for _, instances := range a.nodes {
		for _, instance := range instances {
			a.isNode[instance.value] = true
		}
	}
	return a
}

func (a *audit) report(kind Kind, format string, args ...any) {
	a.found = append(a.found, violation(kind, format, args...))
}

// liveAfter reports whether there is proof that a pod had not ended by time t,
// which must not be later than the snapshot.
func (a *audit) liveAfter(p *pod, t time.Time) bool {
	return p.liveAt.After(t) || a.liveNow(p)
}

// liveNow reports whether a pod is live at present. Unless events are known to
// be prompt, it asks the API server, once per audit.
func (a *audit) liveNow(p *pod) bool {
	if p.ended || a.opts.Prompt {
		return !p.ended
	}
	live, asked := a.live[p]
	if !asked {
		live = a.confirm(p)
		a.live[p] = live
	}
	return live
}

// confirm reads a pod from the API server and reports whether it is live. The
// watch alone cannot tell, because the event for the pod's end may not have
// arrived yet.
func (a *audit) confirm(p *pod) bool {
	asked := time.Now()
	obj, err := a.opts.GetPod(p.namespace, p.name)
	if err != nil && !apierrors.IsNotFound(err) {
		a.report(Unverified, "cannot tell whether %s is live: %v", p, err)
	}
	if err != nil || obj == nil || obj.UID != p.uid || finished(obj) {
		return false
	}
	// Record the proof in the Checker, so that later audits still report the
	// violation after the pod has gone.
	a.checker.mu.Lock()
	defer a.checker.mu.Unlock()
	kept := a.checker.pods[p.uid]
	kept.liveAt = later(kept.liveAt, asked)
	return true
}

// cooling reports whether there is proof that, at time t, a claim's resource
// was still in use or in its cool-down.
func (a *audit) cooling(p *pod, cl claim, t time.Time) bool {
	return a.liveAfter(p, t.Add(-a.coolDown(cl.windows(), p.liveAt, t)))
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }
