package awssim

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Timing says how long instances and Auto Scaling groups take. AWS takes far longer.
type Timing struct {
	// Pending and ShuttingDown are how long an instance stays in those states.
	Pending, ShuttingDown time.Duration
	// Reaction is how long a group takes to notice that it has something to do.
	Reaction time.Duration
}

// DefaultTiming returns the timings that apply unless [Options] gives others.
func DefaultTiming() Timing {
	const ms = time.Millisecond
	return Timing{Pending: 300 * ms, ShuttingDown: 300 * ms, Reaction: 200 * ms}
}

func (o *Options) timing() Timing {
	if o.Timing == nil {
		return DefaultTiming()
	}
	return *o.Timing
}

// Cause says why an instance was launched or terminated.
type Cause string

// The causes.
const (
	// CauseOutside is a call to one of the Sim's Go methods, which represents
	// someone other than the API's client.
	CauseOutside Cause = "outside"
	// CauseRequest is LaunchInstances, TerminateInstanceInAutoScalingGroup, TerminateInstances, or a
	// CompleteLifecycleAction that abandons a launch.
	CauseRequest Cause = "request"
	// CauseScaleOut and CauseScaleIn are a group that moves towards its desired capacity.
	CauseScaleOut Cause = "scale-out"
	CauseScaleIn  Cause = "scale-in"
	// CauseRebalance is a group that evens out its zones.
	CauseRebalance Cause = "rebalance"
	// CauseNodeClaim is Karpenter acting on a NodeClaim.
	CauseNodeClaim Cause = "NodeClaim"

	// CauseAbandoned is a launch hook that timed out or that its owner abandoned,
	// CauseUnhealthy a failed health check, and CauseRefresh an instance refresh. Each is the cause
	// of a termination and of the launch that makes up for it.
	CauseAbandoned Cause = "abandoned"
	CauseUnhealthy Cause = "unhealthy"
	CauseRefresh   Cause = "instance refresh"
	// CauseCapacityRebalance is a group that replaces a Spot instance which is at risk.
	CauseCapacityRebalance Cause = "capacity rebalance"
	// CauseWarmPool is a warm pool that keeps its size.
	CauseWarmPool Cause = "warm pool"
	// CauseNodegroup is EKS updating a managed node group.
	CauseNodegroup Cause = "node group update"
	// CauseInterruption is EC2 taking an instance back after [Sim.Warn], and the launch that makes up for it.
	CauseInterruption Cause = "interruption"
	// CauseScheduledEvent is EC2 stopping an instance for maintenance.
	CauseScheduledEvent Cause = "scheduled event"
	// CauseAutoscaler is [Sim.ScaleIn].
	CauseAutoscaler Cause = "autoscaler"
)

// External reports whether the cause lies with AWS or another actor, and not
// with a request that the controller made.
func (c Cause) External() bool {
	return slices.Contains([]Cause{
		CauseOutside, CauseAbandoned, CauseUnhealthy, CauseRefresh, CauseCapacityRebalance, CauseWarmPool, CauseNodegroup,
		CauseInterruption, CauseScheduledEvent, CauseAutoscaler,
	}, c)
}

// Step is a step in an instance's life.
type Step string

// The steps, in order. An instance that is terminated while pending is never StepRunning.
const (
	StepLaunched     Step = "launched"
	StepRunning      Step = "running"
	StepShuttingDown Step = "shutting-down"
	StepTerminated   Step = "terminated"
)

// The steps into and out of a warm pool. StepStarted is followed by StepRunning. An instance that is
// launched into a pool goes from StepLaunched to StepStopped. A scheduled event or an interruption can stop one too.
const (
	StepStopped Step = "stopped"
	StepStarted Step = "started"
)

// Event is one step of one instance.
type Event struct {
	Time       time.Time
	Step       Step
	InstanceID string
	// Group is the instance's Auto Scaling group, if it has one.
	Group string
	// Cause is that of the launch for the first two steps, and of the termination for the others.
	Cause Cause
}

// Shortage says where EC2 has no capacity. An empty Group, Zone or InstanceType matches everything.
type Shortage struct {
	Group, Zone, InstanceType string
	// Code and Message, if set, replace those of InsufficientInstanceCapacity.
	Code, Message string
}

