package orchestration

import (
	"context"
	"time"
)

// TaintKey is the key of the NoSchedule taint that the caller puts on candidates, and a rollback removes.
const TaintKey = "berth.dev/replacing"

// Candidate is a node to retire. It is held by its ProviderID, or by its Name if it has none.
type Candidate struct{ Name, ProviderID string }

func (c *Candidate) key() string {
	if c.ProviderID == "" {
		return c.Name
	}
	return c.ProviderID
}

// Progress is how far a step has come with one candidate.
type Progress struct {
	// Done counts only if the step returned no error.
	Done bool
	// Committed, from Retire, means that the candidate can no longer be rolled back. It counts even
	// if the step also returned an error.
	Committed bool
	// Reason is what the step waits for.
	Reason string
	// After is when to call again. Zero means a second.
	After time.Duration
}

// Cluster acts on candidates. Its methods do what can be done now, and are called until they report Done.
type Cluster interface {
	// Retire takes the candidate out of service.
	Retire(ctx context.Context, cmd *Command, candidate *Candidate) (Progress, error)
	// RollBack undoes what was done for the candidate, which may be nothing.
	RollBack(ctx context.Context, cmd *Command, candidate *Candidate, cause error) (Progress, error)
}

// Readiness is the present state of a replacement.
type Readiness struct {
	// Gone means that it does not exist, Initialized that it has finished starting,
	// and Ready that it can take the candidates' pods now.
	Gone, Initialized, Ready bool
	// Reason says why it is gone, or what it waits for.
	Reason string
	// After is when to look again. Zero means a second.
	After time.Duration
}

// Provisioner reports on replacements.
type Provisioner interface {
	// Observe returns a replacement's state. It may also launch the replacement.
	Observe(ctx context.Context, cmd *Command, replacement string) (Readiness, error)
}

// The reasons of events.
const (
	// EventLaunching is published when a replacement is first found not to be initialized.
	EventLaunching = "DisruptionLaunching"
	// EventWaitingReadiness is published when what a replacement waits for changes.
	EventWaitingReadiness = "DisruptionWaitingReadiness"
	// EventTerminating is published before a candidate's first Retire.
	EventTerminating = "DisruptionTerminating"
	// EventRollingBack is published before a candidate's first RollBack, and is the only warning.
	EventRollingBack = "DisruptionRollingBack"
)

// Event reports on either a replacement or a candidate.
type Event struct {
	Command     *Command
	Replacement string
	Candidate   *Candidate
	// Type is Normal or Warning.
	Type, Reason, Message string
}

// Recorder receives events, from several goroutines at once.
type Recorder interface {
	Publish(events ...Event)
}
