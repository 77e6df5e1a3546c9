package awssim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// The processes whose suspension has an effect.
const (
	ProcessLaunch           = "Launch"
	ProcessTerminate        = "Terminate"
	ProcessRebalance        = "AZRebalance"
	ProcessReplaceUnhealthy = "ReplaceUnhealthy"
	ProcessRefresh          = "InstanceRefresh"
)

// Settings are the parts of a group that the API can change.
type Settings struct {
	MinSize, MaxSize, Desired int
	// Suspended is kept sorted.
	Suspended []string
}

// ScalingGroup is an Auto Scaling group.
type ScalingGroup struct {
	Name string
	Settings
	SubnetIDs []string
	Template  TemplateRef
	// LaunchConfiguration, if set, is reported in place of Template, which still says what to launch.
	LaunchConfiguration string
	// Mixed, if set, has Template reported inside a mixed instances policy.
	Mixed *MixedPolicy
	// WarmPool gives the group a warm pool, which Pool configures.
	WarmPool bool
	Pool     Pool
	// CapacityRebalance has the group act on [Sim.RecommendRebalance] and [Sim.Warn].
	CapacityRebalance bool
	Hooks             []Hook
	// RetainOnAbandon keeps an instance whose termination hook is abandoned, until it is terminated again.
	RetainOnAbandon bool
	// LaunchBeforeTerminating is the instance maintenance policy of 100 to 110 percent: an unhealthy
	// instance, or one that is being refreshed, stays until its successor is in service.
	LaunchBeforeTerminating bool
	// ProtectNew protects new instances from scale-in.
	ProtectNew bool
	// LaunchKeepsDesired keeps LaunchInstances from raising desired capacity.
	LaunchKeepsDesired bool
	// Tags are all propagated to new instances.
	Tags map[string]string

	// Members, oldest first, the warm pool's instances and Baseline are reported, and cannot be set.
	Members, Warmed []Member
	// Baseline is what Settings would be if no API call had changed them. Tests
	// compare the two to check that the controller restored the group.
	Baseline Settings
}

// MixedPolicy is a mixed instances policy. The first override that has capacity is launched.
type MixedPolicy struct {
	Overrides []Override
	// OnDemandBase and SpotPercent decide the market of each launch, and whether LaunchInstances is supported.
	OnDemandBase, SpotPercent int
}

// Override replaces a group's instance type and, if Template has an ID, its template.
type Override struct {
	InstanceType string
	Template     TemplateRef
}

type scalingGroup struct {
	ScalingGroup
	created time.Time
	// due is when the group is next reconciled, or zero if it has nothing to do.
	due time.Time
	// rebalancing is set from a launch to even out the zones until the termination that goes with it.
	rebalancing bool
	// arrangedSkew is an imbalance between zones that a test set up through the
	// Go methods. The group does not rebalance it.
	arrangedSkew int
	refreshes    []*refresh
	actions      []*lifecycleAction
	// nodegroup is set for a group that EKS manages.
	nodegroup *nodegroup
	// owedLaunches holds the causes to record for the next launches, when those
	// follow from something other than a client raising desired capacity, such as
	// a failed health check. owedTerminations is the same for scale-ins.
	owedLaunches, owedTerminations []Cause
	// past holds earlier states for stale reads, oldest first.
	past []pastGroup
}

type pastGroup struct {
	until time.Time
	state ScalingGroup
}

func (g *ScalingGroup) clone() ScalingGroup {
	c := *g
	c.Suspended, c.Baseline.Suspended = slices.Clone(g.Suspended), slices.Clone(g.Baseline.Suspended)
	c.SubnetIDs, c.Members, c.Tags = slices.Clone(g.SubnetIDs), slices.Clone(g.Members), copyTags(g.Tags)
	c.Warmed, c.Hooks = slices.Clone(g.Warmed), slices.Clone(g.Hooks)
	if g.Mixed != nil {
		c.Mixed = new(*g.Mixed)
		c.Mixed.Overrides = slices.Clone(g.Mixed.Overrides)
	}
	return c
}

func invalid(format string, args ...any) error { return apiError("ValidationError", format, args...) }

func (z Settings) check() error {
	switch {
	case z.MinSize < 0 || z.MaxSize < z.MinSize:
		return invalid("Max bound, %d, must be greater than or equal to min bound, %d", z.MaxSize, z.MinSize)
	case z.Desired < z.MinSize || z.Desired > z.MaxSize:
		return invalid("Desired capacity:%d must be between the specified min size:%d and max size:%d", z.Desired, z.MinSize, z.MaxSize)
	}
	return nil
}

func (z Settings) suspends(process string) bool { return slices.Contains(z.Suspended, process) }

func (s *Sim) checkGroup(g *ScalingGroup) error {
	if g.Name == "" || len(g.SubnetIDs) == 0 {
		return fmt.Errorf("group %q needs a name and a subnet", g.Name)
	}
	for _, id := range g.SubnetIDs {
		if _, err := s.subnets.find(id); err != nil {
			return err
		}
	}
	if _, _, err := s.resolve(g.Template); err != nil {
		return err
	}
	for _, o := range g.choices() {
		if _, _, err := s.resolve(o.Template); err != nil {
			return err
		}
	}
	for _, h := range g.Hooks {
		if err := cmp.Or(h.check(), s.checkTarget(h)); err != nil {
			return err
		}
	}
	slices.Sort(g.Suspended)
	return g.check()
}

