// Package ledger decides what happens to one instance's branch ENIs or Windows addresses. It does no I/O, reads no
// clock and takes no lock. Callers record what they have seen, ask for a plan, carry it out, and record the outcome.
//
// A slot is one branch ENI or one address. A listing is the result of reading an instance's ENIs or addresses from EC2.
//
// Both kinds of resource share one life cycle:
//
//	creating → spare → assigned → cooling → spare or deleting
//
// Nothing is stored. A new ledger is rebuilt from pod annotations and EC2
// listings, in either order, and plans nothing until it has seen a listing.
package ledger

import "time"

// State is where a slot is in its life cycle.
type State uint8

// The states of a slot.
const (
	Creating State = iota
	Spare
	Assigned
	Cooling
	Deleting
	states
)

func (s State) String() string {
	return [states]string{"creating", "spare", "assigned", "cooling", "deleting"}[s]
}

// Counts holds the number of slots in each State.
type Counts [states]int

// listingLag is how long EC2's listings usually take, at most, to show a change. Until a change is this old, a listing
// that contradicts it is ignored.
const listingLag = time.Minute

// tombstoneTTL is how long a deleted resource is remembered, so that a stale listing is recognised. AWS documents that
// reads can lag by this much.
const tombstoneTTL = 5 * time.Minute

// slot is one branch ENI or address. R holds the details of that kind of resource.
type slot[R any] struct {
	// key is the ENI id or the address, and is empty until EC2 has chosen it.
	key      string
	resource R
	state    State
	since    time.Time
	// podCount is how many live pods name the slot in their annotations. It is above one only if somebody else has
	// written an annotation.
	podCount int

	// ours means that Berth created the resource, or that EC2 lists it with Berth's tags or on the node's ENI. A pod's
	// annotation is enough to reserve a resource, but Berth deletes only those that are ours.
	ours bool
	// madeAt is when EC2 confirmed making it; zero if it was only ever listed.
	madeAt time.Time
	// upToDate means that EC2 shows the resource as Berth would create it now, so it can be given to a pod.
	upToDate bool
	// clean means that no sandbox can still be using it once it has cooled.
	clean bool
	// unverified means that only the pod cache shows the slot as unused. The API server must confirm that before it is
	// deleted or reused.
	unverified bool
	// seenInUse means that the API server last showed a pod that uses the slot, although the cache does not.
	seenInUse bool
	everUsed  bool
	// groupsChanged means that a call to change the ENI's security groups has been started. Such an ENI is never
	// reused, because a delayed call or a stale listing could give the next pod the wrong groups.
	groupsChanged bool
}

func (s *slot[R]) reusable() bool { return s.upToDate && s.clean && !s.groupsChanged }

func (s *slot[R]) enter(state State, now time.Time) { s.state, s.since = state, now }

// mustShowIn reports whether the slot is old enough that a listing begun at the given time can be trusted about it.
func (s *slot[R]) mustShowIn(listed time.Time) bool {
	return s.state != Creating && (s.madeAt.IsZero() || listed.Sub(s.madeAt) >= listingLag)
}
