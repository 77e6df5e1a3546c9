package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// Record is what a drain must remember through a restart. Its caller stores
// it between steps. It is never changed in place, so copies can be shared.
type Record struct {
	// Revision rises with each change.
	Revision int `json:"revision,omitempty"`
	// Evicting holds the pods on the node that are about to be evicted, or have
	// been. A pod is added before its eviction is sent.
	Evicting []types.UID `json:"evicting,omitempty"`
	// Evicted means that a pod which was in Evicting has gone.
	Evicted bool `json:"evicted,omitempty"`
	// Late counts the pods that Berth stopped at AWS's deadline without a Ready
	// stand-in.
	Late int `json:"late,omitempty"`
	// Owners holds the controllers of all those pods.
	Owners []Owner `json:"owners,omitempty"`
	// Ended means that Owners also holds the controllers of the pods that stopped
	// with the instance.
	Ended bool `json:"ended,omitempty"`
}

// Owner is a controller as it was before the first of its pods was evicted.
type Owner struct {
	UID types.UID `json:"uid"`
	// Pods are those of its pods which were on the node then, and still are.
	Pods []types.UID `json:"pods,omitempty"`
	// Placed is how many of its pods were scheduled to any node, or were about to
	// be. As many must be scheduled again before this node is terminated.
	Placed int `json:"placed,omitempty"`
	// Ready is how many of its pods were Ready before one was evicted without a
	// stand-in. As many must be serving again before the next is evicted.
	Ready int `json:"ready,omitempty"`
	// Names holds the names of its evicted pods, unless it is a ReplicaSet. A
	// StatefulSet recreates a pod under the same name, and no other pod can make
	// up for that one.
	Names []string `json:"names,omitempty"`
}

// Disrupted reports whether a pod may have been evicted.
func (r Record) Disrupted() bool { return r.Evicted || len(r.Evicting) > 0 }

// Newer returns whichever of two records of one drain is the later.
func (r Record) Newer(other Record) Record {
	if other.Revision > r.Revision {
		return other
	}
	return r
}

func (r Record) owner(uid types.UID) *Owner {
	if at := slices.IndexFunc(r.Owners, func(o Owner) bool { return o.UID == uid }); at >= 0 {
		return &r.Owners[at]
	}
	return nil
}

// intending returns the record with a pod added that is about to be evicted.
// ready is the number of Ready pods that its owner must get back to.
func (r Record) intending(s *state.State, pod *corev1.Pod, ready int) Record {
	r.Revision, r.Evicting = r.Revision+1, append(slices.Clip(r.Evicting), pod.UID)
	uid := pods.Controller(pod)
	if uid == "" {
		return r
	}
	if r.Owners = slices.Clone(r.Owners); r.owner(uid) == nil {
		r.Owners = append(r.Owners, ownerOf(s, pod))
	}
	owner := r.owner(uid)
	if owner.Ready = max(owner.Ready, ready); pods.OwnedBy(pod, "ReplicaSet") == nil && !slices.Contains(owner.Names, pod.Name) {
		owner.Names = append(slices.Clip(owner.Names), pod.Name)
	}
	return r
}

// ended returns the record with the owners added whose pods stopped with the
// instance.
func (r Record) ended(owners []Owner) Record {
	if len(owners) == 0 {
		return r
	}
	r.Revision, r.Ended, r.Owners = r.Revision+1, true, slices.Clone(r.Owners)
	for _, owner := range owners {
		if known := r.owner(owner.UID); known != nil {
			known.Ready = max(known.Ready, owner.Ready)
		} else {
			r.Owners = append(r.Owners, owner)
		}
	}
	return r
}

// ownerOf describes a pod's controller as it is now, before the first of its
// pods is evicted.
func ownerOf(s *state.State, pod *corev1.Pod) Owner {
	owner := Owner{UID: pods.Controller(pod), Placed: countPlaced(s, pods.Controller(pod))}
	for _, sibling := range s.Pods.ControlledBy(owner.UID) {
		if sibling.Spec.NodeName == pod.Spec.NodeName {
			owner.Pods = append(owner.Pods, sibling.UID)
		}
		// Count a pod that is about to be scheduled, such as another drain's
		// successor. Otherwise it would later be mistaken for the successor of this
		// pod.
		if awaitsScheduler(sibling) {
			owner.Placed++
		}
	}
	// While a stand-in is being handed over, a ReplicaSet has one pod more than
	// it will keep.
	if set := s.ReplicaSetOf(pod); set != nil && set.Spec.Replicas != nil {
		owner.Placed = min(owner.Placed, int(*set.Spec.Replicas))
	}
	// A Workload wants one pod fewer once the node has gone.
	if s.WorkloadOf(pod) != "" {
		owner.Placed = 0
	}
	return owner
}

func placed(pod *corev1.Pod) bool { return pods.Live(pod) && pod.Spec.NodeName != "" }

// awaitsScheduler reports whether a pod has no node, and has not been refused one or held at a gate.
func awaitsScheduler(pod *corev1.Pod) bool {
	return pods.Live(pod) && pod.Spec.NodeName == "" &&
		!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
}

// without returns the record without the intent to evict these pods, which are
// known not to have been evicted.
func (r Record) without(spared map[types.UID]bool) Record {
	if evicting := slices.DeleteFunc(slices.Clone(r.Evicting), func(uid types.UID) bool { return spared[uid] }); len(evicting) < len(r.Evicting) {
		r.Revision, r.Evicting = r.Revision+1, evicting
	}
	return r
}

// pruned forgets the pods that have left the node, so that the record does not grow with each.
func (r Record) pruned(present []*corev1.Pod) Record {
	here := map[types.UID]bool{}
	for _, pod := range present {
		here[pod.UID] = true
	}
	gone := func(uid types.UID) bool { return !here[uid] }
	if !slices.ContainsFunc(r.Evicting, gone) {
		return r
	}
	r.Revision, r.Evicted = r.Revision+1, true
	r.Evicting, r.Owners = slices.DeleteFunc(slices.Clone(r.Evicting), gone), slices.Clone(r.Owners)
	for i := range r.Owners {
		r.Owners[i].Pods = slices.DeleteFunc(slices.Clone(r.Owners[i].Pods), gone)
	}
	return r
}
