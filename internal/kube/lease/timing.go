package lease

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/leaderelection"
)

// Timing holds the usual periods of leader election.
type Timing struct{ Duration, RenewDeadline, RetryPeriod time.Duration }

const (
	// safetyMargin is the time that a change has to take effect before another
	// process may take over.
	safetyMargin = 15 * time.Second
	// minAdmitWindow is the lower bound of admitWindow, and leaves time for the
	// reply to a renewal. If the Lease is too short for both this and
	// safetyMargin, the margin is reduced.
	minAdmitWindow = 2 * time.Second
)

// Validate returns an error for periods that could let two processes act at
// once.
func (t Timing) Validate() error {
	switch {
	case t.RetryPeriod <= 0:
		return errors.New("the retry period must be positive")
	case float64(t.RenewDeadline) <= leaderelection.JitterFactor*float64(t.RetryPeriod):
		return fmt.Errorf("the renew deadline (%s) must exceed %v times the retry period (%s)", t.RenewDeadline, leaderelection.JitterFactor, t.RetryPeriod)
	case t.Duration <= t.RenewDeadline:
		return fmt.Errorf("the duration (%s) must exceed the renew deadline (%s)", t.Duration, t.RenewDeadline)
	}
	return nil
}

// admitWindow returns how long after a renewal was sent Admit still allows
// changes.
func (t Timing) admitWindow() time.Duration {
	return min(t.RenewDeadline, max(t.Duration-safetyMargin, minAdmitWindow))
}

// requestTimeout is short enough that a request which hangs can be retried
// within the renew deadline.
func (t Timing) requestTimeout() time.Duration { return t.RenewDeadline / 2 }

// age returns the time since a moment, by whichever of the monotonic and wall
// clocks gives more. The monotonic clock stops while a laptop sleeps, and the
// wall clock can be set back.
func age(moment time.Time) time.Duration { return max(time.Since(moment), time.Since(moment.Round(0))) }
