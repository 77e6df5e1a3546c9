package surge

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// queuePosition says where a Surge stands in the queue for its Deployment's or
// ReplicaSet's maxSurge.
type queuePosition struct {
	// hasSlot means that the Surge may have a stand-in. Otherwise message says
	// what it waits for.
	hasSlot bool
	message string
	// ahead holds the Surges that it waits for. It cannot get a slot until one of
	// them changes.
	ahead []types.UID
	// behindOthers means that other Surges are waiting ahead of it.
	behindOthers bool
}

// surgeSlots enforces each Deployment's or ReplicaSet's maxSurge across all
// Surges. A Surge needs a slot to create a stand-in, and keeps it until it has
// finished.
type surgeSlots struct {
	mu sync.Mutex
	// given remembers the Surges that have been given a slot, because the watched
	// state shows that only later, through their status or stand-in.
	given map[types.NamespacedName]types.UID
}

// ask returns a Surge's position, and gives it a slot if one is free.
func (p *surgeSlots) ask(cluster *state.State, surge *v1alpha1.Surge, set *appsv1.ReplicaSet) queuePosition {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := queuePositionOf(cluster, surge, set, func(s *v1alpha1.Surge) bool { return p.given[client.ObjectKeyFromObject(s)] == s.UID })
	if l.hasSlot {
		if p.given == nil {
			p.given = map[types.NamespacedName]types.UID{}
		}
		p.given[client.ObjectKeyFromObject(surge)] = surge.UID
	}
	return l
}

func (p *surgeSlots) forget(surge types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.given, surge)
}

// queuePositionOf works out whether a Surge gets a slot. Free slots go to the
// oldest Surges, and each pod gets at most one.
func queuePositionOf(cluster *state.State, surge *v1alpha1.Surge, set *appsv1.ReplicaSet, given func(*v1alpha1.Surge) bool) queuePosition {
	holds := func(s *v1alpha1.Surge) bool {
		return given(s) || s.Status.Phase != "" && s.Status.Phase != v1alpha1.SurgePending || len(cluster.Pods.ControlledBy(s.UID)) > 0
	}
	if holds(surge) {
		return queuePosition{hasSlot: true}
	}
	owner, sets := "ReplicaSet "+set.Name, []*appsv1.ReplicaSet{set}
	if deployment := cluster.DeploymentOf(set); deployment != nil {
		owner, sets = "Deployment "+deployment.Name, cluster.ReplicaSets.ControlledBy(deployment.UID)
	}
	var ahead, waiting []*v1alpha1.Surge
	for _, other := range surgesOfSets(cluster, sets...) {
		switch {
		case other.UID == surge.UID || other.Status.Phase.Finished():
		case holds(other):
			ahead = append(ahead, other)
		case byAge(other, surge) < 0:
			waiting = append(waiting, other)
		}
	}
	holders := len(ahead)
	slices.SortFunc(waiting, byAge)
	moving := map[types.UID]bool{}
	var uids []types.UID
	for i, other := range append(ahead, waiting...) {
		if other.Spec.Pod.UID == surge.Spec.Pod.UID {
			return queuePosition{message: "waiting for Surge " + other.Name + ", which moves the same pod", ahead: []types.UID{other.UID}}
		}
		if i < holders || !moving[other.Spec.Pod.UID] {
			moving[other.Spec.Pod.UID], uids = true, append(uids, other.UID)
		}
	}
	limit := standin.MaxSurge(cluster, set)
	if len(uids) < limit {
		return queuePosition{hasSlot: true}
	}
	l := queuePosition{message: fmt.Sprintf("waiting for a place: the maxSurge of %s is %d", owner, limit), ahead: uids}
	// Each waiting Surge watches only the one before it, so that a free slot
	// wakes one Surge and not hundreds.
	if len(uids) > max(limit, holders) {
		l.ahead, l.behindOthers = uids[len(uids)-1:], true
	}
	return l
}

// surgesOfSets returns the Surges of the pods of some ReplicaSets, which share a namespace.
func surgesOfSets(cluster *state.State, sets ...*appsv1.ReplicaSet) (surges []*v1alpha1.Surge) {
	if len(sets) == 0 {
		return nil
	}
	for _, surge := range cluster.Surges.In(sets[0].Namespace) {
		owner := metav1.GetControllerOfNoCopy(surge)
		if ownedByPod(surge) {
			f := gather(cluster, surge, time.Time{})
			owner = f.setReference()
		}
		if owner != nil && slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return set.UID == owner.UID }) {
			surges = append(surges, surge)
		}
	}
	return surges
}

func byAge(a, b *v1alpha1.Surge) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}
