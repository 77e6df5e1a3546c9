package ledger

import (
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

// Plan is the work that both kinds of ledger ask for. List and Verify are set in every plan until the result is
// recorded. Everything else appears in one plan only.
type Plan struct {
	// Annotate names the pods that now have a PendingAnnotation.
	Annotate []Pod
	// Waits names the pods that are held up for a new reason.
	Waits []Wait
	// List asks for a listing from EC2.
	List bool
	// Verify asks for the node's pods to be read from the API server.
	Verify bool
	// Prepared means that the expected pods have all the spares that they are going to get.
	Prepared bool
	// Wake, unless zero, is when to plan again even if nothing else happens.
	Wake time.Time

	now time.Time
}

// Wait says why a pod has to wait.
type Wait struct {
	Pod     Pod
	Problem cause.Problem
}

// reached reports whether a time has come. If it has not, it makes sure that Wake is no later than that time.
func (p *Plan) reached(at time.Time) bool {
	if !at.After(p.now) {
		return true
	}
	if p.Wake.IsZero() || at.Before(p.Wake) {
		p.Wake = at
	}
	return false
}

// Backoff spaces out attempts at something that EC2 has refused. The zero value is none.
type Backoff struct {
	Problem cause.Problem
	// Until is the earliest time for the next attempt.
	Until time.Time
	delay time.Duration
}

const (
	firstBackoff = time.Second
	maxBackoff   = time.Minute
)

// Record notes a failure and doubles the delay.
func (s *Backoff) Record(problem cause.Problem, now time.Time) {
	// Calls that fail together count once.
	if !now.Before(s.Until) {
		s.delay = min(max(2*s.delay, firstBackoff), maxBackoff)
		s.Until = now.Add(s.delay)
	}
	s.Problem = problem
}
