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
	// safetyMargin is the time that a change gets to take effect before a successor may start.
	safetyMargin = 15 * time.Second
	// minAdmitWindow leaves time for a renewal's reply. A lease too short for both it and the margin has less margin.
	minAdmitWindow = 2 * time.Second
)

// Validate reports periods that could let two processes act at once.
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

// admitWindow is how long after a renewal was sent a change may be sent.
func (t Timing) admitWindow() time.Duration {
	return min(t.RenewDeadline, max(t.Duration-safetyMargin, minAdmitWindow))
}

// requestTimeout lets a request that hangs be tried again within the renew deadline.
func (t Timing) requestTimeout() time.Duration { return t.RenewDeadline / 2 }

// age returns the time since a moment. The monotonic clock stands still while
// a laptop sleeps, and the wall clock can be set back, so the greater counts.
func age(moment time.Time) time.Duration { return max(time.Since(moment), time.Since(moment.Round(0))) }
