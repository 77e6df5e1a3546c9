package machine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/marks"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// readNode returns what the cluster shows of a machine's Node, or nil until that is known.
func (d *decision) readNode(ref Ref) *NodeReading {
	reading := d.of(ref).Node
	if d.need(reading != nil, Action{Verb: ReadNode, Node: ref}) && reading.Name != "" {
		d.s.Node(ref).Name = reading.Name
	}
	if reading != nil {
		d.noteEvictions(reading.EvictedByOthers)
	}
	return reading
}

// noteEvictions adds a note for each pod that somebody else evicted, since
// Berth could not keep it available. It names only the first few, because all
// notes go in one message.
func (d *decision) noteEvictions(names []string) {
	const most, prefix = 3, "somebody else evicted "
	for _, name := range names {
		noted := len(slices.DeleteFunc(slices.Clone(d.s.Notes), func(note string) bool { return !strings.HasPrefix(note, prefix) }))
		if text := prefix + "pod " + name + ", which may have been down"; noted < most {
			d.note(text)
		} else if !slices.Contains(d.s.Notes, text) {
			d.note(prefix + "more pods too")
		}
	}
}

// ownerRolls fails the command if a machine's owner, such as EKS, has begun to
// replace the group's nodes itself, and reports whether it did. A command that
// has already terminated an old node goes on.
func (d *decision) ownerRolls(status *provider.Status) bool {
	if status == nil || status.OwnerRolling == "" || d.s.Committed() {
		return false
	}
	d.fail("%s", status.OwnerRolling)
	return true
}

// readInstance returns what the provider says of a machine, or nil until that is known.
func (d *decision) readInstance(ref Ref) *provider.Status {
	status := d.of(ref).Instance
	if machine := &d.s.Node(ref).Machine; d.need(status != nil, Action{Verb: ReadInstance, Node: ref}) {
		machine.ProviderID = cmp.Or(machine.ProviderID, status.ProviderID)
		// Send heartbeats in every phase, so that the termination hook holds the
		// machine until its node is drained.
		if status.InHook && notTerminating(*d.s.Node(ref)) {
			d.need(d.of(ref).HeartbeatSent, Action{Verb: Heartbeat, Node: ref})
		}
	}
	return status
}

// mark asks for a node to be given a set of marks, and reports whether it has
// them.
func (d *decision) mark(ref Ref, set marks.Set) bool {
	marked := d.of(ref).Marked
	if !d.need(marked != nil && marked.Marks == set, Action{Verb: Mark, Node: ref, Marks: set}) {
		return false
	}
	// If somebody removed the taint, pods may have been bound until it came back,
	// so the settling time starts again.
	if n := d.s.Node(ref); set.Closes() && (n.TaintedAt.IsZero() || marked.AddedTaint && marked.At.After(n.TaintedAt)) {
		n.TaintedAt = marked.At
	}
	return true
}

func (d *decision) protect(ref Ref) bool {
	return d.need(d.of(ref).Protected, Action{Verb: Protect, Node: ref})
}

// dead reports whether a machine has no working kubelet: it has no Node, or the
// Node has been NotReady for DeadAfter.
func (d *decision) dead(reading *NodeReading) bool {
	return reading.Name == "" || !reading.NotReadySince.IsZero() && d.reached(reading.NotReadySince.Add(d.limits.DeadAfter))
}

// ending reports whether a machine is terminating or has terminated.
func ending(status *provider.Status) bool {
	return status.Lifecycle == provider.Terminating || status.Lifecycle == provider.Terminated
}

func describe(machine provider.Machine) string {
	if id := nodes.InstanceOf(machine.ProviderID); id != "" {
		return "instance " + id
	}
	return "NodeClaim " + machine.NodeClaim
}
