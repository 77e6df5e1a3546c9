package ledger

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

// Targets sizes a pool of Windows addresses.
type Targets struct {
	// Prefixes chooses /28 prefixes over secondary addresses.
	Prefixes bool
	// Warm is how many addresses to keep free, and Minimum how many to hold in all.
	Warm, Minimum int
	// WarmPrefixes is how many wholly free prefixes to keep. It counts only if the other two are 0.
	WarmPrefixes int
}

func (t Targets) blockSize() int {
	if t.Prefixes {
		return prefixSize
	}
	return 1
}

// Capacity returns how many pods an ENI with room for the given blocks can serve.
func (t Targets) Capacity(blocks int) int { return blocks * t.blockSize() }

// AddressConditions is everything outside the ledger that a plan depends on.
type AddressConditions struct {
	// Usable means that the ENI is known, and that the fields below it are set.
	Usable bool
	// Obstacle tells waiting pods why the ENI is not usable. It is empty during a normal set-up.
	Obstacle cause.Problem
	// Limit is how many blocks the ENI can hold. A prefix takes the place of one address.
	Limit int
	// SubnetBits is the length of the subnet's mask.
	SubnetBits int
	Targets    Targets
	Cooldown   time.Duration
}

// AddressPlan is the work that a Windows node needs.
type AddressPlan struct {
	Plan
	// Change, if set, is waiting for TakeChange.
	Change *Change
}

// block is the slots of one address or prefix.
type block struct {
	prefix netip.Prefix
	slots  []*addressSlot
}

func (b block) count(match func(*addressSlot) bool) int {
	n := 0
	for _, s := range b.slots {
		if match(s) {
			n++
		}
	}
	return n
}

func (b block) all(match func(*addressSlot) bool) bool { return b.count(match) == len(b.slots) }

func isSpare(s *addressSlot) bool    { return s.state == Spare }
func isDeleting(s *addressSlot) bool { return s.state == Deleting }

// blocks groups the slots by the address or prefix that EC2 assigned. current has the kind that the settings choose,
// and draining the other kind, which is unassigned as it empties.
func (l *Addresses) blocks(t Targets) (current, draining []block) {
	var all []block
	index := map[netip.Prefix]int{}
	for _, s := range l.slots {
		if !s.ours {
			continue
		}
		at, known := index[s.resource.Block]
		if !known {
			at, index[s.resource.Block] = len(all), len(all)
			all = append(all, block{prefix: s.resource.Block})
		}
		all[at].slots = append(all[at].slots, s)
	}
	for _, b := range all {
		if b.prefix.IsSingleIP() != t.Prefixes {
			current = append(current, b)
		} else {
			draining = append(draining, b)
		}
	}
	return current, draining
}

// Plan brings the ledger up to the given time and returns the work that follows.
func (l *Addresses) Plan(c AddressConditions, now time.Time) AddressPlan {
	p := AddressPlan{Plan: Plan{now: now}}
	if !l.begin(&p.Plan) || !c.Usable {
		l.reportAllWaits(c.Obstacle, &p.Plan)
		return p
	}
	l.endCooldowns(c.Cooldown, true, &p.Plan)
	current, draining := l.blocks(c.Targets)
	for _, b := range slices.Concat(current, draining) {
		cancelPartialDelete(b, c.Cooldown, &p.Plan)
	}
	for _, h := range slices.Clone(l.waiting) {
		if s := pickAddress(current); s != nil {
			l.serve(h, []*addressSlot{s}, annotateAddress(s.resource, c.SubnetBits), &p.Plan)
		}
	}
	if l.change == nil && !l.listedAt.Before(l.settleAt) && p.reached(l.backoff.Until) {
		l.change = l.nextChange(c, current, draining, now)
		p.Change = l.change
	}
	p.Prepared = l.change == nil
	if l.backoff.Problem.Exists() {
		l.reportAllWaits(l.backoff.Problem, &p.Plan)
	} else if l.change == nil {
		l.reportAllWaits(cause.SlotsCooling.Because("every address that the node can hold is in use or cooling down; an address cools for %s after its pod ends", c.Cooldown), &p.Plan)
	}
	return p
}

