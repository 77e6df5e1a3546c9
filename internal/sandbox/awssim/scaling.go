package awssim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"
)

// This file holds what an Auto Scaling group does by itself. Each function
// needs the lock.

// launchRetry is how long a group waits after it has failed to launch.
const launchRetry = 2 * time.Second

// spread counts instances in each of a group's zones.
type spread map[string]int

// spread counts the instances that make up desired capacity.
func (s *Sim) spread(g *scalingGroup) spread { return s.spreadOf(g, g.Members) }

func (s *Sim) spreadOf(g *scalingGroup, members []Member) spread {
	counts := spread{}
	for _, id := range g.SubnetIDs {
		counts[s.subnets.get(id).Zone] = 0
	}
	for _, m := range members {
		if m.countsTowardDesired() {
			counts[m.Zone]++
		}
	}
	return counts
}

// countsTowardDesired reports whether the instance is part of desired capacity.
// It is not if it is leaving, or if its successor has been launched.
func (m Member) countsTowardDesired() bool { return !m.Leaving() && m.successor == "" }

func (p spread) total() (n int) {
	for _, count := range p {
		n += count
	}
	return n
}

// skew returns the difference between the fullest and the emptiest zone.
func (p spread) skew() int {
	counts := slices.Collect(maps.Values(p))
	return slices.Max(counts) - slices.Min(counts)
}

// choices returns what a group may launch, in order of preference. An empty type is the template's.
func (g *ScalingGroup) choices() []Override {
	if g.Mixed == nil || len(g.Mixed.Overrides) == 0 {
		return []Override{{Template: g.Template}}
	}
	choices := slices.Clone(g.Mixed.Overrides)
	for i := range choices {
		choices[i].Template = cmp.Or(choices[i].Template, g.Template)
	}
	return choices
}

// spotSurplus returns how many more Spot instances the group has than its
// policy asks for at the given size. AWS rounds in favour of On-Demand.
func (g *ScalingGroup) spotSurplus(size int) (surplus int) {
	if g.Mixed != nil {
		surplus = -max(0, size-g.Mixed.OnDemandBase) * g.Mixed.SpotPercent / 100
	}
	for _, m := range g.Members {
		if m.Spot && m.countsTowardDesired() && m.replacing == "" {
			surplus++
		}
	}
	return surplus
}

func (s *Sim) launchesSpot(g *scalingGroup) bool {
	return g.Mixed != nil && g.spotSurplus(s.spread(g).total()+1) < 0
}

func anyZone(string) bool { return true }

func (s *Sim) reconcile(g *scalingGroup) {
	s.replaceUnhealthy(g)
	s.advanceRefresh(g)
	s.launchSuccessors(g)
	s.reconcileSize(g)
	s.reconcilePool(g)
}

// nextOwed takes the first cause from a queue of owed launches or terminations,
// and returns it with the rest of the queue. If the queue is empty, it returns
// usual.
func nextOwed(owed []Cause, usual Cause) (Cause, []Cause) {
	if len(owed) == 0 {
		return usual, nil
	}
	return owed[0], owed[1:]
}

