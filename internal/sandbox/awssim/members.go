package awssim

import (
	"slices"
	"strings"
)

// The lifecycle states of a group's instance. Standby is not simulated.
const (
	StatePending            = "Pending"
	StatePendingWait        = "Pending:Wait"
	StateInService          = "InService"
	StateTerminating        = "Terminating"
	StateTerminatingWait    = "Terminating:Wait"
	StateTerminatingProceed = "Terminating:Proceed"
	StateRetained           = "Terminating:Retained"
)

// The lifecycle states of an instance in a warm pool.
const (
	StateWarmedPending     = "Warmed:Pending"
	StateWarmedPendingWait = "Warmed:Pending:Wait"
	StateWarmedRetained    = "Warmed:Pending:Retained"
	StateWarmedStopped     = "Warmed:Stopped"
	StateWarmedTerminating = "Warmed:Terminating"
)

// Member is an instance as its group sees it.
type Member struct {
	InstanceID, InstanceType, Zone, State string
	// Template has a number for its version. It is empty if LaunchConfiguration is not.
	Template            TemplateRef
	LaunchConfiguration string
	Spot, Unhealthy     bool
	Protected           bool
	// BaselineProtected is what Protected would be if no API call had changed it.
	BaselineProtected bool

	activity *activity
	// replacing, if set, is why the group intends to launch another instance and
	// then terminate this one. successor is the ID of that other instance, once
	// it is launched.
	replacing Cause
	successor string
}

// Leaving reports whether the instance is terminating or retained, and so no part of desired capacity.
func (m Member) Leaving() bool {
	return strings.Contains(m.State, StateTerminating) || m.State == StateWarmedRetained
}

func (m Member) launching() bool { return m.State == StatePending || m.State == StatePendingWait }

func indexOf(members []Member, id string) int {
	return slices.IndexFunc(members, func(m Member) bool { return m.InstanceID == id })
}

func (g *ScalingGroup) inWarmPool(id string) bool { return indexOf(g.Warmed, id) >= 0 }

// memberOf returns an instance's group and its entry there or in the warm pool,
// or nils. The pointer is valid until a member is added or removed.
func (s *Sim) memberOf(id string) (*scalingGroup, *Member) {
	if g := s.scaling.groups[s.scaling.latest[id].Group]; g != nil {
		for _, members := range [][]Member{g.Members, g.Warmed} {
			if i := indexOf(members, id); i >= 0 {
				return g, &members[i]
			}
		}
	}
	return nil, nil
}

func (s *Sim) findMember(id string) (*scalingGroup, *Member, error) {
	g, m := s.memberOf(id)
	if m == nil {
		return nil, nil, invalid("Instance Id not found - No managed instance found for instance ID: %s", id)
	}
	return g, m, nil
}

func (s *Sim) putInService(m *Member) {
	m.State = StateInService
	s.endActivity(m.activity, "Successful", "")
}

// startLeaving records the scaling activity for an instance that is leaving its
// group, and drops its pending lifecycle actions.
func (s *Sim) startLeaving(g *scalingGroup, m *Member, description string, cause Cause) {
	s.beforeGroupChange(g)
	g.dropActions(m.InstanceID)
	m.activity = s.startActivity(g, description+m.InstanceID, cause, m.Zone, s.instances.get(m.InstanceID).SubnetID)
}

// terminateWithHooks terminates an instance as its group would: it first waits
// in any termination hooks.
func (s *Sim) terminateWithHooks(g *scalingGroup, m *Member, cause Cause) {
	s.startLeaving(g, m, "Terminating EC2 instance: ", cause)
	if s.startLifecycleActions(g, m, Terminating) {
		m.State = StateTerminatingWait
		return
	}
	m.State = StateTerminating
	s.shutDown(m.InstanceID, cause)
}

// replace terminates an instance through its hooks without lowering desired
// capacity. The launch that follows is recorded with the same cause.
func (s *Sim) replace(g *scalingGroup, m *Member, cause Cause) {
	s.terminateWithHooks(g, m, cause)
	g.owedLaunches = append(g.owedLaunches, cause)
}

