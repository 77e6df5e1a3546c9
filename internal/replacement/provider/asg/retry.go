package asg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
)

// The pause after a lack of capacity doubles from the first to the longest. The command's own time-out ends the tries.
const firstCapacityPause, longestCapacityPause = 5 * time.Second, time.Minute

// retry records that LaunchInstances refused a launch without making an
// instance, and that the launch will begin again. Meanwhile the group's
// processes are resumed, and other commands may resize it. The zero value is a
// first try.
type retry struct {
	// Count is how many tries have been refused, and Why describes the last
	// refusal.
	Count int    `json:"count"`
	Why   string `json:"why"`
	// At is the earliest time for the next try.
	At time.Time `json:"at,omitzero"`
	// ByDesiredCapacity means that IAM denies LaunchInstances.
	ByDesiredCapacity bool `json:"byDesiredCapacity,omitempty"`
}

func (w launcher) retryIn(j *journal) retry {
	if c := j.Commands[w.command]; c != nil {
		return c.Retries[w.token]
	}
	return retry{}
}

// clientToken gives each try a token of its own, since AWS may answer a repeated one with the same refusal.
func (r retry) clientToken(first string) string {
	if r.Count == 0 {
		return first
	}
	return fmt.Sprintf("%s-%d", first, r.Count+1)
}

// after returns the try that follows a refusal. It reports false if another try
// would be refused in the same way.
func (r retry) after(group string, refusal error) (next retry, worthIt bool) {
	next.Count = r.Count + 1
	failure, _ := errors.AsType[*cloud.Error](refusal)
	switch {
	case errors.Is(refusal, cloud.ErrNoCapacity):
		next.Why = fmt.Sprintf("group %s has found no capacity so far: %v", group, refusal)
		next.At = time.Now().Add(min(firstCapacityPause<<min(r.Count, 8), longestCapacityPause))
	case errors.Is(refusal, cloud.ErrDenied) && failure.Action == "LaunchInstances":
		// When desired capacity is raised, the group launches with its own role.
		right := cmp.Or(cloud.DeniedAction(refusal), "one of ec2:CreateFleet, ec2:RunInstances, ec2:CreateTags and iam:PassRole")
		next.Why = fmt.Sprintf("LaunchInstances was denied for want of %s, so Berth falls back to raising the desired capacity of group %s", right, group)
		next.ByDesiredCapacity = true
	default:
		return retry{}, false
	}
	return next, true
}

// scheduleRetry replaces the record of a launch that made nothing with a retry,
// so that the launch begins again from a new read of the group.
func (w launcher) scheduleRetry(ctx context.Context, next retry) error {
	_, err := w.group.store.update(ctx, w.editing(func(j *journal, _ *launch) {
		c := j.Commands[w.command]
		if delete(c.Launches, w.token); c.Retries == nil {
			c.Retries = map[string]retry{}
		}
		if c.Retries[w.token] = next; next.ByDesiredCapacity {
			c.note("%s", next.Why)
		}
	}))
	return err
}
