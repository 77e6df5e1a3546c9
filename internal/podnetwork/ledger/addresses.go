package ledger

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// prefixSize is the number of addresses in the /28 prefixes that EC2 delegates.
const prefixSize = 16

// Address is a Windows pod address.
type Address struct {
	Addr netip.Addr
	// Block is what EC2 assigned: the address itself as a /32, or its prefix. It is zero until EC2 shows it.
	Block netip.Prefix
}

type addressSlot = slot[Address]

// Change is one call that assigns or unassigns blocks.
type Change struct {
	Assign     int
	AsPrefixes bool
	Unassign   []netip.Prefix

	taken bool
}

// settleDelay is how long to wait after a failed change before listing. If only the reply was lost, the change needs
// time to show.
const settleDelay = time.Second

// Addresses is the ledger of a Windows node's primary ENI.
//
// It has one change under way at most. Assigning by count has no client token,
// so overlapping changes could not be told apart after a lost reply.
type Addresses struct {
	slotTable[Address]
	change *Change
	// After a failed change nothing more is changed until a listing begun at settleAt.
	settleAt time.Time
	// maybeAssigned is how many blocks a change whose reply was lost may have assigned.
	maybeAssigned int
	// unknownAddressAt is when an annotation or a listing last showed an address that this ledger had not asked EC2
	// for.
	unknownAddressAt time.Time
	backoff          Backoff
	// assignRefused means that the last change was an assign, and had no effect.
	assignRefused bool
}

// NewAddresses returns an empty ledger.
func NewAddresses() *Addresses { return &Addresses{slotTable: newSlotTable[Address]()} }

// Wait records a live pod that has no annotation.
func (l *Addresses) Wait(pod Pod, now time.Time) { l.wait(pod, now) }

// Claim records a live pod's annotation.
func (l *Addresses) Claim(pod Pod, annotation string, now time.Time) {
	var named []*addressSlot
	if addr, ok := vpc.ParseAddress(annotation); ok {
		s := l.find(addr.String())
		if s == nil {
			s = l.add(addr.String(), Address{Addr: addr}, Assigned, now)
			l.unknownAddressAt = now
		}
		if s.state == Deleting && l.change != nil && !l.change.taken {
			// Cancel the planned unassign, because a pod uses this address. The next plan leaves its block out.
			l.change = nil
		}
		named = append(named, s)
	}
	l.claim(pod, named, now)
}

// Release records that a pod has finished or been deleted. However the pod ended, its address is reused after the
// cool-down, because one address cannot be unassigned from a prefix.
func (l *Addresses) Release(uid types.UID, _ bool, now time.Time) { l.release(uid, true, now) }

// Observe records a listing of the ENI's blocks that began at the given time.
func (l *Addresses) Observe(blocks []netip.Prefix, began, now time.Time) {
	blocks = slices.DeleteFunc(slices.Clone(blocks), func(block netip.Prefix) bool { return l.superseded(block, began) })
	recovered := l.blocksFromLostReply(blocks, now)
	listed := map[*addressSlot]bool{}
	for _, block := range blocks {
		unassigned := l.wasUnassigned(block)
		for _, s := range l.slotsOf(block, now) {
			listed[s] = true
			switch {
			case s.state != Creating:
			case slices.Contains(recovered, block):
				s.madeAt = now
				s.enter(Spare, now)
			default:
				// The address's last pod may have only just ended, so it must cool down. If Berth has recently
				// unassigned it, the listing may be stale. It is then unassigned again, which is safe, and never given
				// to a pod.
				s.unverified, s.clean = true, !unassigned
				s.enter(Cooling, now)
				if !unassigned {
					l.unknownAddressAt = now
				}
			}
			s.ours, s.upToDate = true, true
		}
	}
	for _, state := range []State{Spare, Assigned, Cooling, Deleting} {
		for _, s := range l.in(state) {
			if listed[s] || state != Deleting && !s.mustShowIn(began) {
				continue
			}
			if !s.mustShowIn(began) {
				// It may only be too new to show.
				l.Relist(s.madeAt.Add(listingLag))
			}
			s.ours = false
			if state == Spare || state == Deleting {
				l.removeDeleted(s, now)
			}
		}
	}
	l.listed(began)
}

