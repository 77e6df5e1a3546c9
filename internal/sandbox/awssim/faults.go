package awssim

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
)

var errDropped = errors.New("connection dropped")

func isDropped(err error) bool { return errors.Is(err, errDropped) }

// Fault describes a failure to inject into API calls that were not throttled.
// If several of Hook, Stall, Drop, Page and Code are set, they act in that
// order.
type Fault struct {
	// Action is the action to match. Empty matches all.
	Action string
	// Match, if set, narrows the fault further. It may call the Sim.
	Match func(Call) bool
	// Times is how many calls to hit. Zero means all until the fault is removed.
	Times int
	// After moves the fault from before the call's effect to right after it. Such a fault only hits
	// calls that succeeded, so with Drop or Code it is a lost reply.
	After bool

	// Hook runs on the call's goroutine, and the call waits for it. It may call the Sim.
	Hook func(Call)
	// Stall blocks the call until the fault is removed or the client cancels. A
	// call that is cancelled before it takes effect changes nothing.
	Stall bool
	// Drop closes the connection without a reply.
	Drop bool
	// Page answers as a proxy on the way to AWS would: with an HTML page, and Status or else 502.
	Page bool
	// Code answers with this AWS error.
	Code string
	// Message and Status go with Code, and have defaults.
	Message string
	Status  int
}

// Injection is a fault that has been injected. Use it to count the fault's hits
// and to remove it.
type Injection struct {
	sim     *Sim
	fault   Fault
	hits    int // guarded by sim.mu
	hit     chan struct{}
	removed chan struct{}
	release func()
}

// Inject adds a fault. Faults that match one call act in the order they were added, until one ends it.
func (s *Sim) Inject(f Fault) *Injection {
	in := &Injection{sim: s, fault: f, hit: make(chan struct{}), removed: make(chan struct{})}
	in.release = sync.OnceFunc(func() { close(in.removed) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, in)
	return in
}

// ClearFaults removes every fault. Call it before closing a server that may have stalled calls.
func (s *Sim) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range s.faults {
		in.release()
	}
	s.faults = nil
}

// Remove ends the fault, and lets the calls that it stalled go on.
func (in *Injection) Remove() {
	in.sim.mu.Lock()
	defer in.sim.mu.Unlock()
	in.sim.faults = slices.DeleteFunc(in.sim.faults, func(other *Injection) bool { return other == in })
	in.release()
}

// Hits returns how many calls the fault has hit.
func (in *Injection) Hits() int {
	in.sim.mu.Lock()
	defer in.sim.mu.Unlock()
	return in.hits
}

// Hit is closed when the fault first hits a call, before its Hook runs.
func (in *Injection) Hit() <-chan struct{} { return in.hit }

// recordHit counts a hit on the fault. It reports false if the fault has been
// removed or has used up its Times.
func (in *Injection) recordHit() bool {
	in.sim.mu.Lock()
	defer in.sim.mu.Unlock()
	if in.fault.Times > 0 && in.hits >= in.fault.Times || !slices.Contains(in.sim.faults, in) {
		return false
	}
	if in.hits++; in.hits == 1 {
		close(in.hit)
	}
	return true
}

// runFaults applies the faults that match a call, either before or after the
// call takes effect. It returns the error of the first fault that ends the
// call.
func (s *Sim) runFaults(ctx context.Context, logged *Call, after bool) error {
	s.mu.Lock()
	faults, call := slices.Clone(s.faults), *logged
	s.mu.Unlock()

	for _, in := range faults {
		f := in.fault
		matches := f.After == after && (f.Action == "" || f.Action == call.Action) && (f.Match == nil || f.Match(call))
		if !matches || !in.recordHit() {
			continue
		}
		if f.Hook != nil {
			f.Hook(call)
		}
		if f.Stall {
			select {
			case <-in.removed:
			case <-ctx.Done():
				return errDropped
			}
		}
		if f.Drop {
			return errDropped
		}
		if f.Page {
			return &Error{Status: cmp.Or(f.Status, http.StatusBadGateway), page: true}
		}
		if f.Code != "" {
			return &Error{Code: f.Code, Message: cmp.Or(f.Message, "Injected fault."), Status: f.Status}
		}
	}
	return nil
}
