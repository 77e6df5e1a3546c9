package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

// Pod is a pod that needs resources.
type Pod struct {
	UID             types.UID
	Namespace, Name string
	Count           int
	// Groups is sorted. Empty means the node's own groups.
	Groups []string
	// Blocked, if it exists, says why the pod's groups cannot be determined. Such a pod waits, and is given nothing.
	Blocked cause.Problem
}

// podState is a pod that waits for slots or has them.
type podState[R any] struct {
	Pod
	arrived time.Time
	slots   []*slot[R]
	// pendingAnnotation is the annotation to write. It is set from when the slots are chosen until the write is
	// confirmed.
	pendingAnnotation string
	// reported is the last reason that was given for its wait.
	reported cause.Problem
}

// slotTable holds one node's slots and pods. It has the code that Branches and Addresses share.
type slotTable[R any] struct {
	slots []*slot[R]
	pods  map[types.UID]*podState[R]
	// waiting holds the pods that have no slots yet, oldest first.
	waiting  []*podState[R]
	expected expectation
	// tombstones holds the time at which each recently deleted slot was deleted, by key.
	tombstones map[string]time.Time

	// listedAt is when the newest listing began; zero before the first.
	listedAt time.Time
	// relist holds the times at which a new listing is needed. Each is removed by a listing that began no earlier.
	relist []time.Time
}

func newSlotTable[R any]() slotTable[R] {
	return slotTable[R]{pods: map[types.UID]*podState[R]{}, tombstones: map[string]time.Time{}}
}

// wait records a pod that has no annotation, and reports whether it is new. A pod that already has slots keeps them,
// because the cache may just not show its annotation yet.
func (b *slotTable[R]) wait(pod Pod, now time.Time) bool {
	if h := b.pods[pod.UID]; h != nil {
		if slices.Contains(b.waiting, h) {
			h.Pod = pod
		}
		return false
	}
	h := &podState[R]{Pod: pod, arrived: now}
	b.pods[pod.UID] = h
	b.waiting = append(b.waiting, h)
	b.expected.arrive(pod)
	return true
}

// Served reports whether the pod's slots have been chosen.
func (b *slotTable[R]) Served(uid types.UID) bool {
	h := b.pods[uid]
	return h != nil && !slices.Contains(b.waiting, h)
}

// Cancel forgets a pod if it is still waiting.
func (b *slotTable[R]) Cancel(uid types.UID) {
	if !b.Served(uid) {
		b.stopWaiting(b.pods[uid])
		delete(b.pods, uid)
	}
}

func (b *slotTable[R]) stopWaiting(h *podState[R]) {
	b.waiting = slices.DeleteFunc(b.waiting, func(other *podState[R]) bool { return other == h })
}

// claim records that a live pod's annotation names these slots.
func (b *slotTable[R]) claim(pod Pod, named []*slot[R], now time.Time) {
	h := b.pods[pod.UID]
	if h == nil {
		h = &podState[R]{Pod: pod}
		b.pods[pod.UID] = h
	}
	b.stopWaiting(h)
	if h.pendingAnnotation != "" {
		// An annotation is written only once. So if this one lacks a slot that Berth had chosen, the CNI never saw that
		// slot, and it can be released as clean.
		for _, s := range slices.Clone(h.slots) {
			if !slices.Contains(named, s) {
				h.slots = slices.DeleteFunc(h.slots, func(other *slot[R]) bool { return other == s })
				s.release(true, now)
			}
		}
		h.pendingAnnotation = ""
	}
	// A slot that was in an annotation stays assigned even if the annotation is edited later, because the pod's sandbox
	// still uses it.
	for _, s := range named {
		if !slices.Contains(h.slots, s) {
			h.assign(s, now)
		}
	}
}

