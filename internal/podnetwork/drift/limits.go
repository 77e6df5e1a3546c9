package drift

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// These limit how many Surges are unfinished at once. The limit for each ReplicaSet keeps one whose stand-ins never
// start from using up the total.
const maxSurges, maxSurgesPerOwner = 50, 5

// inheritedSurge is one that an earlier leader created, for a pod that this one has not yet looked at.
type inheritedSurge struct {
	owner    types.UID
	deadline time.Time
}

// inherit lists the existing Surges, once for each leader, so that they count towards the limits. Otherwise each new
// leader could create maxSurges more before it reached the pods that already have one.
func (t *Tracker) inherit(ctx context.Context) error {
	t.inheriting.Lock()
	defer t.inheriting.Unlock()
	t.mu.Lock()
	done := t.inherited != nil
	t.mu.Unlock()
	if done {
		return nil
	}
	var list v1alpha1.SurgeList
	if err := t.config.Live.List(ctx, &list); err != nil {
		return fmt.Errorf("listing Surges: %w", err)
	}
	inherited := map[types.UID]inheritedSurge{}
	for _, surge := range list.Items {
		phase := surge.Status.Phase
		if surge.Spec.Requester != Requester || phase.Finished() || phase == v1alpha1.SurgeHandingOver || phase == v1alpha1.SurgeUndoing {
			continue
		}
		found := inheritedSurge{deadline: surge.Spec.Deadline.Time}
		// The Surge controller makes the pod's ReplicaSet the owner.
		if len(surge.OwnerReferences) > 0 {
			found.owner = surge.OwnerReferences[0].UID
		}
		inherited[surge.Spec.Pod.UID] = found
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inherited = inherited
	return nil
}

// beginSurge counts a pod's Surge, and reports whether there is room for it. One that already exists always counts.
func (t *Tracker) beginSurge(k key, e *entry, owner types.UID, exists bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.inherited, k.UID)
	if t.entries[k] == e && !e.surging {
		if e.owner = owner; exists || t.hasRoom(owner) {
			e.surging = true
			t.surges[owner]++
		}
	}
	return e.surging
}

// hasRoom and endSurge need the lock held.
func (t *Tracker) hasRoom(owner types.UID) bool {
	maps.DeleteFunc(t.inherited, func(_ types.UID, surge inheritedSurge) bool { return time.Now().After(surge.deadline) })
	total, own := len(t.inherited), t.surges[owner]
	for _, count := range t.surges {
		total += count
	}
	for _, surge := range t.inherited {
		if surge.owner == owner {
			own++
		}
	}
	return total < maxSurges && own < maxSurgesPerOwner
}

func (t *Tracker) endSurge(e *entry) {
	if !e.surging {
		return
	}
	e.surging = false
	if t.surges[e.owner]--; t.surges[e.owner] == 0 {
		delete(t.surges, e.owner)
	}
}
