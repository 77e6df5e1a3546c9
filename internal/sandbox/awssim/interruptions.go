package awssim

import (
	"cmp"
	"slices"
	"time"
)

// WarningTime is how long after a warning's time EC2 interrupts the instance.
const WarningTime = 2 * time.Minute

// InstanceAction is what EC2 does to an instance that it interrupts.
type InstanceAction string

// The actions.
const (
	ActionTerminate InstanceAction = "terminate"
	ActionStop      InstanceAction = "stop"
	ActionHibernate InstanceAction = "hibernate"
)

// Warning describes an interruption. The zero value is the usual one of a Spot instance.
type Warning struct {
	// Left is the time until the interruption. It defaults to WarningTime, which
	// is also the maximum. For a shorter time the event is backdated. The event's
	// time is truncated to whole seconds, so up to a second less may remain.
	Left time.Duration
	// Action is ActionTerminate if empty. With ActionHibernate no time is left.
	Action InstanceAction
	// Reservation interrupts the Capacity Reservation of an On-Demand instance instead.
	Reservation bool
}

// Warn sends an interruption warning, and returns the time at which EC2 will
// take the instance, even if a lifecycle hook holds it. A group with
// CapacityRebalance launches another Spot instance at once and, unless this one
// is protected, starts terminating it through its hooks. Any other group
// replaces the instance after it has gone.
func (s *Sim) Warn(id string, w Warning) (deadline time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := s.runningInstance(id)
	action, left := cmp.Or(w.Action, ActionTerminate), cmp.Or(w.Left, WarningTime)
	switch {
	case err != nil:
		return deadline, err
	case !i.Spot && !w.Reservation:
		return deadline, invalid("The instance %s is not a Spot instance.", id)
	case i.Spot && w.Reservation:
		return deadline, invalid("The instance %s is a Spot instance, and so in no Capacity Reservation.", id)
	case left < 0 || left > WarningTime:
		return deadline, invalid("A warning leaves at most %v, and cannot leave %v.", WarningTime, left)
	case !slices.Contains([]InstanceAction{ActionTerminate, ActionStop, ActionHibernate}, action):
		return deadline, invalid("The action '%s' is not valid.", action)
	case !i.InterruptedAt.IsZero():
		return deadline, invalid("The instance %s has had its warning already.", id)
	}
	sent := time.Now().Add(left - WarningTime).Truncate(time.Second)
	if deadline = sent.Add(WarningTime); action == ActionHibernate {
		sent, deadline = time.Now(), time.Now()
	}
	s.updateInstance(id, func(i *Instance) { i.InterruptedAt = deadline })
	s.giveNotice(Notice{InstanceID: id, Cause: CauseInterruption, Deadline: deadline})
	if w.Reservation {
		s.publishRisk("EC2 Capacity Reservation Instance Interruption Warning", i, sent, action)
	} else {
		s.publishRisk("EC2 Spot Instance Interruption Warning", i, sent, action)
		s.rebalanceCapacity(id)
	}
	s.at(deadline, func() {
		if action != ActionTerminate {
			s.halt(id, CauseInterruption)
			return
		}
		if g, m := s.memberOf(id); m != nil && m.countsTowardDesired() {
			g.owedLaunches = append(g.owedLaunches, CauseInterruption)
		}
		s.shutDown(id, CauseInterruption)
	})
	return deadline, nil
}

// RecommendRebalance says that a Spot instance may be interrupted. A group with CapacityRebalance then launches
// another, past desired capacity and MaxSize. Once that is in service it terminates this one, unless it is protected.
func (s *Sim) RecommendRebalance(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := s.runningInstance(id)
	if err != nil {
		return err
	}
	if !i.Spot {
		return invalid("The instance %s is not a Spot instance.", id)
	}
	s.publishRisk("EC2 Instance Rebalance Recommendation", i, time.Now(), "")
	s.rebalanceCapacity(id)
	return nil
}

func (s *Sim) rebalanceCapacity(id string) {
	if g, m := s.memberOf(id); m != nil && g.CapacityRebalance {
		s.beforeGroupChange(g)
		m.replacing = CauseCapacityRebalance
	}
}

// ScaleIn shrinks a group by one of its instances, through the termination hooks, as an autoscaler does with
// TerminateInstanceInAutoScalingGroup. The group does not rebalance the zones that this leaves.
func (s *Sim) ScaleIn(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, m := s.memberOf(id)
	switch {
	case m == nil:
		return invalid("The instance %s is in no Auto Scaling group.", id)
	case m.State != StateInService:
		return invalid("The instance %s is %s, and not %s.", id, m.State, StateInService)
	case g.Desired <= g.MinSize:
		return invalid("The group %s is at its minimum size, %d.", g.Name, g.MinSize)
	}
	s.scaleIn(g, m, CauseAutoscaler)
	g.Desired--
	g.Baseline.Desired--
	g.arrangedSkew = s.spread(g).skew()
	return nil
}

func (s *Sim) runningInstance(id string) (*Instance, error) {
	i, err := s.instances.find(id)
	if err != nil {
		return nil, err
	}
	if _, state := i.state(); i.Stopped || i.ShuttingDown || i.Terminated {
		return nil, apiError("IncorrectInstanceState", "The instance %s is %s.", id, state)
	}
	return i, nil
}

func (s *Sim) updateInstance(id string, change func(*Instance)) {
	i := s.instances.get(id).clone()
	change(i)
	s.instances.put(id, i, time.Now())
}

// halt stops a running instance and marks it unhealthy in its group. An
// instance that its group is still launching is terminated instead.
func (s *Sim) halt(id string, cause Cause) {
	if _, err := s.runningInstance(id); err != nil {
		return
	}
	if _, m := s.memberOf(id); m != nil && m.launching() {
		s.shutDown(id, cause)
		return
	}
	s.updateInstance(id, func(i *Instance) { i.Pending, i.Stopped = false, true })
	s.record(StepStopped, id, s.scaling.latest[id].Group, cause)
	_ = s.setHealth(id, false) // An instance in no group, or one that is leaving, has no health to set.
}

// timer is an action that EC2 will take at a set time. fire runs with the lock
// held.
type timer struct {
	due  time.Time
	fire func()
}

func (s *Sim) at(due time.Time, fire func()) {
	s.scaling.timers = append(s.scaling.timers, timer{due, fire})
	s.wakeRun()
}

func (s *Sim) fireTimers(now time.Time) {
	timers := s.scaling.timers
	s.scaling.timers = nil
	for _, t := range timers {
		if t.due.After(now) {
			s.scaling.timers = append(s.scaling.timers, t)
		} else {
			t.fire()
		}
	}
}