// scaling is the state behind Auto Scaling and the life of instances. It is guarded by Sim.mu.
type scaling struct {
	groups     map[string]*scalingGroup
	templates  []*Template
	parameters map[string][]string // the versions of each Systems Manager parameter
	clusters   []string
	nodegroups map[string]*nodegroup
	shortages  []*Shortage
	history    []Event
	// latest holds each instance's last event. moving holds the last events of
	// the instances that are pending or shutting down.
	latest     map[string]Event
	moving     []Event
	activities []*activity
	notices    []*Notice
	timers     []timer
	tokens     map[string]bool // of LaunchInstances calls in flight
	news       chan struct{}
}

func newScaling() scaling {
	return scaling{
		groups: map[string]*scalingGroup{}, parameters: map[string][]string{}, latest: map[string]Event{},
		nodegroups: map[string]*nodegroup{}, tokens: map[string]bool{}, news: make(chan struct{}, 1),
	}
}

// Run advances instances and groups as time passes, and calls notify with every
// event in order, until ctx ends. Without Run they advance only during API
// calls. Call it at most once.
func (s *Sim) Run(ctx context.Context, notify func(Event)) {
	for told := 0; ; {
		s.mu.Lock()
		s.advance()
		events, due := slices.Clone(s.scaling.history[told:]), s.nextDue()
		s.mu.Unlock()
		for _, e := range events {
			notify(e)
		}
		told += len(events)

		var alarm <-chan time.Time
		if !due.IsZero() {
			alarm = time.After(time.Until(due))
		}
		select {
		case <-ctx.Done():
			return
		case <-alarm:
		case <-s.scaling.news:
		}
	}
}

// History returns every step of every instance, oldest first.
func (s *Sim) History() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.scaling.history)
}

// LackCapacity makes matching launches fail until release is called. It does not affect
// [Sim.AddInstance] and [Sim.AddMember].
func (s *Sim) LackCapacity(where Shortage) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scaling.shortages = append(s.scaling.shortages, &where)
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.scaling.shortages = slices.DeleteFunc(s.scaling.shortages, func(other *Shortage) bool { return other == &where })
	})
}

// Launch starts an instance outside any group, as a provisioner would: it needs capacity, and unless
// the cause is CauseOutside it is pending at first.
func (s *Sim) Launch(spec InstanceSpec, cause Cause) (Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.launch(spec, "", cause)
}

// ShutDown terminates an instance by way of shutting-down. If it is in a group, the group replaces it.
func (s *Sim) ShutDown(id string, cause Cause) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.instances.find(id); err != nil {
		return err
	}
	s.shutDown(id, cause)
	return nil
}

// shortage returns the error of the first Shortage that matches a launch, or
// nil if there is capacity.
func (s *Sim) shortage(group, zone, instanceType string) error {
	fits := func(pattern, value string) bool { return pattern == "" || pattern == value }
	for _, where := range s.scaling.shortages {
		if fits(where.Group, group) && fits(where.Zone, zone) && fits(where.InstanceType, instanceType) {
			usual := "We currently do not have sufficient " + instanceType + " capacity in the Availability Zone you requested (" + zone + ")."
			return &Error{Code: cmp.Or(where.Code, "InsufficientInstanceCapacity"), Message: cmp.Or(where.Message, usual)}
		}
	}
	return nil
}

func (s *Sim) launch(spec InstanceSpec, group string, cause Cause) (Instance, error) {
	subnet, err := s.subnets.find(spec.SubnetID)
	if err != nil {
		return Instance{}, err
	}
	if err := s.shortage(group, subnet.Zone, spec.Type); err != nil {
		return Instance{}, err
	}
	// EC2 creates the primary interface, so it must not be recorded as the API
	// caller's.
	defer func(action string) { s.action = action }(s.action)
	s.action = ""
	return s.addInstance(spec, group, cause)
}

// record adds a step to an instance's history, publishes it to EventBridge, and
// wakes Run.
func (s *Sim) record(step Step, id, group string, cause Cause) Event {
	e := Event{Time: time.Now(), Step: step, InstanceID: id, Group: group, Cause: cause}
	s.scaling.history, s.scaling.latest[id] = append(s.scaling.history, e), e
	s.publishStep(e)
	s.wakeRun()
	return e
}

// wakeRun tells Run that there is a new event or a new deadline.
func (s *Sim) wakeRun() {
	select {
	case s.scaling.news <- struct{}{}:
	default:
	}
}