func (h *podState[R]) assign(s *slot[R], now time.Time) {
	h.slots = append(h.slots, s)
	if s.podCount == 0 {
		// A slot that was being deleted, or that an earlier sandbox may still use, stays unfit for reuse even though a
		// pod now names it.
		s.clean = s.state != Deleting && (s.state != Cooling || s.clean || s.unverified)
		s.enter(Assigned, now)
	}
	s.podCount++
	s.everUsed, s.unverified, s.seenInUse = true, false, false
}

func (s *slot[R]) release(clean bool, now time.Time) {
	s.clean = s.clean && clean
	if s.podCount--; s.podCount == 0 {
		s.enter(Cooling, now)
	}
}

func (b *slotTable[R]) release(uid types.UID, clean bool, now time.Time) {
	if h := b.pods[uid]; h != nil {
		for _, s := range h.slots {
			s.release(clean, now)
		}
		b.stopWaiting(h)
		delete(b.pods, uid)
	}
}

// serve gives a waiting pod its slots, to be published as the given annotation.
func (b *slotTable[R]) serve(h *podState[R], slots []*slot[R], annotation string, p *Plan) {
	for _, s := range slots {
		h.assign(s, p.now)
	}
	h.pendingAnnotation = annotation
	b.stopWaiting(h)
	p.Annotate = append(p.Annotate, h.Pod)
}

// PendingAnnotation is an annotation that is yet to be written.
type PendingAnnotation struct {
	Value   string
	Arrived time.Time
	Pod     Pod
}

// PendingAnnotation returns the annotation that is yet to be written on a pod. The slots stay assigned to the pod even
// if the write fails, because a failed write may still have been applied.
func (b *slotTable[R]) PendingAnnotation(uid types.UID) (PendingAnnotation, bool) {
	h := b.pods[uid]
	if h == nil || h.pendingAnnotation == "" {
		return PendingAnnotation{}, false
	}
	return PendingAnnotation{Value: h.pendingAnnotation, Arrived: h.arrived, Pod: h.Pod}, true
}

// Annotated records that the pod's pending annotation has been written.
func (b *slotTable[R]) Annotated(uid types.UID) {
	if h := b.pods[uid]; h != nil {
		h.pendingAnnotation = ""
	}
}

// Verified records which slots the live pods name, according to a read from the API server that began at the given
// time. An unverified slot that no pod names, and whose cool-down had ended by then, may now be deleted or reused. If a
// pod does name it, its cool-down restarts, which gives the cache time to catch up. It restarts once more at the first
// read that shows it unused, because the pod may have only just ended.
func (b *slotTable[R]) Verified(named map[string]bool, began time.Time, cooldown time.Duration) {
	for _, s := range b.slots {
		if !s.unverified {
			continue
		}
		if named[s.key] || s.seenInUse {
			s.since, s.seenInUse = began, named[s.key]
		} else if cooled := s.since.Add(cooldown); !began.Before(cooled) && !b.listedAt.Before(cooled) {
			s.unverified = false
		}
	}
}

// endCooldowns makes the slots whose cool-down has ended spare, or marks them for deletion. Those that are not ours are
// removed from the table instead, and returned.
func (b *slotTable[R]) endCooldowns(cooldown time.Duration, reuse bool, p *Plan) (forgotten []*slot[R]) {
	for _, s := range b.in(Cooling) {
		cooled := s.since.Add(cooldown)
		switch {
		case !p.reached(cooled):
		case s.unverified && b.listedAt.Before(cooled):
			p.List = true
		case s.unverified:
			p.Verify = true
		case !s.ours:
			b.remove(s)
			forgotten = append(forgotten, s)
		case reuse && s.reusable():
			s.enter(Spare, p.now)
		default:
			s.enter(Deleting, p.now)
		}
	}
	return forgotten
}

// begin drops expired records and asks for a listing if one is due. It returns false until the first listing, before
// which nothing can be planned.
func (b *slotTable[R]) begin(p *Plan) bool {
	maps.DeleteFunc(b.tombstones, func(_ string, at time.Time) bool { return p.now.Sub(at) > tombstoneTTL })
	b.expected.expire(p)
	for _, due := range b.relist {
		p.List = p.reached(due) || p.List
	}
	p.List = p.List || !b.Listed()
	return b.Listed()
}

