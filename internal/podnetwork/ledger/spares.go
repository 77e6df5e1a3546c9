package ledger

import (
	"slices"
	"time"
)

// Warm configures spare branches.
type Warm struct {
	// Enabled turns on both reuse and never-used spares.
	Enabled bool
	// Target is the most never-used spares to make for one set of groups.
	Target int
	// Expiry is how long demand is remembered, and how long a surplus spare may sit idle.
	Expiry time.Duration
}

const (
	// MaxWarmTarget bounds Warm.Target, and with it the demand that is remembered.
	MaxWarmTarget = 120

	// New spares do not take the node's last lastSlots slots, unless a pod arrived within recentDemand. A pod with
	// other groups would otherwise have to wait for a spare to be deleted.
	lastSlots    = 2
	recentDemand = time.Minute

	// buildTime is about how long a new branch takes. One whose cool-down ends sooner than this counts as a spare
	// already.
	buildTime = 2 * time.Second

	headroomRetry = time.Second
)

// demand holds the latest arrivals of pods with one set of policy groups, oldest first.
type demand struct {
	groups   []string
	arrivals []time.Time
}

func (l *Branches) recordDemand(pod Pod, now time.Time) {
	at := slices.IndexFunc(l.demand, func(d *demand) bool { return slices.Equal(d.groups, pod.Groups) })
	if at < 0 {
		at, l.demand = len(l.demand), append(l.demand, &demand{groups: pod.Groups})
	}
	d := l.demand[at]
	d.arrivals = append(d.arrivals, now)
	d.arrivals = d.arrivals[max(0, len(d.arrivals)-MaxWarmTarget):]
}

// targets forgets old demand, and returns how many spares each class should have: one per arrival, up to Target.
func (p *planner) targets() map[class]int {
	targets := map[class]int{}
	p.demand = slices.DeleteFunc(p.demand, func(d *demand) bool {
		d.arrivals = d.arrivals[max(0, len(d.arrivals)-p.Warm.Target):]
		d.arrivals = slices.DeleteFunc(d.arrivals, func(at time.Time) bool { return p.out.reached(at.Add(p.Warm.Expiry)) })
		c := classOf(p.Subnet, p.groups(d.groups))
		targets[c] = min(p.Warm.Target, targets[c]+len(d.arrivals))
		return len(d.arrivals) == 0
	})
	for c, count := range p.expectedBranches() {
		targets[c] = max(targets[c], count)
	}
	return targets
}

func (p *planner) demandIsRecent() bool {
	return len(p.expected.pods) > 0 || slices.ContainsFunc(p.demand, func(d *demand) bool {
		return !p.out.reached(d.arrivals[len(d.arrivals)-1].Add(recentDemand))
	})
}

// wantsSpares reports whether the node should keep spares with these groups.
func (p *planner) wantsSpares(groups []string) bool {
	return p.Warm.Enabled && !p.Retiring && !p.SubnetFull && (slices.Equal(groups, p.NodeGroups) || p.Wanted(groups))
}

// unreserved counts, by class, the spares and builds that are not reserved for a pod.
func (p *planner) unreserved() map[class]int {
	unreserved := map[class]int{}
	for _, s := range p.slots {
		if (s.state == Spare || s.state == Creating) && !p.reserved[s] {
			unreserved[s.resource.class]++
		}
	}
	return unreserved
}

// trimSpares deletes the spares that no pod could use, that exceed the limit, or that are surplus and have expired.
func (p *planner) trimSpares() {
	for _, s := range p.in(Creating) {
		if isIdleSpareBuild(s) && !p.reserved[s] && !p.wantsSpares(s.resource.Groups) {
			p.abandon(s, p.out.now)
		}
	}
	targets, unreserved := p.targets(), p.unreserved()
	free := p.room() + len(p.in(Deleting))
	spares := p.in(Spare)
	slices.SortStableFunc(spares, func(a, b *branchSlot) int { return a.since.Compare(b.since) })
	for _, s := range spares {
		r := &s.resource
		switch {
		case p.reserved[s]:
			continue
		case !s.upToDate, !p.wantsSpares(r.Groups):
		case p.Usable && (r.Subnet != p.Subnet || free < 0):
		case p.Usable && !s.everUsed && free < lastSlots && !p.demandIsRecent():
		case unreserved[r.class] > targets[r.class] && p.out.reached(s.since.Add(p.Warm.Expiry)):
		default:
			continue
		}
		s.enter(Deleting, p.out.now)
		unreserved[r.class]--
		free++
	}
}

// addSpares starts builds until each class has its target, as far as free slots and EC2's rate limit allow.
func (p *planner) addSpares() {
	if !p.Usable && !p.TrunkAttaching || p.podNeedsRoom {
		return
	}
	targets, unreserved := p.targets(), p.unreserved()
	for _, s := range p.in(Cooling) {
		if s.reusable() && s.since.Add(p.Cooldown).Sub(p.out.now) <= buildTime {
			unreserved[s.resource.class]++
		}
	}
	var asked [][]string
	for _, pod := range p.expected.pods {
		asked = append(asked, pod.Groups)
	}
	for _, d := range p.demand {
		asked = append(asked, d.groups)
	}
	for _, policyGroups := range asked {
		groups := p.groups(policyGroups)
		c := classOf(p.Subnet, groups)
		if !p.wantsSpares(groups) || p.backoffs[c] != nil {
			continue
		}
		for ; unreserved[c] < targets[c] && p.room() > 0 && (p.room() > lastSlots || p.demandIsRecent()); unreserved[c]++ {
			if len(p.out.BuildSpares) >= p.Headroom {
				p.out.reached(p.out.now.Add(headroomRetry))
				return
			}
			s := p.start(groups)
			if s == nil {
				return
			}
			p.out.BuildSpares = append(p.out.BuildSpares, s.resource.build.Token)
		}
	}
}

// Builds counts the unfinished builds that pods wait for, and the others.
func (l *Branches) Builds() (forPods, spares int) {
	for _, s := range l.slots {
		if b := s.resource.build; b != nil && b.For != "" {
			forPods++
		} else if b != nil {
			spares++
		}
	}
	return forPods, spares
}