// superseded reports whether a listed block is one whose addresses EC2 has since given us in another form.
func (l *Addresses) superseded(block netip.Prefix, began time.Time) bool {
	return slices.ContainsFunc(l.slots, func(s *addressSlot) bool {
		return s.ours && !s.mustShowIn(began) && s.resource.Block != block && block.Contains(s.resource.Addr)
	})
}

func (l *Addresses) wasUnassigned(block netip.Prefix) bool {
	_, buried := l.tombstones[block.Addr().String()]
	return buried
}

// blocksFromLostReply returns the listed blocks that can only come from an assign whose reply was lost, and so need no
// cool-down. It returns none if an unknown address has appeared recently. The listings may then still be catching up
// with an earlier controller, whose blocks pods may have used.
func (l *Addresses) blocksFromLostReply(blocks []netip.Prefix, now time.Time) []netip.Prefix {
	unknown := slices.DeleteFunc(slices.Clone(blocks), func(block netip.Prefix) bool {
		return l.wasUnassigned(block) || slices.ContainsFunc(l.slots, func(s *addressSlot) bool { return block.Contains(s.resource.Addr) })
	})
	if len(unknown) > l.maybeAssigned || now.Sub(l.unknownAddressAt) < listingLag {
		return nil
	}
	l.maybeAssigned -= len(unknown)
	return unknown
}

// slotsOf returns a slot for each address in the block. Those that it had to add are Creating.
func (l *Addresses) slotsOf(block netip.Prefix, now time.Time) []*addressSlot {
	var slots []*addressSlot
	for addr := block.Addr(); block.Contains(addr) && len(slots) < prefixSize; addr = addr.Next() {
		s := l.find(addr.String())
		if s == nil {
			s = l.add(addr.String(), Address{Addr: addr}, Creating, now)
		}
		s.resource.Block = block
		slots = append(slots, s)
	}
	return slots
}

// TakeChange gives the planned change to one caller, which must then call Changed or ChangeFailed.
func (l *Addresses) TakeChange() (Change, bool) {
	if l.change == nil || l.change.taken {
		return Change{}, false
	}
	l.change.taken = true
	return *l.change, true
}

// Changed records that the change was made, with the blocks that it assigned.
func (l *Addresses) Changed(assigned []netip.Prefix, now time.Time) {
	for _, block := range l.change.Unassign {
		for _, s := range l.slotsOf(block, now) {
			s.ours = false
			if s.state == Deleting || s.state == Creating {
				l.removeDeleted(s, now)
			}
		}
	}
	for _, block := range assigned {
		for _, s := range l.slotsOf(block, now) {
			// EC2 assigns only free addresses. So if a listing showed this one before the reply came, it still needs no
			// cool-down.
			if s.state == Creating || s.state == Deleting || s.unverified && !s.seenInUse {
				s.unverified = false
				s.enter(Spare, now)
			}
			s.ours, s.upToDate, s.madeAt = true, true, now
			delete(l.tombstones, s.key)
		}
	}
	l.change, l.backoff, l.assignRefused = nil, Backoff{}, false
}

// ChangeFailed records that the change failed. If uncertain, it may have been made all the same.
func (l *Addresses) ChangeFailed(problem cause.Problem, uncertain bool, now time.Time) {
	if uncertain {
		l.maybeAssigned = l.change.Assign
		l.Relist(now.Add(listingLag))
	}
	l.change, l.assignRefused = nil, l.change.Assign > 0 && !uncertain
	l.backoff.Record(problem, now)
	l.settleAt = now.Add(settleDelay)
	l.Relist(l.settleAt)
}

// RetryNow ends the wait after a refusal, because its cause may have gone.
func (l *Addresses) RetryNow() { l.backoff.Until = time.Time{} }

// Entries shows every slot.
func (l *Addresses) Entries() []Entry[Address] { return l.entries() }
