package ledger

import (
	"maps"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// BranchConditions is everything outside the ledger that a plan depends on.
type BranchConditions struct {
	// Usable means that the trunk can take branches, and that the fields below it are set.
	Usable bool
	// TrunkAttaching means that the trunk is still being attached. The fields below are set, and builds of spares may
	// start.
	TrunkAttaching bool
	// Obstacle tells waiting pods why the trunk is not usable. It is empty during a normal set-up.
	Obstacle cause.Problem
	// Limit is how many branches the trunk can have.
	Limit int
	// Subnet and its ranges are where branches go.
	Subnet, SubnetCIDR, SubnetV6CIDR string
	// NodeGroups is sorted, and goes to pods that match no policy.
	NodeGroups []string

	Cooldown time.Duration
	Warm     Warm
	// Retiring means that the node will need no more branches.
	Retiring bool
	// SubnetFull means that EC2 has recently had no free address in Subnet, for this node or another.
	SubnetFull bool
	// Wanted reports whether the policies can still give a pod exactly these groups.
	Wanted func(groups []string) bool
	// Headroom is how many builds of spares fit in EC2's rate limit without delaying any pod.
	Headroom int
	// PodTags means that a branch should have tags that name its pod.
	PodTags bool
}

func (c BranchConditions) groups(policyGroups []string) []string {
	if len(policyGroups) == 0 {
		return c.NodeGroups
	}
	return policyGroups
}

// BranchPlan is the work that a trunk needs.
type BranchPlan struct {
	Plan
	// BuildFor names the pods that have new builds to wait for.
	BuildFor []Pod
	// BuildSpares holds the tokens of new builds that no pod waits for.
	BuildSpares []string
	// Delete holds ENI ids to delete, and DeleteNow those whose slot or address a pod is waiting for.
	Delete, DeleteNow []string
	// Tag holds the ids of ENIs whose pod tags are out of date.
	Tag []string
}

// Wait records a live pod that has no annotation.
func (l *Branches) Wait(pod Pod, now time.Time) {
	if l.wait(pod, now) && !pod.Blocked.Exists() {
		l.recordDemand(pod, now)
	}
}

// Plan brings the ledger up to the given time and returns the work that follows.
func (l *Branches) Plan(c BranchConditions, now time.Time) BranchPlan {
	p := &planner{Branches: l, BranchConditions: c, reserved: map[*branchSlot]bool{}}
	p.out.now = now
	if !l.begin(&p.out.Plan) {
		l.reportAllWaits(c.Obstacle, &p.out.Plan)
		return p.out
	}
	return p.run()
}

// planner holds the state of one call of Branches.Plan.
type planner struct {
	*Branches
	BranchConditions
	out BranchPlan
	// reserved holds the slots that this plan has set aside for a waiting pod. The pod will either use the slot or get
	// a new branch in its place.
	reserved map[*branchSlot]bool
	// podNeedsRoom is set if a pod is waiting for a free slot. No spares are started then.
	podNeedsRoom bool
}

func (p *planner) run() BranchPlan {
	maps.DeleteFunc(p.backoffs, func(_ class, s *Backoff) bool { return p.out.now.Sub(s.Until) > maxBackoff })
	for _, s := range p.endCooldowns(p.Cooldown, p.Warm.Enabled, &p.out.Plan) {
		// This branch was known only from an annotation. If it does exist, the next listing adds it again.
		p.freeVLAN(s.resource.VLAN, p.out.now)
		p.Relist(p.out.now)
	}
	if p.Usable {
		for _, h := range slices.Clone(p.waiting) {
			p.provide(h)
		}
	} else {
		p.reportAllWaits(p.Obstacle, &p.out.Plan)
	}
	p.trimSpares()
	p.addSpares()
	p.out.Prepared = p.Usable && p.prepared()
	for _, s := range p.in(Deleting) {
		switch r := &s.resource; {
		case (p.reserved[s] || p.SubnetFull) && !r.urgentDeleteRequested:
			r.deleteRequested, r.urgentDeleteRequested = true, true
			p.out.DeleteNow = append(p.out.DeleteNow, s.key)
		case !r.deleteRequested:
			r.deleteRequested = true
			p.out.Delete = append(p.out.Delete, s.key)
		}
	}
	p.planTags()
	p.begin(&p.out.Plan)
	return p.out
}

// provide gives a pod spares if there are enough, and otherwise starts the builds that it needs. It is called for the
// oldest pod first, and each pod reserves what it needs, so newer pods cannot starve it.
func (p *planner) provide(h *podState[branch]) {
	if h.Blocked.Exists() {
		h.reportWait(h.Blocked, &p.out.Plan)
		return
	}
	if h.Count > p.Limit {
		h.reportWait(cause.TooManyRequested.Because("the pod asks for %d branch ENIs, and the node has room for %d", h.Count, p.Limit), &p.out.Plan)
		return
	}
	groups := p.groups(h.Groups)
	want := classOf(p.Subnet, groups)
	var ready []*branchSlot
	for len(ready) < h.Count {
		// Take the newest spare, so that surplus ones stay idle long enough to expire.
		s := p.reserve(Spare, newest, func(s *branchSlot) bool { return s.upToDate && s.resource.class == want })
		if s == nil {
			break
		}
		ready = append(ready, s)
	}
	if len(ready) == h.Count {
		p.serve(h, ready, p.annotation(ready), &p.out.Plan)
		return
	}
	for range h.Count - len(ready) {
		h.reportWait(p.obtainBranch(h, want, groups), &p.out.Plan)
	}
}

// obtainBranch reserves a build for a pod, and starts one if there is none. It returns what is delaying the pod, if
// anything.
func (p *planner) obtainBranch(h *podState[branch], want class, groups []string) (problem cause.Problem) {
	s := p.reserve(Creating, oldest, func(s *branchSlot) bool { return s.resource.class == want })
	if s == nil {
		if backoff := p.backoffs[want]; backoff != nil && (!p.out.reached(backoff.Until) || p.count(Creating, want) > 0) {
			return backoff.Problem
		}
		if s = p.start(groups); s == nil {
			p.podNeedsRoom = true
			// Try again after makeRoom, because it frees a slot at once if it cancels a build that has made no call
			// yet.
			if problem, s = p.makeRoom(), p.start(groups); s == nil {
				return problem
			}
		}
		p.reserved[s] = true
	}
	if s.resource.build.For == "" {
		s.resource.build.For = h.UID
		p.out.BuildFor = append(p.out.BuildFor, h.Pod)
	}
	return s.resource.lastFailure
}

// start begins a build, if there is room for one.
func (p *planner) start(groups []string) *branchSlot {
	if p.room() <= 0 {
		return nil
	}
	vlan := p.pickVLAN(&p.out.Plan)
	if vlan == 0 {
		return nil
	}
	return p.add("", branch{
		Branch: Branch{Branch: vpc.Branch{VLAN: vlan}, Subnet: p.Subnet, Groups: groups},
		class:  classOf(p.Subnet, groups),
		build:  &Build{Token: p.newToken(), Began: p.out.now, WithIPv6: p.SubnetV6CIDR != ""},
	}, Creating, p.out.now)
}

func (p *planner) room() int { return p.Limit - len(p.slots) }

// makeRoom reserves a slot that will be freed for a pod, and cancels or deletes a spare if it must. It returns a
// problem if the slot will not be free soon.
func (p *planner) makeRoom() (problem cause.Problem) {
	if p.reserve(Deleting, oldest, func(s *branchSlot) bool { return !s.resource.lastFailure.Exists() }) != nil {
		return cause.Problem{}
	}
	if s := p.reserve(Creating, newest, isIdleSpareBuild); s != nil {
		p.abandon(s, p.out.now)
		return cause.Problem{}
	}
	s := p.reserve(Spare, oldest, func(s *branchSlot) bool { return !p.podWaitsFor(s.resource.class) })
	if s == nil {
		s = p.reserve(Spare, oldest, anySlot)
	}
	if s != nil {
		s.enter(Deleting, p.out.now)
		return cause.Problem{}
	}
	if s := p.reserve(Creating, oldest, anySlot); s != nil {
		return s.resource.lastFailure
	}
	if p.reserve(Cooling, oldest, anySlot) != nil {
		return cause.SlotsCooling.Because("all %d branch ENI slots on the node are in use or cooling down; a slot cools for %s after its pod ends", p.Limit, p.Cooldown)
	}
	if s := p.reserve(Deleting, oldest, anySlot); s != nil {
		return s.resource.lastFailure.Prefixed("the node's last free branch ENI slot cannot be cleared: ")
	}
	return cause.SlotsInUse.Because("all %d branch ENI slots on the node are in use", p.Limit)
}

func (p *planner) podWaitsFor(c class) bool {
	return slices.ContainsFunc(p.waiting, func(h *podState[branch]) bool {
		return !h.Blocked.Exists() && classOf(p.Subnet, p.groups(h.Groups)) == c
	})
}

func anySlot(*branchSlot) bool     { return true }
func oldest(a, b *branchSlot) bool { return a.since.Before(b.since) }
func newest(a, b *branchSlot) bool { return a.since.After(b.since) }

// reserve picks the best matching slot in a state that is not reserved yet, and reserves it. It returns nil if there is
// none.
func (p *planner) reserve(state State, better func(a, b *branchSlot) bool, match func(*branchSlot) bool) *branchSlot {
	var best *branchSlot
	for _, s := range p.slots {
		if s.state == state && !p.reserved[s] && match(s) && (best == nil || better(s, best)) {
			best = s
		}
	}
	if best != nil {
		p.reserved[best] = true
	}
	return best
}

func (p *planner) count(state State, c class) int {
	n := 0
	for _, s := range p.slots {
		if s.state == state && s.resource.class == c {
			n++
		}
	}
	return n
}

func (p *planner) annotation(slots []*branchSlot) string {
	entries := make([]vpc.Branch, len(slots))
	for i, s := range slots {
		entries[i] = s.resource.Branch.Branch
		entries[i].SubnetCIDR, entries[i].SubnetV6CIDR = p.SubnetCIDR, p.SubnetV6CIDR
	}
	return vpc.FormatBranches(entries)
}
