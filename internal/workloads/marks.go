package workloads

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/kube/pods"
)

// A ReplicaSet that is scaled down deletes its unready pods first, and then those with the lowest deletion cost.
// A cost from lowestMark to highestMark is Berth's mark on an old pod. noMark stands for any other cost, or none.
const (
	lowestMark  = math.MinInt32 + 1
	highestMark = -100_000_000
	noMark      = 0
)

// markEpoch lets a time in seconds fit between lowestMark and highestMark, until the year 2084.
var markEpoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// mark is a deletion cost to give to a pod. noMark removes the annotation.
type mark struct {
	pod  *corev1.Pod
	cost int
}

func markOn(pod *corev1.Pod) int {
	if cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]); cost >= lowestMark && cost <= highestMark {
		return cost
	}
	return noMark
}

func isMarked(pod *corev1.Pod) bool { return markOn(pod) != noMark }

// deletionCosts returns the marks that the old pods should have.
//
// The ReplicaSet controller reads costs from a cache, which may be behind Berth's. So an old pod is marked as soon as its
// successor is Ready, which is minReadySeconds before the mark is needed. The cost is the time at which that happened. The
// successors become available in the same order, so the cheapest pods are always the ones that may stop.
func (s *survey) deletionCosts(retiring sets.Set[*corev1.Pod]) map[*corev1.Pod]int {
	costs := map[*corev1.Pod]int{}
	for pod := range retiring {
		costs[pod] = lowestMark
	}
	for _, n := range s.in(nodeSurging) {
		successor := find(n.new, pods.Ready)
		for _, pod := range n.old {
			if successor != nil && (s.available(successor) || !retiring.Has(pod)) {
				costs[pod] = min(lowestMark+max(int(readySince(successor).Sub(markEpoch)/time.Second), 0), highestMark)
			}
		}
	}
	return costs
}

// alreadyStopping returns the pods that are about to be deleted, because their ReplicaSet has been scaled down.
func alreadyStopping(o *observation) sets.Set[*corev1.Pod] {
	counts, stopping := countBySet(o.pods), sets.New[*corev1.Pod]()
	candidates := slices.DeleteFunc(slices.Clone(o.pods), func(pod *corev1.Pod) bool { return !isMarked(pod) && replicasOf(o.setOf(pod)) > 0 })
	slices.SortStableFunc(candidates, func(a, b *corev1.Pod) int { return cmp.Compare(markOn(a), markOn(b)) })
	for _, pod := range candidates {
		if set := o.setOf(pod); counts[set.UID] > replicasOf(set) {
			counts[set.UID]--
			stopping.Insert(pod)
		}
	}
	return stopping
}