// Listed reports whether the ledger has seen a listing.
func (b *slotTable[R]) Listed() bool { return !b.listedAt.IsZero() }

// Relist asks for a listing that begins at or after the given time.
func (b *slotTable[R]) Relist(at time.Time) {
	// Round the time up, so that close requests merge and the list stays short while EC2 is down.
	at = at.Add(relistRounding - 1 - time.Duration((at.UnixNano()+int64(relistRounding)-1)%int64(relistRounding)))
	// Equal would compare monotonic readings, which the rounding does not align.
	if !slices.ContainsFunc(b.relist, func(due time.Time) bool { return due.UnixNano() == at.UnixNano() }) {
		b.relist = append(b.relist, at)
	}
}

const relistRounding = 100 * time.Millisecond

func (b *slotTable[R]) listed(began time.Time) {
	b.listedAt = began
	b.relist = slices.DeleteFunc(b.relist, func(due time.Time) bool { return !due.After(began) })
}

func (b *slotTable[R]) find(key string) *slot[R] {
	if at := slices.IndexFunc(b.slots, func(s *slot[R]) bool { return s.key == key }); at >= 0 {
		return b.slots[at]
	}
	return nil
}

func (b *slotTable[R]) in(state State) []*slot[R] {
	var slots []*slot[R]
	for _, s := range b.slots {
		if s.state == state {
			slots = append(slots, s)
		}
	}
	return slots
}

func (b *slotTable[R]) add(key string, resource R, state State, now time.Time) *slot[R] {
	s := &slot[R]{key: key, resource: resource, state: state, since: now}
	b.slots = append(b.slots, s)
	return s
}

func (b *slotTable[R]) remove(s *slot[R]) {
	b.slots = slices.DeleteFunc(b.slots, func(other *slot[R]) bool { return other == s })
}

func (b *slotTable[R]) removeDeleted(s *slot[R], now time.Time) {
	b.remove(s)
	b.tombstones[s.key] = now
}

// Counts returns how many slots are in each state.
func (b *slotTable[R]) Counts() Counts {
	var counts Counts
	for _, s := range b.slots {
		counts[s.state]++
	}
	return counts
}

// Waiting returns how many pods have no slots yet.
func (b *slotTable[R]) Waiting() int { return len(b.waiting) }

// Empty reports whether EC2 has been read and nothing is left.
func (b *slotTable[R]) Empty() bool { return b.Listed() && len(b.slots) == 0 }

// Knows reports whether the pod has been recorded.
func (b *slotTable[R]) Knows(uid types.UID) bool { return b.pods[uid] != nil }

// Entry shows one slot.
type Entry[R any] struct {
	Resource R
	State    State
	Since    time.Time
	// Pod is set if the slot is assigned.
	Pod types.UID
}

func (b *slotTable[R]) entries() []Entry[R] {
	owners := map[*slot[R]]types.UID{}
	for uid, h := range b.pods {
		for _, s := range h.slots {
			owners[s] = uid
		}
	}
	entries := make([]Entry[R], len(b.slots))
	for i, s := range b.slots {
		entries[i] = Entry[R]{Resource: s.resource, State: s.state, Since: s.since, Pod: owners[s]}
	}
	return entries
}

// reportWait adds to the plan why a pod is waiting, unless that reason has been reported already.
func (h *podState[R]) reportWait(problem cause.Problem, p *Plan) {
	if problem.Exists() && problem != h.reported {
		h.reported = problem
		p.Waits = append(p.Waits, Wait{Pod: h.Pod, Problem: problem})
	}
}

func (b *slotTable[R]) reportAllWaits(problem cause.Problem, p *Plan) {
	for _, h := range b.waiting {
		h.reportWait(cmp.Or(h.Blocked, problem), p)
	}
}
