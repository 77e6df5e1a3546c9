package replacement

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/machine"
)

// wakeDelay lets one pass serve a burst of changes.
const wakeDelay = 10 * time.Millisecond

// Wake makes every command run a pass, as when a group's queue has moved. It
// does not block.
func (c *Controller) Wake() {
	for _, cmd := range c.allCommands() {
		c.queue.Wake(cmd.queued)
	}
}

// changed is called for each change to a watched object. It wakes the commands
// that may be waiting for that change.
func (c *Controller) changed(object state.Object) {
	for _, cmd := range c.allCommands() {
		s := cmd.stored.Load()
		for i, old := range s.Old {
			if pod, ok := object.(*corev1.Pod); ok && pod.Spec.NodeName == old.Name {
				cmd.drains[machine.Ref{Index: i}].Observe(pod)
			}
		}
		if slices.ContainsFunc(s.Refs(), func(ref machine.Ref) bool {
			return concerns(object, s.Node(ref)) || cmd.drains[ref].Concerns(object.GetNamespace())
		}) {
			c.queue.AddAfter(cmd.queued, wakeDelay)
		}
	}
}

func concerns(object state.Object, n *machine.Node) bool {
	switch object := object.(type) {
	case *corev1.Node:
		return object.Name == n.Name || isNodeOf(object, n.Machine)
	case *corev1.Pod:
		return n.Name != "" && object.Spec.NodeName == n.Name
	case *storagev1.VolumeAttachment:
		return object.Spec.NodeName == n.Name
	}
	return false
}
