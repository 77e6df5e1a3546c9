package awssim

import "time"

// Notice records that AWS announced that it would take an instance away: by an
// interruption warning, by a scheduled event, or by holding the instance in a
// termination hook. A rescheduled event has one notice for each of its times.
type Notice struct {
	InstanceID, Group string
	// Cause is CauseInterruption or CauseScheduledEvent, or else why the group terminates the instance.
	Cause Cause
	// Rebalancing is whether the group had Capacity Rebalancing on.
	Rebalancing bool
	// Hook names the termination hook, if the notice is one.
	Hook string
	// Given is when AWS gave the notice, whatever time its message shows.
	Given time.Time
	// Deadline is when the instance ends. For a hook it is the latest that heartbeats can reach.
	Deadline time.Time
	// Ended is when a hook's action got a result, or an event was moved or ended. Otherwise it is zero.
	Ended time.Time
	// Completed is set if a call to the API gave the action its result, and TimedOut if the hook's default did.
	Completed, TimedOut bool

	event string
}

// Notices returns every notice, oldest first.
func (s *Sim) Notices() []Notice {
	s.mu.Lock()
	defer s.mu.Unlock()
	notices := make([]Notice, len(s.scaling.notices))
	for i, n := range s.scaling.notices {
		notices[i] = *n
	}
	return notices
}

func (s *Sim) giveNotice(n Notice) *Notice {
	n.Group, n.Given = s.scaling.latest[n.InstanceID].Group, time.Now()
	if g, m := s.memberOf(n.InstanceID); m != nil {
		n.Rebalancing = g.CapacityRebalance
	}
	s.scaling.notices = append(s.scaling.notices, &n)
	return &n
}