// reconcileSize launches or terminates instances to reach desired capacity. At
// desired capacity it rebalances the zones, if they differ by more than one
// instance.
func (s *Sim) reconcileSize(g *scalingGroup) {
	counts := s.spread(g)
	g.arrangedSkew = min(g.arrangedSkew, counts.skew())
	booting, surplus := slices.ContainsFunc(g.Members, Member.launching), counts.total()-g.Desired
	g.owedLaunches = g.owedLaunches[:min(len(g.owedLaunches), max(0, -surplus))]
	g.owedTerminations = g.owedTerminations[:min(len(g.owedTerminations), max(0, surplus))]
	switch {
	case surplus < 0:
		g.rebalancing = false
		for ; surplus < 0 && !g.suspends(ProcessLaunch); surplus++ {
			cause, rest := nextOwed(g.owedLaunches, CauseScaleOut)
			if !s.launchAnywhere(g, cause, anyZone) {
				return
			}
			g.owedLaunches = rest
		}
	case surplus > 0:
		for ; surplus > 0 && !g.suspends(ProcessTerminate) && (!g.rebalancing || !booting); surplus-- {
			victim, ok := s.nextToTerminate(g)
			if !ok {
				return
			}
			if _, m := s.memberOf(victim.InstanceID); g.rebalancing {
				g.rebalancing = false
				s.terminateWithHooks(g, m, CauseRebalance)
			} else {
				cause, rest := nextOwed(g.owedTerminations, CauseScaleIn)
				g.owedTerminations = rest
				s.scaleIn(g, m, cause)
			}
		}
	case !booting && counts.skew() > max(1, g.arrangedSkew) && !g.suspends(ProcessRebalance) && !g.suspends(ProcessLaunch):
		// Rebalancing launches first, and may go past MaxSize to do so.
		victim, ok := s.nextToTerminate(g)
		g.rebalancing = ok && s.launchAnywhere(g, CauseRebalance, func(zone string) bool { return counts[zone] < counts[victim.Zone]-1 })
	default:
		g.rebalancing = false
	}
}

// launchAnywhere launches in the emptiest allowed zone that has capacity. An instance in the warm pool
// comes before a new one, whichever zone it is in.
func (s *Sim) launchAnywhere(g *scalingGroup, cause Cause, allowed func(zone string) bool) bool {
	counts := s.spread(g)
	if cause == CauseWarmPool {
		counts = s.spreadOf(g, slices.Concat(g.Members, g.Warmed))
	}
	zone := func(subnet string) string { return s.subnets.get(subnet).Zone }
	subnets := slices.DeleteFunc(slices.Clone(g.SubnetIDs), func(id string) bool { return !allowed(zone(id)) })
	slices.SortStableFunc(subnets, func(a, b string) int { return counts[zone(a)] - counts[zone(b)] })
	for _, subnet := range subnets {
		if cause != CauseWarmPool && s.warmStart(g, zone(subnet), cause) {
			return true
		}
	}
	for _, subnet := range subnets {
		if i, _ := s.launchIn(g, subnet, cause); i.ID != "" {
			return true
		}
	}
	if len(subnets) > 0 {
		g.due = sooner(g.due, time.Now().Add(launchRetry))
	}
	return false
}

// launchFailure is why one instance type could not be launched.
type launchFailure struct {
	instanceType string
	err          *Error
}

// launchIn tries a group's choices in turn, and returns the failures of those before the one that worked.
// If none works, the instance has no id, and a failed activity is recorded.
func (s *Sim) launchIn(g *scalingGroup, subnet string, cause Cause) (_ Instance, failures []launchFailure) {
	for _, choice := range g.choices() {
		i, err := s.launchMember(g, choice, subnet, cause)
		if err == nil {
			return i, failures
		}
		failures = append(failures, launchFailure{i.Type, asError(err)})
	}
	reason := failures[len(failures)-1].err.Message + " Launching EC2 instance failed."
	s.endActivity(s.startActivity(g, "Launching a new EC2 instance.  Status Reason: "+reason, cause, s.subnets.get(subnet).Zone, subnet), "Failed", reason)
	return Instance{}, failures
}

