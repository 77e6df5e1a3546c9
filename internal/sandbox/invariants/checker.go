// Package invariants checks the pod network from outside the controller, from pod events and the
// simulator's history:
//
//  1. No ENI, VLAN or address belongs to two live pods, or changes hands within its cool-down.
//  2. A pod's annotation is written once, and names a resource that exists with that pod's groups.
//     The groups change only to others that the pod's policies give it.
//  3. Nothing that a live pod uses is deleted, and nothing foreign is touched.
//  4. Once things are quiet, every resource that the controller made is assigned, spare or gone.
//  5. Once things are quiet, each running pod has the groups of its policies, or a warning.
//
// Pod events may arrive late by any amount, so the time of an observation only
// proves that something had happened by then. To prove that a pod was still
// live at some time, the checker uses the timestamps inside the pod, or reads
// it again from the API server. It reports a violation only if no timing that
// fits the evidence would make the behaviour correct. This costs some
// precision: Kubernetes' timestamps are whole seconds, so a cool-down that is
// cut short by less than a second, plus the watch's lag, can go unnoticed.
package invariants

import (
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// Options tell a Checker about its cluster. It needs Cluster, and one of GetPod and Prompt.
type Options struct {
	// Cluster is the name in the controller's tags.
	Cluster string
	// GetPod reads a pod from the API server, never from a cache, and may return
	// a NotFound error. It is called only when a violation depends on whether the
	// pod is still live.
	GetPod func(namespace, name string) (*corev1.Pod, error)
	// Prompt promises that every pod event is observed at the time of its write, as under virtual
	// time. The checks are then exact.
	Prompt bool

	// CoolDowns are the initial cool-downs. See [Checker.SetCoolDowns].
	CoolDowns CoolDowns
	// PolicyLag is how long a controller may go on using policies that have been replaced.
	// Zero means 10 s, or none when Prompt.
	PolicyLag time.Duration

	// NoSpares reports every branch ENI without a live pod as a leak, even one
	// that would be a valid spare.
	NoSpares bool
	// MaxSpareAddresses, if positive, is how many unused addresses a Windows node may hold.
	MaxSpareAddresses int
}

// CoolDowns say how long a branch ENI or a Windows address must stay unused
// after its pod has ended.
type CoolDowns struct{ Branch, Windows time.Duration }

// Kind classifies a violation.
type Kind string

// The kinds of violation.
const (
	// Shared is a resource with two live owners.
	Shared Kind = "shared"
	// CoolDown is a resource that changed hands, or an ENI that was deleted, too soon.
	CoolDown Kind = "cool-down"
	// Rewritten is an annotation that was changed or removed.
	Rewritten Kind = "rewritten"
	// BadAnnotation is an annotation that is malformed or disagrees with EC2.
	BadAnnotation Kind = "bad annotation"
	// WrongGroups is a branch whose groups are not its pod's.
	WrongGroups Kind = "wrong groups"
	// InUse is a resource that was taken from a live pod.
	InUse Kind = "in use"
	// Foreign is a change to something that is not the controller's.
	Foreign Kind = "foreign"
	// Leak is a resource that is neither assigned nor spare.
	Leak Kind = "leak"
	// Drift is a running pod that lacks the groups of its policies, and has no warning.
	Drift Kind = "drift"
	// Unverified is a check that could not be completed, because GetPod failed to
	// read a pod.
	Unverified Kind = "unverified"
)

// Violation is one breach of an invariant.
type Violation struct {
	Kind    Kind
	Message string
}

func (v Violation) String() string { return string(v.Kind) + ": " + v.Message }

// Checker gathers evidence, and judges it when asked. It is safe for concurrent use and starts no
// goroutine. Every change through the simulator's API is taken to be the controller's.
type Checker struct {
	sim *awssim.Sim

	mu     sync.Mutex
	opts   Options
	pods   map[types.UID]*pod
	warned map[types.UID]bool
	facts  facts
}

// New returns a Checker of the simulator's whole history, past included.
func New(sim *awssim.Sim, opts Options) (*Checker, error) {
	if opts.Cluster == "" {
		return nil, errors.New("check invariants: no cluster name is given")
	}
	if opts.GetPod == nil && !opts.Prompt {
		return nil, errors.New("check invariants: without GetPod or Prompt, a live pod cannot be told from a late event")
	}
	if opts.PolicyLag == 0 && !opts.Prompt {
		opts.PolicyLag = 10 * time.Second
	}
	return &Checker{sim: sim, opts: opts, pods: map[types.UID]*pod{}, warned: map[types.UID]bool{}, facts: facts{
		nodes:     map[string]timeline[string]{},
		removed:   map[string]bool{},
		coolDowns: timeline[CoolDowns]{}.with(opts.CoolDowns, time.Time{}),
	}}, nil
}

// SetNode says which instance a node's name stands for from now on. Call it before the Node is
// registered, and again if the name is reused.
func (c *Checker) SetNode(name, instanceID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeNode(name)
	c.facts.nodes[name] = c.facts.nodes[name].with(instanceID, time.Now())
	delete(c.facts.removed, instanceID)
}

// RemoveNode says that a Node is being deleted. Its instance's termination need not be reported.
func (c *Checker) RemoveNode(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeNode(name)
}

func (c *Checker) removeNode(name string) {
	if instances := c.facts.nodes[name]; len(instances) > 0 {
		c.facts.removed[instances[len(instances)-1].value] = true
	}
}

// SetCoolDowns changes the expected cool-downs. Each resource is checked
// against the shortest cool-down that applied while it was unused. So call this
// before shortening the controller's cool-down, but after lengthening it.
func (c *Checker) SetCoolDowns(d CoolDowns) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.facts.coolDowns = c.facts.coolDowns.with(d, time.Now())
}

// SetPolicies records a new state of the SecurityGroupPolicies, as a function
// that returns a pod's security groups, or none if no policy selects it. A
// group is an ID, name:NAME, tag:KEY=VALUE or [HeldBack]. The function is
// called later, so it must work from a snapshot. A pod's branch ENI may have
// the groups of any state that applied while the pod waited for it.
//
// The state began no earlier than since: give a time from before the write, or the zero time if none
// is known. Until the first call, groups are not checked.
func (c *Checker) SetPolicies(since time.Time, groups func(*corev1.Pod) []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.facts.policies = c.facts.policies.with(groups, since)
}

// SetNodeGroups records, in the same way as SetPolicies, the security groups
// for a pod that no policy selects, by node. Until the first call, the groups
// of the node's primary interface or of its trunk are accepted.
func (c *Checker) SetNodeGroups(since time.Time, groups func(node string) []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.facts.nodeGroups = c.facts.nodeGroups.with(groups, since)
}

// AllowSpares changes Options.NoSpares.
func (c *Checker) AllowSpares(allow bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opts.NoSpares = !allow
}

// Violations checks the whole history against invariants 1 to 3. It may be
// called at any time.
func (c *Checker) Violations() []Violation {
	a := c.newAudit()
	var owned []*assignment
	for _, p := range a.pods {
		for _, problem := range p.problems {
			a.report(problem.Kind, "%s: %s", p, problem.Message)
		}
		for _, cl := range p.claims {
			if t := a.checkClaim(p, cl); t != nil {
				owned = append(owned, t)
			}
		}
	}
	a.checkOwners(owned)
	a.checkForeign()
	return a.found
}

func violation(kind Kind, format string, args ...any) Violation {
	return Violation{Kind: kind, Message: fmt.Sprintf(format, args...)}
}