// AddScalingGroup adds an empty group, which then launches its desired capacity.
func (s *Sim) AddScalingGroup(spec ScalingGroup) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addScalingGroup(spec)
}

func (s *Sim) addScalingGroup(spec ScalingGroup) error {
	spec = spec.clone()
	if s.scaling.groups[spec.Name] != nil {
		return fmt.Errorf("a group named %q exists", spec.Name)
	}
	if err := s.checkGroup(&spec); err != nil {
		return err
	}
	spec.Members, spec.Warmed, spec.Baseline = nil, nil, spec.Settings
	g := &scalingGroup{ScalingGroup: spec.clone(), created: time.Now()}
	s.scaling.groups[g.Name] = g
	s.testTargets(g, nil)
	s.beforeGroupChange(g)
	return nil
}

// EditScalingGroup changes a group as its owner would. The same change is
// applied to its Baseline, so that it is not mistaken for the controller's. The
// function must not call the Sim.
func (s *Sim) EditScalingGroup(name string, edit func(*ScalingGroup)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.scalingGroup(name)
	if err != nil {
		return err
	}
	return s.editScalingGroup(g, edit)
}

func (s *Sim) editScalingGroup(g *scalingGroup, edit func(*ScalingGroup)) error {
	next := g.clone()
	edit(&next)
	next.Name, next.Members, next.Warmed, next.Baseline = g.Name, g.Members, g.Warmed, g.Baseline
	if err := s.checkGroup(&next); err != nil {
		return err
	}
	base := &next.Baseline
	base.MinSize += next.MinSize - g.MinSize
	base.MaxSize += next.MaxSize - g.MaxSize
	base.Desired += next.Desired - g.Desired
	base.Suspended = union(without(base.Suspended, without(g.Suspended, next.Suspended)), without(next.Suspended, g.Suspended))
	s.beforeGroupChange(g)
	before := g.Hooks
	g.ScalingGroup = next.clone()
	s.testTargets(g, before)
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// AddMember grows a group by an instance that is running at once. An empty instanceType is the
// template's. The group does not rebalance the zones that AddMember and [Sim.Terminate] leave.
func (s *Sim) AddMember(group, subnet, instanceType string) (Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.scalingGroup(group)
	if err != nil {
		return Instance{}, err
	}
	if g.Desired >= g.MaxSize || !slices.Contains(g.SubnetIDs, subnet) {
		return Instance{}, fmt.Errorf("group %s is full, or does not use subnet %q", group, subnet)
	}
	choice := g.choices()[0]
	if instanceType != "" {
		choice.InstanceType = instanceType
	}
	i, err := s.launchMember(g, choice, subnet, CauseOutside)
	if err != nil {
		return Instance{}, err
	}
	g.Desired++
	g.Baseline.Desired++
	g.arrangedSkew = s.spread(g).skew()
	return i, nil
}

// withdraw shuts an instance down and lowers its group's desired capacity by
// one, so that the group launches no replacement.
func (s *Sim) withdraw(id string) {
	g, m := s.memberOf(id)
	if m == nil || m.Leaving() || g.inWarmPool(id) {
		return
	}
	s.shutDown(id, CauseOutside)
	for _, z := range []*Settings{&g.Settings, &g.Baseline} {
		z.Desired = max(0, z.Desired-1)
		z.MinSize = min(z.MinSize, z.Desired)
	}
	g.arrangedSkew = s.spread(g).skew()
}

// ScalingGroup returns a copy of a group.
func (s *Sim) ScalingGroup(name string) (ScalingGroup, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.scaling.groups[name]; g != nil {
		return g.clone(), true
	}
	return ScalingGroup{}, false
}

// ScalingGroups returns copies of all groups, by name.
func (s *Sim) ScalingGroups() []ScalingGroup {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.groupsAsOf(time.Now())
}

func (s *Sim) groupsAsOf(t time.Time) []ScalingGroup {
	var groups []ScalingGroup
	for _, name := range slices.Sorted(maps.Keys(s.scaling.groups)) {
		groups = append(groups, s.scaling.groups[name].asOf(t))
	}
	return groups
}

func (g *scalingGroup) asOf(t time.Time) ScalingGroup {
	if i := slices.IndexFunc(g.past, func(p pastGroup) bool { return p.until.After(t) }); i >= 0 {
		return g.past[i].state.clone()
	}
	return g.clone()
}

func (s *Sim) scalingGroup(name string) (*scalingGroup, error) {
	if g := s.scaling.groups[name]; g != nil {
		return g, nil
	}
	return nil, invalid("AutoScalingGroup name not found - AutoScalingGroup '%s' not found", name)
}

// beforeGroupChange must be called before every change to a group. It saves the
// current state for stale reads, and schedules the group's next reconciliation.
func (s *Sim) beforeGroupChange(g *scalingGroup) {
	now := time.Now()
	if lag := s.opts.StaleReads; lag > 0 {
		g.past = slices.DeleteFunc(g.past, func(p pastGroup) bool { return now.Sub(p.until) > lag })
		g.past = append(g.past, pastGroup{now, g.clone()})
	}
	g.due = sooner(g.due, now.Add(s.opts.timing().Reaction))
	s.wakeRun()
}

func (s *Sim) newUUID() string {
	n := s.newNumber()
	return fmt.Sprintf("%08x-0000-4000-8000-%012x", n>>32, n&0xffffffffffff)
}