// launchMember launches one instance into a group or its warm pool. If the
// launch fails, the returned Instance has only the type that was tried, for the
// error report.
func (s *Sim) launchMember(g *scalingGroup, choice Override, subnet string, cause Cause) (Instance, error) {
	t, number, err := s.resolve(choice.Template)
	if err != nil {
		return Instance{}, err
	}
	v := t.Versions[number-1]
	spec := InstanceSpec{
		Type: cmp.Or(choice.InstanceType, v.InstanceType), SubnetID: subnet, Spot: s.launchesSpot(g),
		Windows: v.Windows, Groups: v.SecurityGroups, Tags: copyTags(g.Tags),
	}
	if spec.ImageID, err = s.resolveImage(v.ImageID); err != nil {
		return Instance{Type: spec.Type}, err
	}
	m := Member{State: StatePending, LaunchConfiguration: g.LaunchConfiguration, Spot: spec.Spot, Protected: g.ProtectNew, BaselineProtected: g.ProtectNew}
	spec.Tags[TagScalingGroup] = g.Name
	if g.LaunchConfiguration == "" {
		m.Template = TemplateRef{t.ID, strconv.Itoa(number)}
		spec.Tags[TagTemplateID], spec.Tags[TagTemplateVersion] = m.Template.ID, m.Template.Version
	}
	start, list, description := s.launch, &g.Members, "Launching a new EC2 instance: "
	switch cause {
	case CauseOutside:
		start, m.State = s.addInstance, StateInService
	case CauseWarmPool:
		list, m.State, description = &g.Warmed, StateWarmedPending, "Launching a new EC2 instance into warm pool: "
	}
	i, err := start(spec, g.Name, cause)
	if err != nil {
		return Instance{Type: spec.Type}, err
	}
	m.InstanceID, m.InstanceType, m.Zone = i.ID, i.Type, i.Zone
	if m.activity = s.startActivity(g, description+i.ID, cause, i.Zone, subnet); !i.Pending {
		s.endActivity(m.activity, "Successful", "")
	}
	s.beforeGroupChange(g)
	*list = append(*list, m)
	return i, nil
}

// configRank orders instances by how current their launch configuration or
// template version is. A lower rank is more outdated.
func (g *ScalingGroup) configRank(m Member) int {
	switch {
	case m.LaunchConfiguration != "" && m.LaunchConfiguration != g.LaunchConfiguration:
		return -1
	case !slices.ContainsFunc(g.choices(), func(o Override) bool { return o.Template.ID == m.Template.ID }):
		return 0
	}
	version, _ := strconv.Atoi(m.Template.Version) // launchMember wrote it.
	return version
}

// nextToTerminate picks an unprotected instance by the default termination
// policy. It prefers, in order, the purchase option (Spot or On-Demand) of
// which the group has too many, the fullest zone, the most outdated
// configuration, and the instance closest to its next billing hour.
func (s *Sim) nextToTerminate(g *scalingGroup) (Member, bool) {
	candidates := slices.DeleteFunc(slices.Clone(g.Members), func(m Member) bool { return m.Protected || m.State != StateInService || !m.countsTowardDesired() })
	if len(candidates) == 0 {
		return Member{}, false
	}
	counts, now := s.spread(g), time.Now()
	shedSpot := g.spotSurplus(counts.total()-1) > 0
	if inMarket := slices.DeleteFunc(slices.Clone(candidates), func(m Member) bool { return m.Spot != shedSpot }); len(inMarket) > 0 {
		candidates = inMarket
	}
	intoHour := func(m Member) time.Duration { return now.Sub(s.instances.get(m.InstanceID).Launched) % time.Hour }
	return slices.MinFunc(candidates, func(a, b Member) int {
		return cmp.Or(counts[b.Zone]-counts[a.Zone], g.configRank(a)-g.configRank(b), cmp.Compare(intoHour(b), intoHour(a)))
	}), true
}

// activity is an entry of DescribeScalingActivities.
type activity struct {
	id, group, description, zone, subnet string
	cause                                Cause
	status, message                      string
	started, ended                       time.Time
}

func (s *Sim) startActivity(g *scalingGroup, description string, cause Cause, zone, subnet string) *activity {
	a := &activity{
		id: s.newUUID(), group: g.Name, description: description, zone: zone, subnet: subnet,
		cause: cause, status: "InProgress", started: time.Now(),
	}
	s.scaling.activities = append(s.scaling.activities, a)
	return a
}

// endActivity gives a scaling activity its final status, unless it already has
// one.
func (s *Sim) endActivity(a *activity, status, message string) {
	if a.ended.IsZero() {
		a.status, a.message, a.ended = status, message, time.Now()
	}
}
