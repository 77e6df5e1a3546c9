package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// The queue and the termination hook of a sandbox with Options.Interruptions.
const (
	QueueName = "berth"
	HookName  = "berth"
)

// Cause is one of the ways in which AWS takes a node, or warns that it may.
type Cause string

// The causes.
const (
	Spot        Cause = "spot"
	ScaleIn     Cause = "scale-in"
	Scheduled   Cause = "scheduled"
	StatusCheck Cause = "status-check"
	Rebalance   Cause = "rebalance"
)

// Causes lists them for a user.
const Causes = "spot, scale-in, scheduled, status-check or rebalance"

// Interruption says how to interrupt a node.
type Interruption struct {
	Node  string
	Cause Cause
	// In is the time until AWS takes the instance away. The default is 2 minutes
	// for Spot, which is also the maximum, 2 hours for Scheduled, and 5 minutes
	// for StatusCheck. It must be zero for the other causes.
	In time.Duration
}

// Check validates the cause and the time. It does not look at the node.
func (i Interruption) Check() error {
	switch i.Cause {
	case Spot, Scheduled, StatusCheck:
	case ScaleIn, Rebalance:
		if i.In != 0 {
			return fmt.Errorf("the cause %s comes at once, and takes no time to wait", i.Cause)
		}
	default:
		return fmt.Errorf("%q is not a cause; choose %s", i.Cause, Causes)
	}
	switch {
	case i.In < 0:
		return fmt.Errorf("%v is in the past", i.In)
	case i.Cause == Spot && i.In > awssim.WarningTime:
		return fmt.Errorf("a Spot warning leaves 2 minutes at most, and not %v", i.In)
	}
	return nil
}

// Interrupt makes the simulator send an interruption notice for a node, and
// returns a sentence that tells the user what will happen. It needs
// Options.Interruptions. For finer control, call the simulator's own methods.
func (s *Sandbox) Interrupt(i Interruption) (string, error) {
	if s.Queue.URL == "" {
		return "", errors.New("the sandbox was started without --interruptions")
	}
	if err := i.Check(); err != nil {
		return "", err
	}
	node, ok := s.Node(i.Node)
	if !ok {
		return "", fmt.Errorf("there is no running node %q; kubectl get nodes lists them", i.Node)
	}
	outcome, err := s.interrupt(node.Instance.ID, i)
	if refusal, ok := errors.AsType[*awssim.Error](err); ok {
		err = errors.New(strings.TrimSuffix(refusal.Message, "."))
	}
	if err != nil {
		return "", fmt.Errorf("cannot interrupt node %s: %w", node.Name, err)
	}
	return fmt.Sprintf("Node %s (%s) %s.", node.Name, node.Instance.ID, outcome), nil
}

func (s *Sandbox) interrupt(id string, i Interruption) (outcome string, err error) {
	switch i.Cause {
	case Spot:
		deadline, err := s.AWS.Warn(id, awssim.Warning{Left: i.In})
		return "has a Spot warning. EC2 terminates it at " + deadline.Format(time.TimeOnly), err
	case ScaleIn:
		return "is leaving its group, which has shrunk by one. It runs on while a termination hook holds it", s.AWS.ScaleIn(id)
	case Scheduled:
		due := time.Now().Add(cmp.Or(i.In, 2*time.Hour))
		_, err := s.AWS.ScheduleEvent(id, awssim.InstanceRetirement, due)
		return "is scheduled for retirement. EC2 stops it at " + due.Format(time.DateTime), err
	case StatusCheck:
		// The failure is old enough for a controller with the default --status-check-wait to act on it.
		how := awssim.Impairment{Age: 2 * time.Minute, UnhealthyIn: cmp.Or(i.In, 5*time.Minute)}
		return "has failed its system status check for 2 minutes. If it is in a group, that replaces it at " + time.Now().Add(how.UnhealthyIn).Format(time.TimeOnly),
			s.AWS.FailStatusCheck(id, how)
	}
	return "has a rebalance recommendation. The controller acts on it only with --rebalance-recommendations", s.AWS.RecommendRebalance(id)
}
