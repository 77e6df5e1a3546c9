package orchestration

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const defaultTimeout = 10 * time.Minute

// NoTimeout turns off a command's InitializationTimeout or RetireTimeout. It is
// for callers whose steps enforce deadlines of their own.
const NoTimeout time.Duration = math.MaxInt64

// Replacement is a node that a command waits for.
type Replacement struct {
	// Initialized stays true once it is set. After the command is added, read it only from a step or after Done.
	Initialized bool

	name string
	// seen means that Observe has reported at least once that the replacement exists.
	seen bool
	// launchPublished means that EventLaunching has been published for it.
	launchPublished bool
	// waitingFor is the reason in the last EventWaitingReadiness, kept so that the event is not repeated.
	waitingFor string
}

// Name returns the name that NewCommand was given for it.
func (r Replacement) Name() string { return r.name }

// candidate is a Candidate together with the progress of its retirement or rollback.
type candidate struct {
	*Candidate
	// retiring and rollingBack are set before the first call of Retire or RollBack, so that each
	// event is published once.
	retiring, rollingBack bool
	// retired and rolledBack mean that Retire or RollBack has reported Done.
	retired, rolledBack bool
	// untainted means that the rollback's last step, the removal of the taint, is over.
	untainted bool
}

// Checkpoint is what a command needs in order to resume in another process.
type Checkpoint struct {
	// Started is when the command was first added to a queue, and RetireStarted when Retire was first called.
	Started, RetireStarted time.Time
	// Committed means that Retire has reported a candidate as Committed or Done. From then on no
	// time-out or abort applies.
	Committed bool
	// Failure is the cause of the rollback, once that has begun.
	Failure error
}

// Command retires a set of old nodes, the candidates, once their replacements are ready, or else
// rolls back. A [Queue] runs it by calling its steps: [Provisioner.Observe], [Cluster.Retire] and
// [Cluster.RollBack]. Set its fields before giving it to [Queue.Add], which accepts it only once.
type Command struct {
	Replacements []Replacement
	// InitializationTimeout runs from the start until the replacements are first all
	// initialized and ready. The default is 10 minutes.
	InitializationTimeout time.Duration
	// RetireTimeout runs from then until a candidate is committed. The default is 10 minutes.
	RetireTimeout time.Duration

	id                        types.UID
	method, consolidationType string
	candidates                []candidate
	done                      chan struct{}

	// mu guards the fields below.
	mu    sync.Mutex
	state Checkpoint
	added bool
	// aborted is the first cause that Queue.Abort was given.
	aborted error
	// err is the command's result. It is set when done is closed.
	err error
}

// NewCommand makes a command that retires the candidates once the named replacements are ready.
// The method, such as "drift", and the consolidation type, which may be empty, label its metrics.
func NewCommand(replacements []string, candidates []*Candidate, id types.UID, method, consolidationType string) *Command {
	c := &Command{
		InitializationTimeout: defaultTimeout, RetireTimeout: defaultTimeout,
		id: id, method: method, consolidationType: consolidationType, done: make(chan struct{}),
	}
	for _, name := range replacements {
		c.Replacements = append(c.Replacements, Replacement{name: name})
	}
	for _, node := range candidates {
		c.candidates = append(c.candidates, candidate{Candidate: node})
	}
	return c
}

// ID returns the id that NewCommand was given.
func (c *Command) ID() types.UID { return c.id }

// Reason returns "<method>/replace", or "<method>/delete" if there are no replacements.
func (c *Command) Reason() string {
	if len(c.Replacements) == 0 {
		return c.method + "/delete"
	}
	return c.method + "/replace"
}

// Restore makes the command resume from a checkpoint, and does nothing after Add. A non-zero
// RetireStarted implies that the replacements are initialized, and a Failure resumes the rollback.
// Which candidates were finished is not restored, so their steps are called again.
func (c *Command) Restore(from Checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.added {
		return
	}
	c.state = from
	if !from.RetireStarted.IsZero() || from.Committed {
		for i := range c.Replacements {
			c.Replacements[i].Initialized = true
		}
	}
}

// Checkpoint returns the present state. Retire sees RetireStarted set, and RollBack sees Failure.
func (c *Command) Checkpoint() Checkpoint {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// Done is closed once the command has succeeded, been rolled back or been removed.
// By then another command can take its candidates. It stays open if the queue shuts down first.
func (c *Command) Done() <-chan struct{} { return c.done }

// Err returns nil until Done, and then why the command did not succeed, if it did not.
func (c *Command) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Command) validate() error {
	if c == nil || c.done == nil {
		return errors.New("a command must come from NewCommand")
	}
	if len(c.candidates) == 0 {
		return fmt.Errorf("command %s has no candidates", c.id)
	}
	keys := make(map[string]bool, len(c.candidates))
	for i := range c.candidates {
		node := c.candidates[i].Candidate
		if node == nil || node.Name == "" {
			return fmt.Errorf("command %s has a candidate without a name", c.id)
		}
		if keys[node.key()] {
			return fmt.Errorf("command %s lists candidate %s twice", c.id, node.key())
		}
		keys[node.key()] = true
	}
	return nil
}

// begin marks the command as added and starts its clock. It returns false if it was added before.
func (c *Command) begin(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.added {
		return false
	}
	c.added = true
	if c.state.Started.IsZero() {
		c.state.Started = now
	}
	return true
}

func (c *Command) update(change func(*Checkpoint)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
}

// abortCause returns the cause given to Abort, or nil once the command is committed and can no longer be aborted.
func (c *Command) abortCause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state.Committed {
		return nil
	}
	return c.aborted
}

func (c *Command) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// deadline is the time-out that is running.
type deadline struct {
	at      time.Time
	timeout time.Duration
	// activity says what the command is doing meanwhile, for the error message.
	activity string
}

// deadline returns false if no time-out applies.
func (c *Command) deadline() (deadline, bool) {
	state := c.Checkpoint()
	from, timeout, activity := state.RetireStarted, c.RetireTimeout, "retiring"
	if from.IsZero() {
		from, timeout, activity = state.Started, c.InitializationTimeout, "waiting for initialization"
	}
	if timeout == NoTimeout {
		return deadline{}, false
	}
	if timeout <= 0 {
		timeout = defaultTimeout
	}
	return deadline{at: from.Add(timeout), timeout: timeout, activity: activity}, !state.Committed && state.Failure == nil
}
