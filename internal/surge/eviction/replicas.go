package eviction

import (
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// replicasNeeded returns how many other available replicas an owner must have
// for a pod to be evicted without a stand-in.
//
// That is the number that its own rollouts keep: replicas minus maxUnavailable.
// A PodDisruptionBudget that asks for fewer lowers it, since a budget is the
// user's rule for evictions, unless maxUnavailable is set to 0. It is never
// less than one.
func replicasNeeded(cluster *state.State, pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget) int {
	set := cluster.ReplicaSetOf(pod)
	limit := new(intstr.FromString("25%")) // A Deployment's default serves for any other owner.
	if d := cluster.DeploymentOf(set); d != nil {
		limit = ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}).MaxUnavailable
	}
	_, replicas := ownerOf(cluster, set)
	// A missing limit gives 0. The rounded-up value distinguishes an explicit 0
	// from a percentage that only rounds down to 0.
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(limit, replicas, false)
	roundedUp, _ := intstr.GetScaledValueFromIntOrPercent(limit, replicas, true)
	needed := replicas - unavailable
	if len(budgets) > 0 && roundedUp > 0 {
		needed = min(needed, int(budgets[0].Status.DesiredHealthy))
	}
	return max(needed, 1)
}

// ownerOf returns the ReplicaSet's Deployment, or else the ReplicaSet itself, with its number of replicas.
func ownerOf(cluster *state.State, set *appsv1.ReplicaSet) (owner state.Object, replicas int) {
	if set == nil {
		return nil, 0
	}
	if d := cluster.DeploymentOf(set); d != nil {
		return d, int(ptr.Deref(d.Spec.Replicas, 1))
	}
	return set, int(ptr.Deref(set.Spec.Replicas, 1))
}

// replicasElsewhere returns the owner's available pods that are likely to stay. A drain evicts all of a node's pods
// at once, so none on the pod's own node counts, or on any node that is being drained. Nor does one that has a Surge.
func replicasElsewhere(cluster *state.State, pod *corev1.Pod, now time.Time) (staying []types.UID) {
	set := cluster.ReplicaSetOf(pod)
	if set == nil {
		return nil
	}
	sets := []*appsv1.ReplicaSet{set}
	if d := cluster.DeploymentOf(set); d != nil {
		sets = cluster.ReplicaSets.ControlledBy(d.UID)
	}
	for _, set := range sets {
		for _, other := range cluster.Pods.ControlledBy(set.UID) {
			if other.Spec.NodeName != pod.Spec.NodeName && serving(cluster, other) &&
				pods.Available(other, time.Duration(set.Spec.MinReadySeconds)*time.Second, now) &&
				!draining(cluster.Nodes.Get("", other.Spec.NodeName)) && !slices.ContainsFunc(cluster.SurgesOf(other.UID), underWay) {
				staying = append(staying, other.UID)
			}
		}
	}
	return staying
}

func underWay(surge *v1alpha1.Surge) bool { return !surge.Status.Phase.Finished() }

// recentEvictionTTL is how long a pod whose eviction was allowed counts as
// gone, whatever the watch shows.
const recentEvictionTTL = 30 * time.Second

// recentEvictions remembers the pods whose eviction this replica has just
// allowed because their owner had enough other pods. Without it, evictions that
// arrive faster than the watch updates would each count on pods that are being
// evicted too.
type recentEvictions struct {
	mu    sync.Mutex
	since map[types.UID]time.Time
	swept time.Time
}

// admit reports whether at least needed of the other pods have not just been
// evicted. If so, it records the pod as evicted.
func (d *recentEvictions) admit(pod types.UID, others []types.UID, needed int, now time.Time) bool {
	if len(others) < needed {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	recent := func(t time.Time) bool { return now.Sub(t) < recentEvictionTTL }
	if len(slices.DeleteFunc(others, func(other types.UID) bool { return recent(d.since[other]) })) < needed {
		return false
	}
	if !recent(d.swept) {
		maps.DeleteFunc(d.since, func(_ types.UID, t time.Time) bool { return !recent(t) })
		d.swept = now
	}
	if d.since == nil {
		d.since = map[types.UID]time.Time{}
	}
	d.since[pod] = now
	return true
}
