package plan

import (
	"time"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// The values that apply where a spec, or the controller's configuration, sets
// none.
const (
	DefaultInitializationTimeout   = 15 * time.Minute
	DefaultDrainTimeout            = 30 * time.Minute
	DefaultJobTimeout              = 20 * time.Minute
	DefaultTargetRegistrationDelay = time.Minute
	// DefaultDeadAfter is how long a node or a pod must have been unready before Berth stops counting on it.
	DefaultDeadAfter = time.Minute
)

// InitializationTimeout returns how long a new node has to become usable: the
// spec's value, or the default.
func InitializationTimeout(spec v1alpha1.NodeReplacementSpec) time.Duration {
	return durationOr(spec.InitializationTimeout, DefaultInitializationTimeout)
}

// DrainTimeout returns how long a drain may take: the spec's value or the
// default, plus the spec's jobTimeout if it sets one.
func DrainTimeout(spec v1alpha1.NodeReplacementSpec) time.Duration {
	return durationOr(spec.DrainTimeout, DefaultDrainTimeout) + durationOr(spec.JobTimeout, 0)
}

// JobTimeout returns how long pods that run to completion are waited for. The
// default is at most two thirds of the drain time-out, which leaves time to
// evict those that have not finished.
func JobTimeout(spec v1alpha1.NodeReplacementSpec) time.Duration {
	return durationOr(spec.JobTimeout, min(DefaultJobTimeout, (DrainTimeout(spec)*2/3).Round(time.Second)))
}

// TargetRegistrationDelay returns how long a load balancer is given to start
// sending to a Ready pod: the spec's value, or the default.
func TargetRegistrationDelay(spec v1alpha1.NodeReplacementSpec) time.Duration {
	return durationOr(spec.TargetRegistrationDelay, DefaultTargetRegistrationDelay)
}

func durationOr(set *v1alpha1.Duration, otherwise time.Duration) time.Duration {
	if set == nil || set.Err() != nil {
		return otherwise
	}
	return set.Duration
}
