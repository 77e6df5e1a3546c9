// Package node holds what pod network knows about one instance, whatever its operating system. Packages branch and
// windows implement its Provider interface for Linux and Windows.
package node

import (
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// Config is what a Node needs.
type Config struct {
	Events *events.Recorder
	Log    logr.Logger
	// NewProvider is called once, by New.
	NewProvider func(*Node) Provider
	// Dispatch starts the work of each plan. It is called with the lock held, and must not block.
	Dispatch func(Plan)
}

// Node is one instance: what the cluster's objects ask of it, what EC2 shows, and the provider of its resource. There
// is one for each instance rather than each node name, because node names are reused. Never call EC2 or the API server
// while its lock is held.
type Node struct {
	InstanceID string
	Resource   Resource
	Provider   Provider
	config     Config

	// mu guards the fields below it, and the provider. Read and Update take it.
	mu   sync.Mutex
	Spec Spec
	View View
	// Capacity is what the Node should show, or NoCapacity if that is not known.
	Capacity int
	// ManagedAt is when the node was first seen to be managed.
	ManagedAt time.Time
	// ExpectedUntil is when the pods that a replacement is about to move here stop being expected.
	ExpectedUntil time.Time
	// LastPlan is what the provider's Plan last returned.
	LastPlan Plan

	// warnings holds the present problem for each reason, so that a lasting one is reported once.
	warnings  map[string]cause.Problem
	wake      time.Time
	forgotten bool
}

// New returns a Node that has yet to be read from EC2.
func New(spec Spec, config Config) *Node {
	n := &Node{
		InstanceID: spec.InstanceID, Resource: spec.Resource, config: config,
		Spec: spec, Capacity: NoCapacity, ManagedAt: time.Now(), warnings: map[string]cause.Problem{},
	}
	n.Provider = config.NewProvider(n)
	return n
}

// Update makes a change under the lock, plans again, and starts whatever work the node then needs. Like Read, it does
// nothing once the node is forgotten, so jobs that are still queued for it find nothing to do.
func (n *Node) Update(change func()) {
	n.Read(func() {
		change()
		now := time.Now()
		n.wake = time.Time{}
		plan := n.Provider.Plan(now)
		if n.lacksSubnet() {
			plan.List = n.Reached(n.View.Missing.Until, now) || plan.List
		}
		n.Reached(n.ExpectedUntil, now)
		n.Reached(plan.Wake, now)
		plan.Wake = n.wake
		n.LastPlan = plan
		n.config.Dispatch(plan)
	})
}

// Read calls read under the lock, without planning again. read may change state that no plan depends on.
func (n *Node) Read(read func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.forgotten {
		read()
	}
}

// Forget ends all work on the node.
func (n *Node) Forget() {
	n.Read(func() {
		n.forgotten = true
		n.Provider.Close()
	})
}

// Unlocked reports whether the lock is free at this moment.
func (n *Node) Unlocked() bool {
	if !n.mu.TryLock() {
		return false
	}
	n.mu.Unlock()
	return true
}

// Reached reports whether a time has come. If it has not, the node will be planned again at that time. Call it only
// from a provider's Plan.
func (n *Node) Reached(at, now time.Time) bool {
	if at.After(now) && (n.wake.IsZero() || at.Before(n.wake)) {
		n.wake = at
	}
	return !at.After(now)
}

// Warn sends a warning about the node when the problem for a reason starts or changes. Pass the zero Problem when it
// has ended.
func (n *Node) Warn(reason string, problem cause.Problem) {
	if n.warnings[reason] == problem {
		return
	}
	if n.warnings[reason] = problem; problem.Exists() {
		n.config.Log.Info("A node has a problem", "node", n.Spec.Ref.Name, "instance", n.InstanceID, "reason", reason, "problem", problem.Message)
		n.config.Events.Warn(n.Spec.Ref, reason, problem)
	}
}

// Unsupported says why the node's instance type can serve no pod, if that is so.
func (n *Node) Unsupported() cause.Problem { return n.warnings[events.Unsupported] }

// Hosts reports whether the pod's Node is this instance now.
func (n *Node) Hosts(pod *corev1.Pod) bool {
	return n.Spec.Present && n.Spec.Ref.Name == pod.Spec.NodeName
}

// Retiring reports whether the node will serve no more pods.
func (n *Node) Retiring() bool { return !n.Spec.Managed || n.View.Instance.Gone }

// ExpectsPods reports whether a replacement is about to move pods here.
func (n *Node) ExpectsPods() bool { return time.Now().Before(n.ExpectedUntil) }

// AwaitsCNI reports whether the node is not managed yet but is about to receive pods that need ENIs. Its CNI is then
// likely to ask for a trunk soon.
func (n *Node) AwaitsCNI() bool { return n.Spec.Present && !n.Spec.Managed && n.ExpectsPods() }

// UnknownType returns the problem of an instance type that is not in the table. The message names the ConfigMap key,
// starting with keyPrefix, that would give its limit.
func UnknownType(instanceType, keyPrefix string) cause.Problem {
	return cause.InstanceType.Because("instance type %s is not in Berth's table; give its limit as %s%s in ConfigMap %s/%s",
		instanceType, keyPrefix, instanceType, vpc.Namespace, vpc.ConfigMapName)
}
