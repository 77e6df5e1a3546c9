package ledger_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

const (
	cooldown   = 30 * time.Second
	expiry     = 10 * time.Minute
	subnetBits = 20
)

var (
	epoch               = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	web, db, nodeGroups = []string{"sg-lb", "sg-web"}, []string{"sg-db"}, []string{"sg-node"}
)

func branchConditions(limit int) ledger.BranchConditions {
	return ledger.BranchConditions{
		Usable: true, Limit: limit, Subnet: "subnet-a", SubnetCIDR: "10.0.0.0/20", NodeGroups: nodeGroups,
		Cooldown: cooldown, Warm: ledger.Warm{Enabled: true, Target: 3, Expiry: expiry},
		Wanted: func([]string) bool { return true }, Headroom: 10,
	}
}

func addressConditions(limit int, targets ledger.Targets) ledger.AddressConditions {
	return ledger.AddressConditions{Usable: true, Limit: limit, SubnetBits: subnetBits, Targets: targets, Cooldown: cooldown}
}

func total(counts ledger.Counts) (n int) {
	for _, count := range counts {
		n += count
	}
	return n
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// lowestFree allocates so that an address which was given back returns at once, perhaps in the other form.
func lowestFree(held []netip.Prefix, change ledger.Change) (blocks []netip.Prefix) {
	bits := 32
	if change.AsPrefixes {
		bits = 28
	}
	for addr := netip.MustParseAddr("10.0.0.16"); len(blocks) < change.Assign; addr = addr.Next() {
		if block := netip.PrefixFrom(addr, bits); block == block.Masked() && !slices.ContainsFunc(held, block.Overlaps) {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

func podNamed(name string, groups []string) ledger.Pod {
	return ledger.Pod{UID: types.UID(name), Name: name, Count: 1, Groups: groups}
}

// story is what the two fixtures share: a clock that stops only where a plan asks to be woken.
type story struct {
	t         *testing.T
	now, wake time.Time
	settle    func()
	reasons   map[string]string
}

func (s *story) pass(d time.Duration) {
	end := s.now.Add(d)
	for !s.wake.IsZero() && !s.wake.After(end) {
		s.now = s.wake
		s.settle()
	}
	s.now = end
}

func (s *story) note(plan ledger.Plan) {
	s.wake = plan.Wake
	for _, wait := range plan.Waits {
		s.reasons[wait.Pod.Name] = wait.Problem.Message
	}
}

func (s *story) wantReason(name, part string) {
	s.t.Helper()
	if !strings.Contains(s.reasons[name], part) {
		s.t.Fatalf("%s was told %q, want %q in it", name, s.reasons[name], part)
	}
}

// trunk runs a ledger of branches against an EC2 that answers at once.
type trunk struct {
	story
	*ledger.Branches
	c ledger.BranchConditions

	enis             []ledger.Found
	created, deleted []string
	// named is what the API server shows in use.
	named map[string]bool
	// refuse holds a group that EC2 does not know. attempts counts the builds with it.
	refuse   string
	attempts int
	// sparesStall leaves the builds that no pod waits for untouched.
	sparesStall bool
}

func newTrunk(t *testing.T, limit, target int, found ...ledger.Found) *trunk {
	n, tokens := &trunk{c: branchConditions(limit), enis: found}, 0
	n.story = story{t: t, now: epoch, settle: n.work, reasons: map[string]string{}}
	n.c.Warm.Target = target
	n.Branches = ledger.NewBranches(func() string {
		tokens++
		return fmt.Sprint(tokens)
	})
	n.work()
	return n
}

func foundBranch(id string, vlan int, groups []string) ledger.Found {
	return ledger.Found{UpToDate: true, Branch: ledger.Branch{Branch: vpc.Branch{ID: id, VLAN: vlan}, Subnet: "subnet-a", Groups: groups}}
}

func (n *trunk) work() {
	for {
		plan := n.Plan(n.c, n.now)
		n.note(plan.Plan)
		var builds []string
		for _, p := range plan.BuildFor {
			builds = append(builds, n.BuildsFor(p.UID)...)
		}
		if !n.sparesStall {
			builds = append(builds, plan.BuildSpares...)
		}
		for _, token := range builds {
			n.build(token)
		}
		doomed := slices.Concat(plan.DeleteNow, plan.Delete)
		for _, id := range doomed {
			n.enis = slices.DeleteFunc(n.enis, func(f ledger.Found) bool { return f.ID == id })
			n.deleted = append(n.deleted, id)
			n.Deleted(id, n.now)
		}
		if plan.List {
			n.Observe(n.enis, n.now, n.now)
		}
		if plan.Verify {
			n.Verified(n.named, n.now, n.c.Cooldown)
		}
		if len(builds)+len(doomed) == 0 && !plan.List && !plan.Verify {
			return
		}
	}
}

func (n *trunk) build(token string) {
	b, ok := n.Take(token)
	if !ok {
		return
	}
	if slices.Contains(b.Groups, n.refuse) {
		n.attempts++
		n.Refused(token, cause.Other.Because("no such group"), n.now)
		return
	}
	b.ID, b.Permitted, b.AssociationID = "eni-"+token, true, "assoc-"+token
	n.enis, n.created = append(n.enis, ledger.Found{Branch: b.Branch, UpToDate: true}), append(n.created, b.ID)
	n.Advanced(b, n.now)
}

func (n *trunk) bind(groups []string, names ...string) {
	for _, name := range names {
		n.Wait(podNamed(name, groups), n.now)
		n.work()
	}
}

func (n *trunk) claim(name string, found ledger.Found) {
	n.Claim(podNamed(name, nil), vpc.FormatBranches([]vpc.Branch{found.Branch.Branch}), n.now)
	n.work()
}

func (n *trunk) end(name string, clean bool) {
	n.Release(types.UID(name), clean, n.now)
	n.work()
}

// got returns the branch that a pod was offered, or the zero one.
func (n *trunk) got(name string) vpc.Branch {
	offer, _ := n.PendingAnnotation(types.UID(name))
	if branches, ok := vpc.ParseBranches(offer.Value); ok {
		return branches[0]
	}
	return vpc.Branch{}
}

func (n *trunk) wantSpares(want int) {
	n.t.Helper()
	equal(n.t, "spares", n.Counts()[ledger.Spare], want)
}

// primary runs a ledger of addresses against an EC2 that answers at once.
type primary struct {
	story
	*ledger.Addresses
	c ledger.AddressConditions

	blocks  []netip.Prefix
	assigns int
	// refuse, if set, picks the changes that EC2 refuses.
	refuse func(ledger.Change) bool
	// loseReply loses the next reply, and stall leaves changes untaken.
	loseReply, stall bool
}

func newPrimary(t *testing.T, limit int, targets ledger.Targets, blocks ...string) *primary {
	n := &primary{Addresses: ledger.NewAddresses(), c: addressConditions(limit, targets), blocks: prefixes(blocks...)}
	n.story = story{t: t, now: epoch, settle: n.work, reasons: map[string]string{}}
	return n
}

func prefixes(blocks ...string) (parsed []netip.Prefix) {
	for _, block := range blocks {
		parsed = append(parsed, netip.MustParsePrefix(block))
	}
	return parsed
}

func (n *primary) work() {
	for {
		plan := n.Plan(n.c, n.now)
		n.note(plan.Plan)
		if plan.List {
			n.Observe(n.blocks, n.now, n.now)
		}
		if plan.Verify {
			n.Verified(nil, n.now, n.c.Cooldown)
		}
		if changed := !n.stall && n.change(); !changed && !plan.List && !plan.Verify {
			return
		}
	}
}

func (n *primary) change() bool {
	change, ok := n.TakeChange()
	if !ok {
		return false
	}
	if n.refuse != nil && n.refuse(change) {
		n.ChangeFailed(cause.Other.Because("the subnet is full"), false, n.now)
		return true
	}
	assigned := lowestFree(n.blocks, change)
	n.assigns += min(1, change.Assign)
	n.blocks = slices.DeleteFunc(slices.Concat(n.blocks, assigned), func(b netip.Prefix) bool { return slices.Contains(change.Unassign, b) })
	if n.loseReply {
		n.loseReply = false
		n.ChangeFailed(cause.Other.Because("no reply"), true, n.now)
	} else {
		n.Changed(assigned, n.now)
	}
	return true
}

// bind adds the pods numbered from first to last.
func (n *primary) bind(first, last int) {
	for i := first; i <= last; i++ {
		n.Wait(podNamed(fmt.Sprint(i), nil), n.now)
		n.work()
	}
}

// end finishes the pods numbered up to last.
func (n *primary) end(last int) {
	for i := 1; i <= last; i++ {
		n.Release(types.UID(fmt.Sprint(i)), true, n.now)
		n.work()
	}
}

func (n *primary) got(i int) string {
	offer, _ := n.PendingAnnotation(types.UID(fmt.Sprint(i)))
	return offer.Value
}

func (n *primary) wantBlocks(want int) {
	n.t.Helper()
	if len(n.blocks) != want {
		n.t.Fatalf("the ENI has %v, want %d blocks", n.blocks, want)
	}
}
