package awssim

import (
	"slices"
	"time"
)

// Change is one change to an interface, or to another resource's tags.
type Change struct {
	Time time.Time
	// ID names the resource.
	ID string
	// Action is the API action that made the change, or empty if one of the Sim's
	// Go methods did.
	Action string
	// Termination marks a change that followed from an instance's termination.
	Termination bool
	// Before is nil for a new interface and After for a deleted one. Both are nil for other resources.
	// They are shared and must not be changed.
	Before, After *ENI
}

// Changes returns every change from position from, oldest first. The slice must not be changed.
func (s *Sim) Changes(from int) []Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.journal[min(max(from, 0), len(s.journal)):])
}

// putENI stores a new version of an interface, which from then on is immutable. Nil deletes it.
func (s *Sim) putENI(id string, e *ENI) {
	now := time.Now()
	s.journal = append(s.journal, Change{Time: now, ID: id, Action: s.action, Before: s.enis.get(id), After: e})
	s.enis.put(id, e, now)
}

func (s *Sim) updateENI(id string, change func(*ENI)) *ENI {
	e := s.enis.get(id).clone()
	change(e)
	s.putENI(id, e)
	return e
}
