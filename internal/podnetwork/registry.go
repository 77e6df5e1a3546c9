package podnetwork

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
)

// entry is a node in the registry, with the state that this package keeps for it. The node's lock guards the fields.
type entry struct {
	node *node.Node
	// names holds every node name that the instance has had. The registry's lock is also held to change it.
	names []string
	// readUrgency is the urgency of the read of EC2 that the node is waiting for, or notAsked.
	readUrgency urgency
	// podsUnmatched means that pods are waiting but are still being matched against the policies, so the ledger does
	// not count them yet. It makes the node's first read of EC2 urgent.
	podsUnmatched bool
	// Each of these is true while a job of that kind is queued, running or waiting to be retried. The job is not
	// submitted again meanwhile, because that would skip its back-off.
	advertising, verifying, cleaning bool
	// cleaned means that the instance's leaked ENIs have been deleted since its Node was deleted.
	cleaned bool
}

func (e *entry) job() nodeJob { return nodeJob{e.node.InstanceID, e} }

// registry finds nodes by instance and by name. Its lock is taken before any node's.
type registry struct {
	newEntry func(node.Spec) *entry
	// readPods records, in an entry whose lock is held, the pods under a node name.
	readPods func(e *entry, name string)
	// complete means that every node that existed when the session started has been added.
	complete atomic.Bool

	mu         sync.RWMutex
	byInstance map[string]*entry
	// byName lists the instances that have had a node name, the present one last.
	byName map[string][]*entry
	closed bool
}

func newRegistry(newEntry func(node.Spec) *entry, readPods func(*entry, string)) *registry {
	return &registry{newEntry: newEntry, readPods: readPods, byInstance: map[string]*entry{}, byName: map[string][]*entry{}}
}

func (r *registry) entries() []*entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byInstance))
}

func (r *registry) nodes() []*node.Node {
	var nodes []*node.Node
	for _, e := range r.entries() {
		nodes = append(nodes, e.node)
	}
	return nodes
}

func (r *registry) named(name string) []*entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Clone(r.byName[name])
}

// latest returns the last instance under each node name.
func (r *registry) latest() map[string]*node.Node {
	r.mu.RLock()
	defer r.mu.RUnlock()
	nodes := make(map[string]*node.Node, len(r.byName))
	for name, entries := range r.byName {
		nodes[name] = entries[len(entries)-1].node
	}
	return nodes
}

// refresh updates the entries under a node name from the spec that read returns, which is zero if there is no such
// Node. It calls read under the lock, so that of two concurrent calls the older spec cannot be applied last.
func (r *registry) refresh(name string, adopt bool, read func() (node.Spec, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil
	}
	spec, err := read()
	if err != nil {
		return err
	}
	for _, e := range slices.Clone(r.byName[name]) {
		if e.node.InstanceID != spec.InstanceID {
			r.retire(e, name)
		}
	}
	switch e := r.byInstance[spec.InstanceID]; {
	case e != nil && (spec.Foreign || spec.Resource != e.node.Resource || !spec.Managed && !spec.Resource.NeedsCleanUp):
		r.forget(e)
	case e != nil:
		r.link(e, spec)
	case spec.Managed, adopt && spec.Resource.NeedsCleanUp && spec.InstanceID != "" && !spec.Foreign:
		r.link(r.newEntry(spec), spec)
	}
	return nil
}

// link makes e the present instance under the spec's node name.
func (r *registry) link(e *entry, spec node.Spec) {
	n, name := e.node, spec.Ref.Name
	r.byInstance[n.InstanceID] = e
	r.byName[name] = append(without(r.byName[name], e), e)
	n.Update(func() {
		// An instance that registers under a new name leaves its old Node behind, with pods that may still run.
		before := n.Spec
		if before.Ref.Name == name || !before.Present || spec.Created.After(before.Created) {
			n.Spec, e.cleaned = spec, false
		}
		nowManaged := n.Spec.Managed && !before.Managed
		if nowManaged {
			n.ManagedAt = time.Now()
		}
		// An edited ENIConfig may name a subnet that EC2 does list.
		if !before.Placement.Equal(n.Spec.Placement) {
			n.View.Missing = ledger.Backoff{}
		}
		// A node that is new, back or newly managed must read its existing pods, because no event will arrive for them.
		if e.addName(name) || !before.Present || nowManaged {
			r.readPods(e, name)
		}
	})
}

func (e *entry) addName(name string) (isNew bool) {
	if isNew = !slices.Contains(e.names, name); isNew {
		e.names = append(slices.Clip(e.names), name)
	}
	return isNew
}

// retire records that the Node of this name is no longer e's instance.
func (r *registry) retire(e *entry, name string) {
	n, gone := e.node, false
	n.Update(func() {
		if gone = n.Spec.Ref.Name == name; gone && n.Spec.Present {
			n.Spec.Present, n.Spec.Managed, n.Spec.Ready = false, false, false
			n.Provider.Ledger().Relist(time.Now())
		}
	})
	if gone && !n.Resource.NeedsCleanUp {
		r.forget(e)
	}
}

// adoptDeparted adds an entry for an instance that used to be the named node, so that its ENIs get cleaned up. It
// returns false if no clean-up will follow now, as when the instance has registered again under another name.
func (r *registry) adoptDeparted(name, instanceID string, resource node.Resource) (departed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.byInstance[instanceID]
	if r.closed || !resource.NeedsCleanUp || e != nil && e.node.Resource != resource {
		return false
	}
	if e == nil {
		e = r.newEntry(node.Spec{Ref: node.Ref(name), InstanceID: instanceID, Resource: resource})
		r.byInstance[instanceID] = e
	}
	if !slices.Contains(r.byName[name], e) {
		r.byName[name] = slices.Insert(r.byName[name], 0, e)
	}
	e.node.Update(func() {
		if e.addName(name) {
			r.readPods(e, name)
		}
		departed, e.cleaned = !e.node.Spec.Present || e.node.Spec.Ref.Name == name, false
	})
	return departed
}

// forgetIf removes a node if a condition holds. It checks the condition while it holds both the registry's and the
// node's lock.
func (r *registry) forgetIf(e *entry, condition func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var holds bool
	e.node.Read(func() { holds = condition() })
	if holds {
		r.forget(e)
	}
}

func (r *registry) forgetAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, e := range r.byInstance {
		r.forget(e)
	}
}

func (r *registry) forget(e *entry) {
	e.node.Forget()
	delete(r.byInstance, e.node.InstanceID)
	for _, name := range e.names {
		if r.byName[name] = without(r.byName[name], e); len(r.byName[name]) == 0 {
			delete(r.byName, name)
		}
	}
}

func without(entries []*entry, e *entry) []*entry {
	return slices.DeleteFunc(entries, func(other *entry) bool { return other == e })
}