// maintain replaces an instance in the order that the group's instance maintenance policy asks for.
func (s *Sim) maintain(g *scalingGroup, m *Member, cause Cause) {
	if g.LaunchBeforeTerminating {
		m.replacing = cause
	} else {
		s.replace(g, m, cause)
	}
}

// scaleIn takes an instance out of a group that has shrunk: into the warm pool, if that reuses instances.
func (s *Sim) scaleIn(g *scalingGroup, m *Member, cause Cause) {
	if g.WarmPool && g.Pool.ReuseOnScaleIn && !m.Unhealthy {
		s.returnToPool(g, m.InstanceID, cause)
	} else {
		s.terminateWithHooks(g, m, cause)
	}
}

// Protect sets an instance's scale-in protection, as its owner would.
func (s *Sim) Protect(id string, protected bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, m, err := s.findMember(id)
	if err == nil {
		s.beforeGroupChange(g)
		m.Protected, m.BaselineProtected = protected, protected
	}
	return err
}

// SetHealth reports the result of a health check. A group replaces an unhealthy instance, protected or
// not, unless Terminate or ReplaceUnhealthy is suspended.
func (s *Sim) SetHealth(id string, healthy bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.setHealth(id, healthy)
}

func (s *Sim) setHealth(id string, healthy bool) error {
	g, m, err := s.findMember(id)
	if err != nil {
		return err
	}
	if m.Leaving() {
		return invalid("The instance %s is already terminating.", id)
	}
	s.beforeGroupChange(g)
	m.Unhealthy = !healthy
	return nil
}

func (s *Sim) setInstanceHealth(r *request) (reply, error) {
	id, status := r.required("InstanceId"), r.required("HealthStatus")
	if status != "Healthy" && status != "Unhealthy" {
		r.fail(invalid("Valid instance health states are: [Healthy, Unhealthy]."))
	}
	if r.err != nil {
		return nil, r.err
	}
	return emptyReply, s.setHealth(id, status == "Healthy")
}

func (s *Sim) replaceUnhealthy(g *scalingGroup) {
	if g.suspends(ProcessTerminate) || g.suspends(ProcessReplaceUnhealthy) {
		return
	}
	for i := range g.Members {
		if m := &g.Members[i]; m.Unhealthy && m.State == StateInService {
			s.maintain(g, m, CauseUnhealthy)
		}
	}
}

// launchSuccessors advances the replacements that launch before they terminate.
// It launches each missing successor, and terminates the old instance once the
// successor is in service.
func (s *Sim) launchSuccessors(g *scalingGroup) {
	for i := range len(g.Members) {
		m := &g.Members[i]
		if m.replacing == "" || m.State != StateInService {
			continue
		}
		rebalancing := m.replacing == CauseCapacityRebalance
		mayTerminate := !g.suspends(ProcessTerminate) && (!rebalancing || !m.Protected)
		// After an interruption warning there is no time to wait for the successor.
		warned := rebalancing && !s.instances.get(m.InstanceID).InterruptedAt.IsZero()
		_, next := s.memberOf(m.successor)
		switch launched := next != nil && !next.Leaving(); {
		case mayTerminate && launched && (warned || next.State == StateInService):
			s.terminateWithHooks(g, m, m.replacing)
		case mayTerminate && warned:
			s.replace(g, m, m.replacing)
		case !launched:
			m.successor = ""
			if !g.suspends(ProcessLaunch) && s.launchAnywhere(g, m.replacing, anyZone) {
				g.Members[i].successor = g.Members[len(g.Members)-1].InstanceID
			}
		}
	}
}

// stop stops an instance that is on its way into a warm pool.
func (s *Sim) stop(m *Member) {
	s.updateInstance(m.InstanceID, func(i *Instance) { i.Pending, i.Stopped = false, true })
	s.record(StepStopped, m.InstanceID, m.activity.group, m.activity.cause)
	m.State = StateWarmedStopped
	s.endActivity(m.activity, "Successful", "")
}
