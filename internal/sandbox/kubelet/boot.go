package kubelet

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Never is a delay that does not end.
const Never = 100 * 365 * 24 * time.Hour

// Boot says how a node comes up.
type Boot struct {
	// Time is how long it stays NotReady.
	Time time.Duration
	// StartupTaints are removed, as the node's agents would, StartupTime after it is Ready.
	StartupTaints []corev1.Taint
	StartupTime   time.Duration
	// TrunkDelay is how long after it is Ready its CNI asks for a trunk.
	TrunkDelay time.Duration
}

func newMember(node Node, uid types.UID) member {
	if node.Boot == nil {
		return member{Node: node, uid: uid, ready: true, awaitsCNINode: node.NeedsCNINode()}
	}
	return member{Node: node, uid: uid, booted: time.Now().Add(node.Boot.Time), awaitsCNINode: node.NeedsCNINode()}
}

func (n Node) taints() []corev1.Taint {
	if n.Boot == nil {
		return n.Taints
	}
	return slices.Concat(n.Taints, n.Boot.StartupTaints)
}

// Kill permanently stops the kubelet of an instance, if it has one. Its Node
// and pods immediately get the status that Kubernetes would give them after
// heartbeats have stopped.
func (f *Fleet) Kill(instanceID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, m := range f.members {
		if m.InstanceID == instanceID {
			m.ready, m.dead, m.booted = false, true, time.Time{}
			f.members[name] = m
			f.wake(name)
		}
	}
}

// finishBoot marks a booting node as ready once its boot time has passed.
func (f *Fleet) finishBoot(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[name]; !m.booted.IsZero() && f.reached(m.booted, task{nodeTask, name}) {
		m.ready, m.booted, m.readySince = true, time.Time{}, time.Now()
		f.members[name] = m
		f.wake(name)
	}
}

// reached reports whether a time has come, and otherwise has the task run when it does.
func (f *Fleet) reached(at time.Time, again task) bool {
	wait := time.Until(at)
	if wait > 0 {
		f.queue.AddAfter(again, wait)
	}
	return wait <= 0
}

// cniIsUp reports whether a node's CNI is running and may ask for a trunk. If
// only TrunkDelay remains, it queues a task of the given kind for when that
// ends.
func (f *Fleet) cniIsUp(m member, again taskKind) bool {
	if m.Boot == nil {
		return !m.dead
	}
	return m.ready && f.reached(m.readySince.Add(m.Boot.TrunkDelay), task{again, m.Name})
}

// runAgents makes the changes that a booted node's agents would make to its
// Node: it sets the trunk label, and removes the startup taints. Each call
// makes at most one write.
func (f *Fleet) runAgents(ctx context.Context, m member, node *corev1.Node) error {
	if m.Boot == nil || !m.ready {
		return nil
	}
	if _, labelled := node.Labels[trunkLabel]; !labelled && m.OS == corev1.Linux && m.Trunking == TrunkByLabel && f.cniIsUp(m, nodeTask) {
		return f.requestByLabel(ctx, m.Node)
	}
	startup := func(t corev1.Taint) bool {
		return slices.ContainsFunc(m.Boot.StartupTaints, func(other corev1.Taint) bool { return t.MatchTaint(&other) })
	}
	if !slices.ContainsFunc(node.Spec.Taints, startup) || !f.reached(m.readySince.Add(m.Boot.StartupTime), task{nodeTask, m.Name}) {
		return nil
	}
	node = node.DeepCopy()
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, startup)
	_, err := f.options.Client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	return err
}