func (s *Sim) launched(i *Instance, group string, cause Cause) {
	if e := s.record(StepLaunched, i.ID, group, cause); i.Pending {
		s.scaling.moving = append(s.scaling.moving, e)
	} else {
		s.record(StepRunning, i.ID, group, cause)
	}
}

// finishLaunch moves a pending instance to running, and then into its group's
// launch hooks or into service. An instance that was launched for a warm pool
// is stopped instead.
func (s *Sim) finishLaunch(e Event) {
	g, m := s.memberOf(e.InstanceID)
	if m != nil {
		if s.beforeGroupChange(g); m.State == StateWarmedPending {
			s.stop(m)
			return
		}
	}
	i := s.instances.get(e.InstanceID).clone()
	i.Pending = false
	s.instances.put(i.ID, i, time.Now())
	s.record(StepRunning, i.ID, e.Group, e.Cause)
	switch {
	case m == nil:
	case s.startLifecycleActions(g, m, Launching):
		m.State = StatePendingWait
	default:
		s.putInService(m)
	}
}

// shutDown starts terminating an instance in EC2, which no lifecycle hook can
// delay. It does nothing if the instance is already shutting down or
// terminated.
func (s *Sim) shutDown(id string, cause Cause) {
	i := s.instances.get(id).clone()
	if i.ShuttingDown || i.Terminated {
		return
	}
	i.Pending, i.Stopped, i.ShuttingDown = false, false, true
	s.instances.put(id, i, time.Now())
	s.scaling.moving = append(s.scaling.moving, s.record(StepShuttingDown, id, s.scaling.latest[id].Group, cause))
	g, m := s.memberOf(id)
	if m == nil || m.State == StateTerminating {
		return
	}
	if m.State == StateTerminatingWait {
		s.beforeGroupChange(g)
		g.dropActions(id)
		m.State, m.activity.status = StateTerminatingProceed, "InProgress"
		return
	}
	s.endActivity(m.activity, "Cancelled", "The instance was terminated before it was in service.")
	s.startLeaving(g, m, "Terminating EC2 instance: ", cause)
	if m.State = StateTerminating; g.inWarmPool(id) {
		m.State = StateWarmedTerminating
	}
}

func (s *Sim) terminated(id string) {
	last := s.scaling.latest[id]
	s.record(StepTerminated, id, last.Group, last.Cause)
	if g, m := s.memberOf(id); m != nil {
		s.beforeGroupChange(g)
		s.endActivity(m.activity, "Successful", "")
		gone := func(m Member) bool { return m.InstanceID == id }
		g.Members, g.Warmed = slices.DeleteFunc(g.Members, gone), slices.DeleteFunc(g.Warmed, gone)
	}
}

// endOf returns when the pending or shutting-down state that began with e is
// over.
func (s *Sim) endOf(e Event) time.Time {
	if e.Step != StepShuttingDown {
		return e.Time.Add(s.opts.timing().Pending)
	}
	return e.Time.Add(s.opts.timing().ShuttingDown)
}

// advance carries out everything that is due by now: timers, instance state
// changes, lifecycle hook timeouts and group reconciliations.
func (s *Sim) advance() {
	now := time.Now()
	s.fireTimers(now)
	moving := s.scaling.moving
	s.scaling.moving = nil
	for _, e := range moving {
		switch {
		case s.scaling.latest[e.InstanceID].Step != e.Step:
		case s.endOf(e).After(now):
			s.scaling.moving = append(s.scaling.moving, e)
		case e.Step != StepShuttingDown:
			s.finishLaunch(e)
		default:
			s.finishTermination(s.instances.get(e.InstanceID))
		}
	}
	for _, g := range s.scaling.groups {
		s.expireActions(g, now)
		if !g.due.IsZero() && !g.due.After(now) {
			g.due = time.Time{}
			s.reconcile(g)
		}
	}
}

// nextDue returns the next time at which advance has work, or the zero time if
// it has none.
func (s *Sim) nextDue() (due time.Time) {
	for _, t := range s.scaling.timers {
		due = sooner(due, t.due)
	}
	for _, e := range s.scaling.moving {
		due = sooner(due, s.endOf(e))
	}
	for _, g := range s.scaling.groups {
		due = sooner(due, g.due)
		for _, a := range g.actions {
			due = sooner(due, a.deadline)
		}
	}
	return due
}

// sooner returns the earlier of two times, where the zero time means never.
func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