// pickAddress picks from the block with the fewest free addresses, so that other blocks can empty and be unassigned.
// Within it, it picks the address that has been free longest.
func pickAddress(blocks []block) *addressSlot {
	var best *addressSlot
	fewest := 0
	for _, b := range blocks {
		free := b.count(isSpare)
		for _, s := range b.slots {
			if isSpare(s) && (best == nil || free < fewest || free == fewest && s.since.Before(best.since)) {
				best, fewest = s, free
			}
		}
	}
	return best
}

// annotateAddress uses the same masks as upstream, which compares annotations as strings if it takes over from Berth.
func annotateAddress(a Address, subnetBits int) string {
	if !a.Block.IsSingleIP() {
		subnetBits = a.Addr.BitLen()
	}
	return fmt.Sprintf("%s/%d", a.Addr, subnetBits)
}

func (l *Addresses) nextChange(c AddressConditions, current, draining []block, now time.Time) *Change {
	missing := l.missingBlocks(c.Targets, current)
	assign := min(missing, c.Limit-len(current)-len(draining))
	// If EC2 has just refused an assign, unassign the surplus first. The subnet may be full, and this frees addresses
	// in it.
	if assign <= 0 || l.assignRefused {
		if surplus := markSurplusDeleting(current, draining, -missing, now); len(surplus) > 0 {
			return &Change{Unassign: surplus}
		}
	}
	if assign <= 0 {
		l.backoff = Backoff{}
		return nil
	}
	// EC2 assigns all that was asked for or nothing. After a refusal ask for one block only, which the subnet may still
	// have.
	if l.assignRefused && len(l.waiting) > 0 {
		assign = 1
	}
	l.maybeAssigned = 0
	return &Change{Assign: assign, AsPrefixes: c.Targets.Prefixes}
}

// markSurplusDeleting returns the blocks to unassign, and marks their slots as Deleting. They are the blocks already
// marked, the unused draining ones, and up to excess unused current ones.
func markSurplusDeleting(current, draining []block, excess int, now time.Time) []netip.Prefix {
	var surplus []netip.Prefix
	for i, b := range slices.Concat(current, draining) {
		switch {
		case b.all(isDeleting):
		case b.all(isSpare) && i >= len(current):
		case b.all(isSpare) && excess > 0:
			excess--
		default:
			continue
		}
		surplus = append(surplus, b.prefix)
		for _, s := range b.slots {
			s.enter(Deleting, now)
		}
	}
	return surplus
}

// cancelPartialDelete keeps a prefix that was to be unassigned, if a pod's annotation has since named one of its
// addresses. The unassign may have happened already, so the other addresses are not used until a listing confirms them.
func cancelPartialDelete(b block, cooldown time.Duration, p *Plan) {
	if b.all(isDeleting) {
		return
	}
	for _, s := range b.slots {
		if isDeleting(s) {
			s.unverified, s.clean = true, true
			s.enter(Cooling, p.now)
			p.reached(p.now.Add(cooldown))
		}
	}
}

// missingBlocks returns how many blocks the targets call for beyond those held; it is negative for a surplus.
func (l *Addresses) missingBlocks(t Targets, current []block) int {
	missing := l.shortfall(t, current, isSpare)
	if missing <= 0 || len(l.waiting) > 0 {
		return missing
	}
	// After a restart, unused addresses cool down and will soon be free. Count them as free unless a pod is waiting, so
	// that a restart does not grow the pool.
	return max(0, l.shortfall(t, current, func(s *addressSlot) bool { return isSpare(s) || s.unverified && s.clean }))
}

func (l *Addresses) shortfall(t Targets, current []block, isFree func(*addressSlot) bool) int {
	held, busy, whollyFree := 0, len(l.waiting), 0
	for _, b := range current {
		if b.all(isDeleting) {
			continue
		}
		held++
		busy += len(b.slots) - b.count(isFree)
		if b.all(isFree) {
			whollyFree++
		}
	}
	size := t.blockSize()
	blocksFor := func(addresses int) int { return (addresses + size - 1) / size }
	if t.Prefixes && t.Warm == 0 && t.Minimum == 0 {
		return max(t.WarmPrefixes, blocksFor(len(l.expected.pods))) + blocksFor(len(l.waiting)) - whollyFree
	}
	return blocksFor(max(busy+max(t.Warm, len(l.expected.pods)), t.Minimum)) - held
}
